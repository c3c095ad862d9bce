"""The built-ins pass `check_component`, and it catches each way of breaking the contract."""

import pytest
import torch
from torch import nn

from tcw_plugin.model.conditioners.adaln import ScaleShift
from tcw_plugin.model.contracts import Backbone, Conditioner, Head
from tcw_plugin.model.layers import zero_linear
from tcw_plugin.model.registry import KINDS, load_component, package_of, registered
from tcw_plugin.testing import check_component

BUILT_INS = {
    f"{kind} {entry.name}": (kind, entry)
    for kind in KINDS
    for entry in registered(kind)
    if package_of(entry) == "tcw-plugin"
}
SMALL = {"width": 16, "depth": 2}


@pytest.mark.parametrize("label", BUILT_INS)
def test_a_built_in_keeps_the_contract(label):
    component = load_component(*BUILT_INS[label])
    options = {name: value for name, value in SMALL.items() if name in component.Options.model_fields}
    check_component(component, options, uses_dt=label != "conditioner none", compile_backend="eager")


class Sound(Conditioner):
    def __init__(self, options):
        super().__init__(options)
        self.linear = nn.Linear(1, 4)

    def forward(self, conditions):
        return self.linear(conditions.dt.log()[:, None])

    def modulator(self, width, final=False):
        return ScaleShift(4, width, gated=not final)


class DeafToDt(Sound):
    def forward(self, conditions):
        return self.linear(conditions.lag[:, None])


class FlatContext(Sound):
    def forward(self, conditions):
        return conditions.dt


class SpareWeight(Sound):
    def __init__(self, options):
        super().__init__(options)
        self.spare = nn.Parameter(torch.ones(3))


class StuckAtZero(Sound):
    def __init__(self, options):
        super().__init__(options)
        self.linear = zero_linear(1, 4)


class MixesSamples(Sound):
    def forward(self, conditions):
        return self.linear((conditions.dt / conditions.dt.max())[:, None])


class AlwaysRandom(Sound):
    def forward(self, conditions):
        return nn.functional.dropout(super().forward(conditions), training=True)


class UnsavedTensor(Sound):
    def __init__(self, options):
        super().__init__(options)
        self.register_buffer("frequencies", torch.randn(4), persistent=False)

    def forward(self, conditions):
        return (super().forward(conditions) * self.frequencies).sin()


class NeedsFullPrecision(Sound):
    def forward(self, conditions):
        return 10 * (1000 * super().forward(conditions)).sin()


class BranchesOnData(Sound):
    def forward(self, conditions):
        return super().forward(conditions) * (1 if conditions.dt.min() > 0 else 0)


class Unfinished(Conditioner):
    def forward(self, conditions):
        return conditions.dt[:, None]


class WithoutBlocks(Backbone):
    def forward(self, tokens, context):
        return tokens


class ReturnsTokens(Head):
    def forward(self, tokens, context):
        return tokens


class Overwrites(Backbone):
    blocks = nn.ModuleList()

    def forward(self, tokens, context):
        return tokens.mul_(2)


@pytest.mark.parametrize(
    ("component", "fault"),
    [
        (DeafToDt, "ignores dt"),
        (FlatContext, r"must be \(batch, feature\)"),
        (SpareWeight, "conditioner.spare gets no gradient"),
        (StuckAtZero, "linear.weight stays at zero"),
        (MixesSamples, "rest of its batch"),
        (AlwaysRandom, "Two calls"),
        (UnsavedTensor, "checkpoint round trip"),
        (NeedsFullPrecision, "bf16"),
        (BranchesOnData, "does not compile to one graph"),
        (Unfinished, "does not define modulator"),
        (WithoutBlocks, "`blocks`"),
        (ReturnsTokens, r"must be \(3, 5, 220\)"),
        (Overwrites, "in place"),
        (nn.Linear, "must subclass"),
    ],
)
def test_a_broken_contract_is_caught(component, fault):
    with pytest.raises(AssertionError, match=fault):
        check_component(component, compile_backend="eager")


def test_checking_leaves_the_callers_random_numbers_alone():
    before = torch.get_rng_state()
    check_component(Sound, compile_backend="eager")
    assert torch.equal(torch.get_rng_state(), before)
