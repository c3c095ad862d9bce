"""Puts the pretend device in the place of torch.cuda, for the rest of the process."""

import threading
from functools import wraps
from types import SimpleNamespace

import torch
from gpu.pretend import streams
from gpu.pretend.memory import USAGE
from gpu.pretend.records import CARD
from gpu.pretend.tensors import DeviceTensor, Interception
from torch._dynamo.exc import BackendCompilerFailed
from torch.optim import optimizer
from torch.utils import _foreach_utils

_NAME = "Pretend GPU"
_MOST_BLOCKS = 65_535  # along the second and third axes of a kernel's grid

_attend = torch.nn.functional.scaled_dot_product_attention
_start = threading.Thread.start


def install():
    for name, answer in _ANSWERS.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer())
    for name, stub in _STUBS.items():
        setattr(torch.cuda, name, stub)
    torch.nn.functional.scaled_dot_product_attention = _attention
    torch.compile = _compile
    # Module.to must keep each parameter's identity, as it does on a GPU, though its class changes.
    torch.__future__.set_swap_module_params_on_conversion(True)
    for module in (_foreach_utils, optimizer):
        module._foreach_supported_types.append(DeviceTensor)
    threading.Thread.start = _start_with_device


def switch_on(card):
    vars(CARD).update(vars(card))
    _enter_thread()


def _enter_thread():
    """Torch keeps these for each thread."""
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(device=...) is seen as an upload
    torch.autograd.set_multithreading_enabled(False)  # there is no thread for the device's backward passes
    torch._C._push_on_torch_dispatch_stack(Interception())


def _start_with_device(thread):
    run = thread.run

    def run_with_device():
        del thread.run
        _enter_thread()
        try:
            run()
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    thread.run = run_with_device
    _start(thread)


def _attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """The CPU's fused kernel stands in for CUDA's. Torch would take its plain one, with other dtypes and memory."""
    if query.is_cuda and max(query.shape[:-2], default=0) > _MOST_BLOCKS:
        raise RuntimeError(f"CUDA error: invalid configuration argument, in attention over {tuple(query.shape)}")
    fused = query.is_cuda and query.ndim == 4 and query.shape[-1] == value.shape[-1]
    if not fused or dropout_p or options.keys() - {"scale"} or (attn_mask is not None and attn_mask.requires_grad):
        return _attend(query, key, value, attn_mask, dropout_p, is_causal, **options)
    parts = [part if part.stride(-1) == 1 else part.contiguous() for part in (query, key, value)]
    if torch.is_autocast_enabled("cuda"):
        parts = [part.to(torch.get_autocast_dtype("cuda")) for part in parts]
    if attn_mask is not None:
        attn_mask = torch.where(attn_mask, 0.0, -torch.inf) if attn_mask.dtype == torch.bool else attn_mask
        attn_mask = attn_mask.to(parts[0].dtype).expand(*query.shape[:-1], key.shape[-2])
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return kernel(*parts, 0.0, is_causal, attn_mask=attn_mask, **options)[0]


def _compile(function=None, **options):
    if function is None:
        return _compile

    @wraps(function, updated=())
    def compiled(*args, **kwargs):
        if not (CARD.compiler or torch._dynamo.config.suppress_errors):
            raise BackendCompilerFailed(_compile, RuntimeError("Failed to find C compiler."), None)
        return function(*args, **kwargs)

    return compiled


def _properties():
    return SimpleNamespace(name=_NAME, major=CARD.capability, minor=0, total_memory=CARD.memory)


def _reset_peak():
    USAGE.peak = USAGE.live


# These ignore their arguments, since there is one device.
_ANSWERS = {
    "_exchange_device": lambda: 0,
    "_lazy_init": lambda: None,
    "_maybe_exchange_device": lambda: 0,
    "current_device": lambda: 0,
    "default_stream": lambda: streams.DEFAULT,
    "device_count": lambda: 1,
    "empty_cache": lambda: None,
    "get_device_capability": lambda: (CARD.capability, 0),
    "get_device_name": lambda: _NAME,
    "get_device_properties": _properties,
    "get_rng_state": lambda: None,
    "is_available": lambda: True,
    "is_current_stream_capturing": lambda: False,
    "manual_seed_all": lambda: None,
    "max_memory_allocated": lambda: USAGE.peak,
    "max_memory_reserved": lambda: USAGE.peak,
    "mem_get_info": lambda: (CARD.memory - USAGE.live, CARD.memory),
    "memory_allocated": lambda: USAGE.live,
    "memory_reserved": lambda: USAGE.live,
    "reset_peak_memory_stats": _reset_peak,
    "set_device": lambda: None,
    "set_rng_state": lambda: None,
}
_STUBS = {
    "Event": streams.Event,
    "Stream": streams.Stream,
    "current_stream": streams.current,
    "is_bf16_supported": lambda including_emulation=True: including_emulation or CARD.capability >= 8,
    "stream": streams.using,
    "synchronize": streams.synchronize,
}
