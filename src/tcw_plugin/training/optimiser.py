"""Muon for the backbone's matrices, AdamW for the rest, and their learning rate."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from tcw_plugin.model.contracts import Modulator
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.shards import split_like, whole

_WARM_UP = 0.03  # share of the budget
_DECAY = 0.7
_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def learning_rate_factor(progress: float) -> float:
    """A linear warm-up, a plateau, and a linear decay to nearly zero."""
    return max(0.01, min(progress / _WARM_UP, 1.0, (1 - progress) / _DECAY))


def make_optimisers(model: Forecaster, learning_rate: float, weight_decay: float) -> list[torch.optim.Optimizer]:
    modulating = {p for m in model.modules() if isinstance(m, Modulator) for p in m.parameters()}
    linears = (m for network in model.networks for m in network.backbone.modules() if isinstance(m, nn.Linear))
    hidden = [linear.weight for linear in linears if linear.weight not in modulating]
    orthogonalised = set(hidden)
    others = [parameter for parameter in model.parameters() if parameter not in orthogonalised]
    groups = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, lr=learning_rate, betas=(0.9, 0.95), fused=True)
    return [adamw, Muon(hidden, learning_rate, weight_decay)] if hidden else [adamw]


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024), and scaled to take AdamW's learning rate.

    torch.optim.Muon takes one matrix at a time and always in bf16, which is slow and coarse on a CPU.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        for shape, parameters in by_shape.items():
            for parameter in parameters:
                if not self.state[parameter]:
                    self.state[parameter]["momentum"] = torch.zeros_like(parameter)
            gradients = [parameter.grad for parameter in parameters]
            momenta = [self.state[parameter]["momentum"] for parameter in parameters]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            # A shard of a matrix cannot be orthogonalised alone.
            matrices = whole(torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM))
            updates = list(map(split_like, parameters, _orthogonalised(matrices)))
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, updates, alpha=-0.2 * max(shape) ** 0.5 * group["lr"])


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if tall else x).to(matrices.dtype).contiguous()
