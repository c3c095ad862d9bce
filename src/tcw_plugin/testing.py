"""`check_component`: a test of the contract, for a plugin's own test suite."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.options import Options
from tcw_plugin.grid.grid import Grid
from tcw_plugin.grid.meshes import even_mesh
from tcw_plugin.model.backbones.block import Block, BlockOptions
from tcw_plugin.model.conditioners.adaln import AdaLN
from tcw_plugin.model.conditioners.encoding import EncodingOptions
from tcw_plugin.model.contracts import Conditions, GenerativeHead, Layout, Tokens
from tcw_plugin.model.patches import Patches
from tcw_plugin.model.registry import KINDS, contract_fault

__all__ = ["check_component"]

# A globe and a region that patches do not divide, and a reduced Gaussian grid.
_GRIDS = (Grid.global_regular(18), Grid.regular(np.arange(40, 51), np.arange(-6, 9)), Grid.octahedral(4))
_CHANNELS, _WIDTH, _PATCH = 5, 16, 2
_CONDITIONS = Conditions(
    dt=torch.tensor([6.0, 24.0, 1.0]),
    lag=torch.tensor([12.0, 0.0, 1.0]),
    time=torch.tensor([1_700_000_000, 1_710_000_000, -400_000_000]),
)
_TRAINING_STEPS = 4  # enough to open several layers in a row that start at zero


def check_component(
    component: type,
    options: Mapping[str, Any] | None = None,
    *,
    uses_dt: bool = True,
    compile_backend: str = "aot_eager",
) -> None:
    """Raise AssertionError if an embedding, conditioner, backbone or head breaks its contract.

    It is trained for a few steps, on each of three small grids that it accepts and in each of its layouts.
    """
    kind = next((kind for kind, contract in KINDS.items() if issubclass(component, contract)), None)
    if kind is None:
        raise AssertionError(f"{component.__name__} must subclass Embedding, Conditioner, Backbone or Head.")
    fault = contract_fault(kind, component)
    _require(fault is None, f"{component.__name__} {fault}.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        rigs = list(_rigs(kind, component, options or {}))
        _require(rigs, "It accepts none of the grids: a globe, a region and a reduced Gaussian grid.")
        for rig in rigs:
            try:
                _check_shapes(rig)
                _check_gradients(rig)
                _check_outputs(rig, uses_dt and kind != "embedding")
                _check_round_trip(rig)
            except Exception as error:
                error.add_note(f"While checking {component.__name__} on {rig.grid}, with {rig.layout} tokens.")
                raise
        _check_compilation(rigs[0], compile_backend)


class _Rig(nn.Module):
    """One component with the least around it that lets it run, from random inputs."""

    def __init__(self, kind: str, component: Any, options: Options, grid: Grid, layout: Layout) -> None:
        super().__init__()
        self.kind, self.options, self.grid, self.layout = kind, options, grid, layout
        width = getattr(options, "width", _WIDTH) if kind == "backbone" else _WIDTH
        patches = layout == "patches" and grid.is_regular
        tokens = Tokens(Patches(grid, _PATCH).grid, width, _PATCH) if patches else Tokens(even_mesh(grid, 4), width)
        batch = len(_CONDITIONS.dt)
        inputs = self.output_shape = (batch, tokens.grid.size, width)
        self.conditioner = component(options) if kind == "conditioner" else AdaLN(EncodingOptions(width=_WIDTH))
        if kind == "embedding":
            self.subject = component(options, grid, _CHANNELS, width)
            inputs, self.output_shape = (batch, _CHANNELS, grid.size), (batch, self.subject.tokens.grid.size, width)
        elif kind == "backbone":
            self.subject = component(options, tokens, self.conditioner)
            blocks = getattr(self.subject, "blocks", None)
            _require(isinstance(blocks, nn.ModuleList), "A backbone keeps its blocks in an nn.ModuleList, `blocks`.")
        elif kind == "head":
            self.subject = component(options, tokens, grid, _CHANNELS, self.conditioner)
            self.output_shape = (batch, _CHANNELS, grid.size)
        else:
            self.subject = Block(BlockOptions(width=width), nn.Linear(width, width), self.conditioner)
            self.final = self.conditioner.modulator(width, final=True)
        self.inputs, self.target = torch.randn(inputs), torch.randn(self.output_shape)

    def forward(self, inputs: Tensor, conditions: Conditions) -> Tensor:
        if self.kind == "embedding":
            return self.subject(inputs)
        context = self.conditioner(conditions)
        _require(context.ndim == 2 and len(context) == len(inputs), "The context must be (batch, feature).")
        outputs = self.subject(inputs, context)
        return self.final(outputs, context)[0] if self.kind == "conditioner" else outputs

    def loss(self) -> Tensor:
        loss = (self(self.inputs, _CONDITIONS) - self.target).square().mean()
        if isinstance(self.subject, GenerativeHead):
            return loss + self.subject.loss(self.inputs, self.conditioner(_CONDITIONS), self.target).mean()
        return loss


def _rigs(kind: str, component: Any, given: Mapping[str, Any]) -> Iterator[_Rig]:
    options = component.Options.model_validate(given)
    layouts = [component.layout] if kind == "embedding" else getattr(component, "layouts", ["mesh"])
    for grid in _GRIDS:
        try:
            component.check_grid(options, grid)
        except TcwError:
            continue
        for layout in layouts:
            if kind == "embedding" or layout == "mesh" or grid.is_regular:
                yield _Rig(kind, component, options, grid, layout)


def _check_shapes(rig: _Rig) -> None:
    inputs = rig.inputs.clone()
    shape = tuple(rig(inputs, _CONDITIONS).shape)
    _require(shape == rig.output_shape, f"The output's shape is {shape}, and must be {rig.output_shape}.")
    _require(torch.equal(inputs, rig.inputs), "It changes its input in place.")


def _check_gradients(rig: _Rig) -> None:
    """Train from the component's own initial weights, which shows up layers that are stuck at zero."""
    optimiser = torch.optim.Adam(rig.parameters(), lr=0.02)
    for _ in range(_TRAINING_STEPS):
        optimiser.zero_grad()
        rig.loss().backward()
        optimiser.step()
    for name, parameter in (rig.subject if rig.kind == "embedding" else rig).named_parameters():
        if not parameter.requires_grad:
            continue
        if parameter.grad is None:
            raise AssertionError(f"The parameter {name} gets no gradient, which stops training on several devices.")
        _require(parameter.grad.isfinite().all(), f"The gradient of {name} is not finite.")
        # A bias can be idle by symmetry, as that of attention's keys is.
        _require(parameter.ndim < 2 or parameter.grad.any(), f"The gradient of {name} stays at zero.")
    inputs = rig.inputs.clone().requires_grad_()
    rig.eval()(inputs, _CONDITIONS).square().sum().backward()
    _require(inputs.grad is not None and inputs.grad.any(), "No gradient reaches the input.")


@torch.no_grad()
def _check_outputs(rig: _Rig, uses_dt: bool) -> None:
    outputs = rig(rig.inputs, _CONDITIONS)
    _require(_agree(rig(rig.inputs, _CONDITIONS), outputs), "Two calls in evaluation mode give different outputs.")
    last = Conditions(_CONDITIONS.dt[-1:], _CONDITIONS.lag[-1:], _CONDITIONS.time[-1:])
    _require(_agree(rig(rig.inputs[-1:], last), outputs[-1:]), "A sample's output depends on the rest of its batch.")
    ignores_dt = _agree(rig(rig.inputs, replace(_CONDITIONS, dt=2 * _CONDITIONS.dt)), outputs)
    _require(ignores_dt != uses_dt, f"The output {'ignores' if uses_dt else 'depends on'} dt.")
    with torch.autocast("cpu", torch.bfloat16):
        _require(_agree(rig(rig.inputs, _CONDITIONS), outputs, 0.1), "In bf16, as on a GPU, the output is far off.")


@torch.no_grad()
def _check_round_trip(rig: _Rig) -> None:
    component = type(rig.conditioner if rig.kind == "conditioner" else rig.subject)
    options = type(rig.options).model_validate_json(rig.options.model_dump_json())
    rebuilt = _Rig(rig.kind, component, options, rig.grid, rig.layout).eval()
    stored = safetensors.torch.save({name: tensor.clone().contiguous() for name, tensor in rig.state_dict().items()})
    rebuilt.load_state_dict(safetensors.torch.load(stored))
    # Training's moving average is a deep copy.
    outputs = copy.deepcopy(rebuilt)(rig.inputs, _CONDITIONS)
    _require(
        _agree(outputs, rig(rig.inputs, _CONDITIONS)),
        "The output changes after a checkpoint round trip. Keep all random or learned tensors in the state_dict.",
    )


@torch.no_grad()
def _check_compilation(rig: _Rig, backend: str) -> None:
    torch.compiler.reset()
    try:
        outputs = torch.compile(rig, backend=backend, fullgraph=True)(rig.inputs, _CONDITIONS)
    except RuntimeError as error:
        raise AssertionError(f"It does not compile to one graph: {str(error).splitlines()[0]}") from error
    _require(_agree(outputs, rig(rig.inputs, _CONDITIONS)), "The output changes when it is compiled.")


def _agree(outputs: Tensor, expected: Tensor, tolerance: float = 1e-4) -> bool:
    return bool((outputs - expected).norm() <= tolerance * expected.norm())


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
