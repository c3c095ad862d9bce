"""Tensors that say they are on cuda:0, and the dispatch that runs their operations on the CPU."""

from functools import cache

import torch
from gpu.pretend import atomics, memory, rules, streams
from gpu.pretend.records import CARD, OUTCOME, here
from torch import Tensor
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

_MATMULS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "_scaled_dot_product_flash_attention_for_cpu"}


class DeviceTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.bfloat16 and CARD.capability < 8:
            raise RuntimeError(f"A card of compute capability {CARD.capability}.0 has no bfloat16")
        block = memory.block_of(held)
        form = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        self = Tensor._make_wrapper_subclass(cls, held.shape, device=streams.DEVICE, **form)
        self.held, self.block = held, block
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.held!r})"

    def __format__(self, spec):
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __reduce_ex__(self, protocol):
        raise TypeError("A tensor on the pretend device cannot leave its process. Take its .cpu().")

    def untyped_storage(self):
        """That of the values, which views share."""
        return self.held.untyped_storage()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def record_stream(self, stream):
        self.block.recorded.add(stream)


class Interception(TorchDispatchMode):
    """Sees the operations that have no tensor on the device yet: factories, uploads and pinning."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled, and hiding from the compiler would slow every operation

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})


def _dispatch(op, args, kwargs):
    name = op._opname
    tensors = _tensors_in((*args, *kwargs.values()))
    device = kwargs.get("device")
    reads_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
    makes_device = reads_device if device is None else device.type == "cuda"
    if not (reads_device or makes_device):
        return _on_host(op, name, args, kwargs)
    if torch.is_inference_mode_enabled():  # in which operations arrive whole, and the rules would miss their parts
        raise NotImplementedError("The pretend device has no inference mode. Use torch.no_grad().")
    if name == "_to_copy" and reads_device != makes_device:
        return _moved(args[0], makes_device, kwargs)
    if name == "copy_" and args[0].is_cuda != args[1].is_cuda:
        return _copy_across(*args)
    return _on_device(op, name, tensors, args, kwargs, makes_device)


def _on_host(op, name, args, kwargs):
    if name == "is_pinned":
        return memory.is_pinned(args[0])
    if name == "_pin_memory":
        return memory.pin(args[0].clone())
    if kwargs.get("pin_memory"):
        return memory.pin(op(*args, **kwargs | {"pin_memory": False}))
    return op(*args, **kwargs)


def _on_device(op, name, tensors, args, kwargs, makes_device):
    if name == "_pin_memory" or (makes_device and kwargs.get("pin_memory")):
        raise RuntimeError("Only dense CPU tensors can be pinned")
    written = _tensors_in(args[i] if i < len(args) else kwargs.get(key) for i, key in _written_arguments(op))
    # These take no more than the form of their argument.
    if op.is_view or name.endswith("_like") or name.startswith("new_"):
        tensors = []
    rules.refuse_misplaced(op, name, tensors, written, args, kwargs)
    mark = streams.current().enqueue()
    for tensor in tensors:
        if tensor.is_cuda:
            tensor.block.use(mark, name)
    if reason := rules.reason_to_wait(op, name, args, kwargs):
        streams.wait(reason)
    if name in _MATMULS:
        OUTCOME.matmul_dtypes.add(args[0].dtype)

    held = _held(args)
    options = {key: "cpu" if key == "device" else _held(value) for key, value in kwargs.items()}
    atomics.note(name, held)
    with torch._C._DisableAutocast():  # CUDA's has been applied, and the CPU's has no say
        result = op(*held, **options)

    for tensor in written:
        tensor.block.written = mark
        if (tensor.shape, tensor.stride()) != (tensor.held.shape, tensor.held.stride()):
            with no_dispatch():
                tensor.data = DeviceTensor(tensor.held)
    if not makes_device:
        return result
    return _wrapped(result, written, None if op.is_view or name.startswith(("empty", "new_empty")) else mark)


def _moved(source, to_device, kwargs):
    form = {key: value for key, value in kwargs.items() if key in ("dtype", "memory_format")}
    target, non_blocking = torch.empty_like(_held(source), **form), kwargs.get("non_blocking", False)
    if to_device:
        target = DeviceTensor(target)
    elif non_blocking:
        memory.pin(target)
    return _copy_across(target, source, non_blocking)


def _copy_across(target, source, non_blocking=False):
    what, host, device = ("upload", source, target) if target.is_cuda else ("download", target, source)
    mark = streams.current().enqueue()
    device.block.use(mark, what)
    if not host.numel():
        return target
    # Values with gaps between them pass through a temporary, which is not pinned.
    direct = memory.is_pinned(host) and torch.empty_like(host, device="meta").stride() == host.stride()
    if not non_blocking or (target is host and not direct):
        streams.wait(what)
    elif not direct:
        OUTCOME.unpinned[here(what)] += 1
    if target is device:
        with streams.delivered(host):
            device.held.copy_(host)
        device.block.written = mark
    else:
        host.copy_(device.held)
        if non_blocking and direct:
            streams.withhold(host, mark)
    return target


@cache
def _written_arguments(op):
    return [(i, each.name) for i, each in enumerate(op._schema.arguments) if each.is_write]


# An operation's arguments nest only in lists, for which torch's pytree would take most of a test's time.
def _tensors_in(values):
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, Tensor)]


def _held(value):
    if isinstance(value, list | tuple):
        return [_held(each) for each in value]
    return value.held if isinstance(value, DeviceTensor) else value


def _wrapped(result, written, mark):
    if isinstance(result, list | tuple):
        return type(result)(_wrapped(each, written, mark) for each in result)
    if not isinstance(result, Tensor):
        return result
    for tensor in written:
        if tensor.held is result:
            return tensor
    tensor = DeviceTensor(result)
    tensor.block.written = mark or tensor.block.written
    return tensor
