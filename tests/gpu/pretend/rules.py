"""Which operations CUDA refuses, and which make the host wait. Tensors here are as the caller gave them."""

import torch

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# The host needs a value, or the size of the result.
_READ_BACK = {
    "_linalg_check_errors",
    "_local_scalar_dense",
    "_unique2",
    "allclose",
    "bincount",
    "equal",
    "masked_select",
    "nonzero",
    "unique_consecutive",
    "unique_dim",
}


def refuse_misplaced(op, name, tensors, written, args, kwargs):
    """For an operation on the device other than a copy. A CPU tensor may be a scalar, or an index."""
    indices = args[1] if name in _INDEXING else ()
    scalars = name not in ("cat", "stack") and not (name in _INDEXING and args[0].is_cpu)
    for tensor in tensors:
        allowed = (scalars and tensor.ndim == 0) or any(tensor is index for index in indices)
        if tensor.is_cpu and (not allowed or any(tensor is each for each in written)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {op}")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


def reason_to_wait(op, name, args, kwargs):
    if name in _READ_BACK:
        return "item" if name == "_local_scalar_dense" else name
    if op is torch.ops.aten.repeat_interleave.Tensor and kwargs.get("output_size") is None:
        return name
    if name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        masks = [index for index in indices if index.dtype == torch.bool]
        scalar = name != "index" and args[2].is_cpu
        if any(index.is_cpu for index in indices):
            return "index from the host"
        if scalar and len(masks) == len(indices) == 1:  # which torch turns into masked_fill
            return None
        if masks or scalar:
            return "index by a mask" if masks else "scalar from the host"
    return None
