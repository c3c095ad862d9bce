"""Message passing on a multi-scale icosahedral mesh, after GraphCast (Lam et al., 2023)."""

from torch import Tensor, nn

from tcw_plugin.grid.graphs import links, mesh_graph
from tcw_plugin.grid.meshes import icosahedral_mesh
from tcw_plugin.model.backbones.block import Block, BlockOptions
from tcw_plugin.model.contracts import Backbone, Conditioner, Tokens
from tcw_plugin.model.messages import Convolution, Edges, Interaction


class MeshBackbone(Backbone):
    """Messages along short and long edges of an icosahedral mesh. It follows GraphCast's design, and is not that model.

    The tokens are carried to the mesh, and what comes back from it is added to them.
    """

    Options = BlockOptions

    def __init__(self, options: BlockOptions, tokens: Tokens, conditioner: Conditioner) -> None:
        super().__init__(options, tokens, conditioner)
        nodes, pairs = icosahedral_mesh(tokens.grid)
        to_mesh, to_tokens = links(tokens.grid.unit_vectors, nodes)
        edges, width = Edges(mesh_graph(nodes, pairs)), options.width
        self.encoder = Convolution(to_mesh, width, width)
        self.blocks = nn.ModuleList(
            Block(options, Interaction(edges, width), conditioner) for _ in range(options.depth)
        )
        self.decoder = nn.Sequential(Convolution(to_tokens, width, width), nn.Linear(width, width))

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        nodes = self.encoder(tokens)
        for block in self.blocks:
            nodes = block(nodes, context)
        return tokens + self.decoder(nodes)
