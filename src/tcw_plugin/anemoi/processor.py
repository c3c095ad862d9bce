"""The neighbourhood backbone as a processor for anemoi-training."""

import re
from typing import Any

from pydantic import ValidationError
from torch import Tensor, nn

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.options import Options, faults
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.backbones.neighbourhood import NeighbourhoodBackbone, NeighbourhoodOptions
from tcw_plugin.model.conditioners.none import Unconditioned
from tcw_plugin.model.contracts import Tokens


class NeighbourhoodProcessor(nn.Module):
    """Anemoi tells a processor neither its nodes' places nor the step. So `grid` names the first, and no block
    is conditioned.

    `backbone` holds the options of tcw's backbone. `edge_dim` comes from Anemoi, for processors that use edges.
    """

    def __init__(self, grid: str, backbone: dict[str, Any], edge_dim: int | None = None) -> None:
        super().__init__()
        try:
            options = NeighbourhoodOptions.model_validate(dict(backbone))
        except ValidationError as error:
            found = " ".join(": ".join([*map(str, keys), text]) for keys, text in faults(error))
            raise TcwError(f"model.processor.backbone is not valid. {found}") from None
        tokens = Tokens(_octahedral(grid), options.width)
        self.num_channels, self.nodes = options.width, tokens.grid.size
        self.backbone = NeighbourhoodBackbone(options, tokens, Unconditioned(Options()))

    def forward(
        self,
        x: Tensor,
        batch_size: int,
        shard_info: Any = None,
        edge_attr: Tensor | None = None,
        edge_index: Tensor | None = None,
        model_comm_group: Any = None,
    ) -> Tensor:
        """(batch * node, channel) to the same shape."""
        if model_comm_group is not None and model_comm_group.size() > 1:
            raise TcwError("This processor cannot split a sample over GPUs. Set system.hardware.num_gpus_per_model: 1.")
        if len(x) != batch_size * self.nodes:
            raise TcwError(
                f"The graph has {len(x) // batch_size} hidden nodes, but the processor's grid has {self.nodes}. "
                "Build them with tcw_plugin.anemoi.processor.hidden_nodes, on the same grid."
            )
        return self.backbone(x.unflatten(0, (batch_size, -1)), x.new_zeros(batch_size, 0)).flatten(0, 1)


def hidden_nodes(grid: str, name: str) -> Any:
    """A node builder for anemoi-graphs that puts the nodes in the processor's order, and downloads nothing."""
    from anemoi.graphs.nodes import LatLonNodes

    points = _octahedral(grid)
    return LatLonNodes(points.latitudes, points.longitudes, name)


def _octahedral(grid: str) -> Grid:
    if not (match := re.fullmatch(r"[oO]([1-9]\d{0,2})", str(grid))):
        raise TcwError(f"'{grid}' is not an octahedral grid. Name one such as O48.")
    return Grid.octahedral(int(match[1]))
