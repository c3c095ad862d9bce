"""The pretend GPU keeps CUDA's rules, and catches faults planted in tcw. Helpers here run in its process."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from gpu.pretend.records import Sites
from torch.nn.functional import scaled_dot_product_attention

MIB = 2**20


@pytest.fixture
def forecast(gpu, run, simulated, tmp_path):
    return partial(gpu.tcw, "forecast", run, simulated, "--lead", "6h", "--out", tmp_path / "out.grib")


def kinds(sites):
    return sorted(site.what for site in sites.elements())


def leave_a_buffer_on_the_cpu():
    from tcw_plugin.model.backbones.neighbourhood import NeighbourhoodBackbone

    register = NeighbourhoodBackbone.register_buffer

    def forgetful(self, name, tensor, **options):
        return setattr(self, name, tensor) if name == "rotary" else register(self, name, tensor, **options)

    NeighbourhoodBackbone.register_buffer = forgetful


def wait_and_add_in_attention():
    from tcw_plugin.model.backbones import attention

    rotated = attention.rotated

    def careless(part, rotary):
        part.sum().item()
        part.new_zeros(1).index_add_(0, part.new_zeros(3, dtype=torch.long), part.new_ones(3))
        return rotated(part, rotary)

    attention.rotated = careless


def test_a_buffer_left_on_the_cpu_is_refused(forecast):
    outcome = forecast(trouble=leave_a_buffer_on_the_cpu, status=1)
    assert "Expected all tensors to be on the same device" in outcome.messages


def test_a_planted_wait_and_atomic_add_are_traced_to_their_callers(forecast):
    outcome = forecast(trouble=wait_and_add_in_attention)
    for sites, what in ((outcome.waits, "item"), (outcome.atomics, "index_add")):
        planted = sites.under("Attention.forward")
        assert set(kinds(planted)) == {what}
        assert planted == planted.under("forecasting/rollout.py")
        assert not planted.outside("model/backbones/attention.py")


@pytest.mark.parametrize("place", ["Stepper.stride", "step.py", "step"])
def test_a_place_that_tcw_lacks_is_refused(place):
    with pytest.raises(LookupError):
        Sites().under(place)


def misplace():
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    assert (there * here.sum()).device == torch.device("cuda:0")
    mistakes = [
        lambda: there + here,
        lambda: torch.cat([there, here]),
        lambda: torch.stack([there.sum(), here.sum()]),
        lambda: here[there.long()],
        lambda: here.sum().add_(there.sum()),
        lambda: there.index_select(0, here.long()),
        lambda: torch.randn(3, device="cuda", generator=torch.Generator()),
        there.numpy,
        there.pin_memory,
    ]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, TypeError), match=r"device|CPU"):
            mistake()


def change_shapes_in_place():
    x = torch.arange(6.0, device="cuda").reshape(1, 2, 3).clone()
    assert x.squeeze_(0).t_().shape == (3, 2)
    assert torch.add(x, 1, out=x.new_empty(0)).tolist() == [[1, 4], [2, 5], [3, 6]]


def pin():
    pinned = [torch.empty(4, pin_memory=True), torch.ones(4).pin_memory()]
    pinned += [torch.ones(4, device="cuda").to("cpu", non_blocking=True), pinned[0][1:]]
    assert all(tensor.is_pinned() for tensor in pinned)
    assert not any(tensor.is_pinned() for tensor in (torch.empty(4), pinned[1] + 1, pinned[1].cuda().cpu()))


def pin_in_a_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pin).result()


def attend_to_too_many():
    for shape in ((65_536, 1, 1, 4), (1, 65_536, 1, 4)):
        x = torch.ones(shape, device="cuda")
        with pytest.raises(RuntimeError, match="invalid configuration"):
            scaled_dot_product_attention(x, x, x)
        most = x[:65_535, :65_535]
        assert scaled_dot_product_attention(most, most, most).equal(most)


def skip_a_step_of_adamw():
    weight = torch.nn.Parameter(torch.ones(3, device="cuda"))
    optimiser = torch.optim.AdamW([weight], fused=True)
    for found, steps in ((1.0, 0), (0.0, 1)):
        weight.grad, optimiser.found_inf = torch.ones_like(weight), torch.full((), found, device="cuda")
        optimiser.step()
        assert optimiser.state[weight]["step"] == steps
        assert (weight < 1).all() == bool(steps)


@pytest.mark.parametrize(
    "check", [misplace, change_shapes_in_place, pin, pin_in_a_thread, attend_to_too_many, skip_a_step_of_adamw]
)
def test_the_device_behaves_as_cuda_does(gpu, check):
    gpu.call(check)


def wait_in_every_way():
    x = torch.ones(3).cuda()
    x.sum().item(), x.tolist(), x.nonzero(), x.equal(x), x[[0, 1]], x[torch.arange(2)], x[x > 0]
    torch.tensor([1.0], device="cuda")
    torch.cuda.synchronize()


def never_wait():
    x = torch.ones(3).pin_memory().to("cuda", non_blocking=True)
    x[1:], x[x > 1] = 2, 3
    x[x.long() // 2].mul(torch.tensor(2.0)).to("cpu", non_blocking=True)
    torch.cuda.current_stream().record_event().synchronize()
    torch.ones(3).to("cuda", non_blocking=True)
    torch.ones(3, 3).pin_memory()[:, :2].to("cuda", non_blocking=True)


def test_waits_are_told_from_work_that_is_only_queued(gpu):
    reads = ["download", "equal", "index by a mask", "item", "nonzero", "synchronize"]
    uploads = ["index from the host", *3 * ["upload"]]  # a list that serves as an index is one
    assert kinds(gpu.call(wait_in_every_way).waits) == sorted(reads + uploads)
    outcome = gpu.call(never_wait)
    assert (kinds(outcome.waits), kinds(outcome.unpinned)) == ([], ["upload", "upload"])


def add_up(start, terms):
    source = torch.tensor(terms, device="cuda")
    target, index = source.new_full((2,), start), torch.zeros_like(source, dtype=torch.long)
    target.index_add(0, index, source)
    target.scatter_add(0, index, source)
    target.index_put((index,), source, accumulate=True)
    target.index_put((index,), source)
    target.requires_grad_().index_select(0, index).backward(source)  # onto zeros


@pytest.mark.parametrize(
    ("start", "terms", "expected"),
    [
        (0, [1.0, 2.0, 0.0], []),
        (1, [1.0, 2.0], ["index_add", "index_put", "scatter_add"]),
        (0, [1.0, 2.0, 3.0], ["backward of index_select", "index_add", "index_put", "scatter_add"]),
    ],
)
def test_an_atomic_add_counts_only_if_its_order_matters(gpu, start, terms, expected):
    assert kinds(gpu.call(add_up, start, terms).atomics) == expected


def multiply(dtype):
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", dtype):
        x @ x
    return torch.cuda.get_device_capability(), torch.cuda.is_bf16_supported(including_emulation=False)


def test_an_old_card_has_no_bf16(gpu):
    assert gpu.call(multiply, torch.bfloat16).value == ((9, 0), True)
    assert "has no bfloat16" in gpu.call(multiply, torch.bfloat16, capability=7, status=1).messages
    outcome = gpu.call(multiply, torch.float16, capability=7)
    assert (outcome.value, outcome.matmul_dtypes) == (((7, 0), False), {torch.float16})


def fill_the_memory():
    view = torch.empty(3 * MIB, dtype=torch.uint8, device="cuda")[1:]
    assert torch.cuda.memory_allocated() == torch.cuda.memory_reserved() == 3 * MIB
    assert torch.cuda.mem_get_info() == (MIB, torch.cuda.get_device_properties(0).total_memory) == (MIB, 4 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        view.clone()
    del view
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (0, 3 * MIB)


def test_memory_is_counted_and_capped(gpu):
    assert gpu.call(fill_the_memory, memory=4 * MIB).peak_memory == 3 * MIB


def compile_blocks():
    return torch.compile(torch.neg)(torch.ones((), device="cuda")).item()


def test_compiling_fails_unless_there_is_a_compiler(gpu):
    assert "BackendCompilerFailed" in gpu.call(compile_blocks, status=1).messages
    assert gpu.call(compile_blocks, compiler=True).value == -1


def test_a_kill_is_reported(gpu):
    gpu.call(signal.raise_signal, signal.SIGKILL, status=-signal.SIGKILL)
