"""Finds the sums that CUDA makes with atomic adds, in an order that differs from run to run."""

import torch
from gpu.pretend.records import OUTCOME, here

_GATHERS = {"index_select", "gather", "index"}  # whose gradients are such sums
_forward_sites = {}  # by autograd's number for the node


def note(name, args):
    """Call before the operation, with the values of its arguments."""
    if name in _GATHERS and torch.is_grad_enabled():
        # The first is the right one: later gathers that need no gradient leave the number as it is.
        _forward_sites.setdefault(torch.autograd._get_sequence_nr() - 1, here(f"backward of {name}"))
    terms = _terms(name.strip("_"), args)
    # Two terms give the same sum in either order.
    if terms is not None and (terms + (args[0] != 0) > 2).any() and not torch.are_deterministic_algorithms_enabled():
        node = torch._C._current_autograd_node()
        OUTCOME.atomics[_forward_sites.get(node and node._sequence_nr()) or here(name.strip("_"))] += 1


def _terms(name, args):
    """How many values other than zero are added to each element. None for any other kind of operation."""
    if name == "index_add":
        target, dim, index, source = args
        return torch.zeros(target.shape).index_add_(dim, index, (source != 0).float())
    if name == "scatter_add" or (name == "scatter_reduce" and args[4] in ("sum", "mean")):
        target, dim, index, source = args[:4]
        return torch.zeros(target.shape).scatter_add_(dim, index, (source != 0).float())
    if name in ("index_put", "index_put_impl") and len(args) > 3 and args[3]:
        target, indices, source = args[:3]
        return torch.ops.aten.index_put_(torch.zeros(target.shape), indices, (source != 0).float(), True)
    return None
