"""Quicker ways to take a step, whatever the model: CUDA graphs, and AdamW row by row.

None is used where it would skip something of the user's.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sktext.nn.bert import is_stock_bert
from sktext.nn.fast import has_hooks
from sktext.nn.layers import TokenEmbedding, TokenStates
from sktext.system.devices import agrees, has_room_for
from sktext.system.messages import warn
from sktext.training.batching import EncodedDataset, Rows, Shape

if TYPE_CHECKING:
    from sktext.training.network import NetworkClassifier

Outputs = dict[str, Tensor]
Replay = Callable[[], Outputs]

# Eager steps come first, and one of each shape: they make the optimiser's state and libraries'
# workspaces.
_WARM_UP_STEPS = 3
# Graphs share their tensors' memory, but each holds its own list of kernels.
_MOST_GRAPHS = 128
# CUDA allows one capture at a time in a process.
_CAPTURING = threading.Lock()
_STREAMS = threading.local()
# Decay is slight, so applying it to a whole table now and then does as well as at every step.
_STEPS_PER_DECAY = 32
_LARGE_TABLE = 2_000_000
_SEE_GRADIENTS = ("train_step", "train_step_single", "on_grad_computed", "notify")
_RUN_IN_A_STEP = (
    *_SEE_GRADIENTS,
    *("on_batch_begin", "infer", "get_loss", "get_train_step_accumulator"),
)


def use_sparse_gradients(net: "NetworkClassifier", batch_tokens: float) -> None:
    """Clipping, hooks and other optimisers all expect ordinary gradients."""
    optimizer = net.optimizer_
    may_update_by_rows = (
        net.accelerate
        and net.max_grad_norm is None
        and isinstance(optimizer, RowwiseAdamW)
        and not any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups)
        and not _is_hooked(net, _SEE_GRADIENTS)
    )
    for part in net.module_.modules():
        if isinstance(part, TokenEmbedding) and (table := part.table) is not None:
            # Where all of a table would cost more than the batch does. On a GPU it never does.
            is_large = table.numel() >= _LARGE_TABLE and len(table) > 10 * batch_tokens
            part.sparse = bool(may_update_by_rows and is_large and table.is_cpu)


def may_replay(net: "NetworkClassifier") -> bool:
    """A replay runs no Python, so the step must be ours or torch's from end to end."""
    optimizer = net.optimizer_
    return bool(
        net.accelerate
        and net.cuda_graphs
        # Each graph has gradients of its own, so they cannot add up over batches.
        and net.gradient_accumulation_steps == 1
        and net._all_optimizers() == [optimizer]
        and type(optimizer) in (RowwiseAdamW, torch.optim.AdamW, torch.optim.Adam)
        and all(group["fused"] for group in optimizer.param_groups)
        and all(map(_is_recordable, net._all_modules().modules()))
        and not has_hooks(net.criterion_)
        and not _is_hooked(net, _RUN_IN_A_STEP)
    )


def _is_recordable(part: nn.Module) -> bool:
    if isinstance(part, TokenStates):
        # transformers' own passes read masks back, and some, as MPNet's, copy from the host.
        return is_stock_bert(part.model)
    is_stock = type(part).__module__.startswith(("sktext.", "torch.", "transformers."))
    return is_stock and "forward" not in vars(part)


def _is_hooked(net: "NetworkClassifier", hooks: tuple[str, ...]) -> bool:
    module, optimizer = net.module_, net.optimizer_
    return bool(
        net._overrides_any(*hooks)
        or has_hooks(module)
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters())
    )


class GraphedSteps:
    """Takes a net's steps, from a graph for each shape of batch once it has recurred.

    A graph fixes every Python value and every address that the step read. The rows and the
    learning rate are therefore passed in tensors, and the graphs are dropped if anything else
    has changed. If a capture fails, or its first replay differs from an eager step, the rest of the
    fit runs eagerly.
    """

    def __init__(
        self, net: "NetworkClassifier", train: EncodedDataset, recorder: "CudaRecorder"
    ) -> None:
        self._net, self._train, self._recorder = net, train, recorder
        self._graphs: dict[tuple[int, Shape], tuple[Tensor, Replay]] = {}
        self._seen: dict[tuple[int, Shape], Rows] = {}
        self._rates: list[Tensor] = []
        self._gradients: dict[Tensor, Tensor] = {}
        self._settings: list[Any] = []
        self._n_warm_ups, self._n_needed = 0, _WARM_UP_STEPS
        self._is_eager = False

    def __call__(self, rows: Rows) -> Outputs:
        key = len(rows.indices), rows.shape
        if key in self._graphs:
            return self._replay(*self._graphs[key], rows)
        if self._is_eager or len(self._graphs) >= _MOST_GRAPHS or not rows.shape.on_device:
            return self._step(rows)
        if key in self._seen and self._n_warm_ups >= self._n_needed:
            return self._capture(self._seen[key], rows)
        outputs = self._recorder.warm_up(lambda: self._step(rows))
        self._seen[key] = rows
        self._n_warm_ups += 1
        self.invalidate_if_changed()
        return outputs

    def invalidate_if_changed(self) -> None:
        """Warm up anew if anything that a graph would fix has changed since the last call."""
        net, optimizer = self._net, self._net.optimizer_
        groups = [group | {"lr": None} for group in optimizer.param_groups]
        own = [net.max_grad_norm, net.precision, net.class_weight]
        settings = _describe([own, [*net._all_modules().values()], groups, optimizer.state])
        if settings != self._settings:
            # Capturing is dear, so settings that keep changing must hold for longer each time.
            self._n_needed *= 2 if self._graphs else 1
            self._settings = settings
            self._drop_graphs()

    def _step(self, rows: Rows) -> Outputs:
        outputs = self._net.train_step(self._train.batch(rows))
        return {name: value.detach() for name, value in outputs.items()}

    def _replay(self, indices: Tensor, replay: Replay, rows: Rows) -> Outputs:
        indices.copy_(rows.indices)
        for rate, group in zip(self._rates, self._net.optimizer_.param_groups, strict=True):
            rate.fill_(group["lr"])
        # Graphs share their memory, so the next replay may overwrite these.
        outputs = {name: value.clone() for name, value in replay().items()}
        for weight, gradient in self._gradients.items():
            weight.grad = gradient
        return outputs

    def _capture(self, earlier: Rows, rows: Rows) -> Outputs:
        """Record a step on earlier rows, and try it on these. The step that counts is eager."""
        state, generator = self._state(), self._recorder.generator
        if not (self._graphs or has_room_for(sum(t.nbytes for t in state), generator.device)):
            self._is_eager = True
            return self._step(rows)
        try:
            graph = self._record(earlier._replace(indices=earlier.indices.clone()))
            before, draws = [tensor.clone() for tensor in state], generator.get_state()
            try:
                found = self._replay(*graph, rows)
                changes = [now - old for now, old in zip(state, before, strict=True)]
                has_drawn = not generator.get_state().equal(draws)
            finally:
                for tensor, old in zip(state, before, strict=True):
                    tensor.copy_(old)
                generator.set_state(draws)
        except Exception as error:
            self._recorder.recover()
            self._give_up(f"could not be captured as a CUDA graph ({error})")
            return self._step(rows)
        expected = self._recorder.warm_up(lambda: self._step(rows))
        pairs = {name: [(found[name], value)] for name, value in expected.items()}
        for (now, kind), old, change in zip(state.items(), before, changes, strict=True):
            pairs.setdefault(kind, []).append((change, torch.sub(now, old, out=old)))
        wrong = [kind for kind in pairs if not agrees(*zip(*pairs[kind], strict=True))]
        if has_drawn == generator.get_state().equal(draws):
            wrong.append("dropout")
        if wrong:
            self._give_up(f"gave other results as a CUDA graph ({', '.join(wrong)})")
        else:
            self._graphs[len(rows.indices), rows.shape] = graph
        return expected

    def _state(self) -> dict[Tensor, str]:
        """The tensors that a step may change, and what kind each is."""
        module, moments = self._net._all_modules(), self._net.optimizer_.state.values()
        state = {t.detach(): "weights" for t in module.parameters() if t.requires_grad}
        state |= {t: "buffers" for t in module.buffers() if t.dtype != torch.bool}
        return state | {t: name for each in moments for name, t in each.items()}

    def _record(self, rows: Rows) -> tuple[Tensor, Replay]:
        groups = self._net.optimizer_.param_groups
        if not self._graphs:
            self._rates = [torch.zeros((), device=self._recorder.device) for _ in groups]
            weights = self._net._all_modules().parameters()
            self._gradients = {w: torch.empty_like(w) for w in weights if w.requires_grad}

        def step() -> Outputs:
            outputs = self._step(rows)
            # Each graph has gradients of its own, but callbacks look for them in one place.
            self._gradients = {w: g for w, g in self._gradients.items() if w.grad is not None}
            gradients: Any = [weight.grad for weight in self._gradients]
            torch._foreach_copy_(list(self._gradients.values()), gradients)
            return outputs

        with overridden(groups, [{"lr": rate, "capturable": True} for rate in self._rates]):
            return rows.indices, self._recorder.record(step)

    def _give_up(self, problem: str) -> None:
        self._is_eager = True
        self._drop_graphs()
        warn(
            f"A training step {problem}, so training goes on without graphs, more slowly. "
            "cuda_graphs=False skips the attempt."
        )

    def _drop_graphs(self) -> None:
        self._graphs, self._seen, self._gradients, self._n_warm_ups = {}, {}, {}, 0
        self._recorder.renew_pool()


@contextmanager
def overridden(groups: list[dict[str, Any]], settings: list[dict[str, Any]]) -> Iterator[None]:
    """Change an optimiser's groups for a step. Schedulers and the history see the usual values."""
    usual = [{key: group[key] for key in own} for group, own in zip(groups, settings, strict=True)]
    for group, own in zip(groups, settings, strict=True):
        group.update(own)
    try:
        yield
    finally:
        for group, own in zip(groups, usual, strict=True):
            group.update(own)


def _describe(value: Any) -> Any:
    """What a graph fixes of a value: a setting itself, but only the place of a tensor."""
    if isinstance(value, Tensor):
        return value.data_ptr(), value.shape, value.requires_grad
    if isinstance(value, nn.Module):
        return type(value), _describe(vars(value))
    if isinstance(value, dict | list | tuple):
        return list(map(_describe, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, int | float | str | np.generic) else id(value)


class CudaRecorder:
    """The calls to CUDA itself."""

    def __init__(self, device: torch.device, generator: torch.Generator) -> None:
        self.device, self.generator = device, generator
        # One for each thread, since cuBLAS keeps a workspace for every stream that it has seen.
        if device not in vars(_STREAMS).setdefault("by_device", {}):
            _STREAMS.by_device[device] = torch.cuda.Stream(device)
        self._stream = _STREAMS.by_device[device]
        self.renew_pool()

    def renew_pool(self) -> None:
        """A pool of memory cannot be used again once its last graph has gone."""
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, step: Callable[[], Outputs]) -> Outputs:
        """Run a step on the stream that will capture it."""
        current = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            outputs = step()
        current.wait_stream(self._stream)
        return outputs

    def record(self, step: Callable[[], Outputs]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        current = torch.cuda.current_stream(self.device)
        # The outer contexts put the device and stream back even if the capture ends badly.
        with _CAPTURING, torch.cuda.device(self.device), torch.cuda.stream(current):
            if torch.__version__ < "2.14.0a0":  # Later ones find the generator themselves.
                graph.register_generator_state(self.generator)
            with torch.cuda.graph(
                graph, self._pool, self._stream, capture_error_mode="thread_local"
            ):
                outputs = step()

        def replay() -> Outputs:
            graph.replay()
            return outputs

        return replay

    def recover(self) -> None:
        """Take the allocator and the generators out of the capture mode of a broken capture."""
        # Older versions of torch leave this undone, and newer ones refuse to do it twice.
        with suppress(AttributeError, RuntimeError):
            torch._C._cuda_endAllocateToPool(self.device.index, self._pool)
        self.renew_pool()
        # Only a finished capture frees the generators.
        with suppress(Exception):
            self.record(lambda: {"anything": torch.ones((), device=self.device)})


def find_recorder(device: torch.device, generator: torch.Generator) -> CudaRecorder | None:
    return CudaRecorder(device, generator) if device.type == "cuda" else None


class RowwiseAdamW(torch.optim.AdamW):
    """Takes sparse gradients too, at a cost that follows the batch and not the table.

    AdamW spreads a gradient's effect over the following steps, by momentum. A row gets the whole
    of it at once instead, and its second moment catches up on the steps that it sat out. It ends
    up nearly where AdamW would have put it, which is not so with torch's SparseAdam.
    """

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        set_aside = []
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is None:
                    continue
                if table.grad.is_sparse:
                    self._update_rows(table, table.grad.coalesce(), group)
                    set_aside.append((table, table.grad))
                    table.grad = None
                elif "last_used" in self.state.get(table, ()):
                    self._catch_up(table, group)
        super().step()
        for table, gradient in set_aside:
            table.grad = gradient
        return loss

    def _catch_up(self, table: Tensor, group: dict[str, Any]) -> None:
        """Turn a table's state back into AdamW's own."""
        state = self.state[table]
        idle_steps = state["step"] - state.pop("last_used")
        state["exp_avg_sq"] *= group["betas"][1] ** idle_steps[:, None]
        state["exp_avg"] = torch.zeros_like(table)

    @torch.no_grad()
    def _update_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if "last_used" not in state:
            state.pop("exp_avg", None)
            state.setdefault("exp_avg_sq", torch.zeros_like(table))
            state["last_used"] = state.setdefault("step", torch.zeros(())).repeat(len(table))
        step, beta, lr = int(state["step"].add_(1)), group["betas"][1], float(group["lr"])
        rows, values = gradient.indices()[0], gradient.values()
        fading = beta ** (step - state["last_used"][rows])
        squares = state["exp_avg_sq"].index_select(0, rows).mul_(fading[:, None])
        squares.addcmul_(values, values, value=1 - beta)
        state["exp_avg_sq"].index_copy_(0, rows, squares)
        state["last_used"][rows] = step
        spread = squares.div_(1 - beta**step).sqrt_().add_(group["eps"])
        table.index_add_(0, rows, values / spread, alpha=-lr)
        if step % _STEPS_PER_DECAY == 0:
            table.mul_((1 - lr * group["weight_decay"]) ** _STEPS_PER_DECAY)
