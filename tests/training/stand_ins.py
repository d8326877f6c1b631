"""What stands in for a GPU on a CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_READS = ("_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal")
_REDUCTIONS = ("scatter_reduce", "index_reduce", "amin", "amax", "min", "max", "prod")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class PortableOperations(TorchDispatchMode):
    """Refuses what MPS lacks, and the host's tensors, which a graph cannot copy."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for tensor in tensors_in(args, kwargs, result):
            assert tensor.dtype != torch.float64, operation
            assert tensor.is_meta or not tensor.ndim or not tensor.numel(), operation
        if operation.overloadpacket.__name__.rstrip("_") in _REDUCTIONS:
            assert args[0].dtype != torch.int64, operation
        return result


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, operation._schema.arguments
        if operation.overloadpacket.__name__ in _READS:
            raise RuntimeError(f"{operation} is not permitted when stream is capturing")
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        given = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
        written = [given.get(a.name) for a in schema if a.alias_info and a.alias_info.is_write]
        self.overwritten += [(t.detach(), t.detach().clone()) for t in tensors_in(written)]
        result = operation(*args, **kwargs)
        # Aliases keep the memory and the shapes of this moment.
        call = tree_map_only(
            torch.Tensor, torch.detach, (args, kwargs, None if written else result)
        )
        self.calls.append((operation, torch.is_grad_enabled(), *call))
        return result


class Recorder:
    """Like a CUDA graph, it replays the recorded operations on the same memory, and no Python."""

    device = torch.device("cpu")
    n_captures = n_replays = 0

    def find(self, device, generator):
        self.generator = generator
        return self

    def warm_up(self, step):
        return step()

    def run(self, operation, args, kwargs):
        return operation(*args, **kwargs)

    def record(self, step):
        self.n_captures += 1
        tape, draws = _Tape(), self.generator.get_state()
        try:
            with tape:
                outputs = step()
        finally:
            # A capture runs no kernel.
            for tensor, before in reversed(tape.overwritten):
                tensor.data.copy_(before)
            self.generator.set_state(draws)

        def replay():
            self.n_replays += 1
            for operation, has_grad, args, kwargs, results in tape.calls:
                # The CPU's LSTM keeps what its backward pass needs only if gradients are on.
                with torch.set_grad_enabled(has_grad):
                    found = self.run(operation, args, kwargs)
                for place, value in zip(tensors_in(results), tensors_in(found), strict=False):
                    place.data.copy_(value)
            return outputs

        return replay

    def renew_pool(self):
        pass

    def recover(self):
        pass
