"""Replaying training steps as CUDA graphs, which spares the host from launching each kernel."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from sktext.system.warning import warn
from sktext.training.batching import Rows, Shape

Outputs = dict[str, Tensor]
Step = Callable[[Rows], Outputs]
Replay = Callable[[], Outputs]

# Eager steps come first, and one of each shape: they make the optimiser's state and libraries'
# workspaces.
_WARM_UP_STEPS = 3
# Graphs share their tensors' memory, but each holds its own list of kernels.
_MOST_GRAPHS = 128
# CUDA allows one capture at a time in a process.
_CAPTURING = threading.Lock()
_STREAMS = threading.local()


class GraphedSteps:
    """Runs ``step(rows)``, from a graph for each shape of batch once it has recurred.

    A graph fixes every Python value that the step read. The learning rate is therefore passed in
    a tensor, and if any other setting changes, or a capture fails, the rest runs eagerly.
    """

    def __init__(
        self, step: Step, optimizer: torch.optim.Optimizer, recorder: "CudaRecorder"
    ) -> None:
        self._step, self._optimizer, self._recorder = step, optimizer, recorder
        self._rates = [torch.zeros((), device=recorder.device) for _ in optimizer.param_groups]
        self._seen: set[tuple[int, Shape]] = set()
        self._n_warm_ups = 0
        self._graphs: dict[tuple[int, Shape], tuple[Tensor, Replay]] = {}
        self._captured_settings: list[Any] | None = None
        self._is_eager = False

    def __call__(self, rows: Rows) -> Outputs:
        if self._graphs and self._settings() != self._captured_settings:
            self._turn_eager()
        key = len(rows.indices), rows.shape
        is_full = len(self._graphs) >= _MOST_GRAPHS and key not in self._graphs
        if self._is_eager or is_full or not rows.shape.on_device:
            return self._step(rows)
        if key not in self._seen or self._n_warm_ups < _WARM_UP_STEPS:
            self._seen.add(key)
            self._n_warm_ups += 1
            return self._recorder.warm_up(lambda: self._step(rows))
        if key not in self._graphs and not self._capture(rows):
            return self._step(rows)
        indices, replay = self._graphs[key]
        indices.copy_(rows.indices)
        for rate, group in zip(self._rates, self._optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        # Graphs share their memory, so the next replay may overwrite these.
        return {name: value.clone() for name, value in replay().items()}

    def _capture(self, rows: Rows) -> bool:
        self._captured_settings = self._settings()
        fixed = rows._replace(indices=rows.indices.clone())
        try:
            with self._capturable():
                replay = self._recorder.record(lambda: self._step(fixed))
        except RuntimeError as error:
            # Capturing runs no kernel, so the weights are as they were.
            self._turn_eager()
            self._recorder.recover()
            warn(
                "A training step could not be captured as a CUDA graph, so training goes on "
                f"without graphs, more slowly. cuda_graphs=False skips the attempt. ({error})"
            )
            return False
        self._graphs[len(rows.indices), rows.shape] = fixed.indices, replay
        return True

    def _turn_eager(self) -> None:
        self._is_eager = True
        self._optimizer.zero_grad()
        self._graphs.clear()

    @contextmanager
    def _capturable(self) -> Iterator[None]:
        """Schedulers and the history see a plain number at all other times."""
        groups = self._optimizer.param_groups
        usual = [{"lr": group["lr"], "capturable": group["capturable"]} for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, settings in zip(groups, usual, strict=True):
                group.update(settings)

    def _settings(self) -> list[Any]:
        return [
            (
                group["betas"],
                group["eps"],
                group["weight_decay"],
                [p.requires_grad for p in group["params"]],
            )
            for group in self._optimizer.param_groups
        ]


class CudaRecorder:
    """The calls to CUDA itself."""

    def __init__(self, device: torch.device, generator: torch.Generator) -> None:
        self.device = device
        self._generator = generator
        # One for each thread, since cuBLAS keeps a workspace for every stream that it has seen.
        if device not in vars(_STREAMS).setdefault("by_device", {}):
            _STREAMS.by_device[device] = torch.cuda.Stream(device)
        self._stream = _STREAMS.by_device[device]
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
            graph.register_generator_state(self._generator)
            with torch.cuda.graph(
                graph, self._pool, self._stream, capture_error_mode="thread_local"
            ):
                outputs = step()

        def replay() -> Outputs:
            graph.replay()
            return outputs

        return replay

    def recover(self) -> None:
        """Finish a capture, since a broken one leaves our generator and torch's in capture mode."""
        self._pool = torch.cuda.graph_pool_handle()
        self.record(lambda: {"anything": torch.ones((), device=self.device)})


def find_recorder(device: torch.device, generator: torch.Generator) -> CudaRecorder | None:
    return CudaRecorder(device, generator) if device.type == "cuda" else None
