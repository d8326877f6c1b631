"""Replaying training steps as CUDA graphs, which spares the host from launching each kernel."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from sktext.nn.randomness import dropout_generator, seed_dropout

Outputs = tuple[Tensor, Tensor]
Step = Callable[[Tensor, int], Outputs]
Replay = Callable[[], Outputs]

# Eager steps of each shape come first: they make the optimiser's state and libraries' workspaces.
_WARM_UP_STEPS = 3
# CUDA allows one capture at a time in a process.
_CAPTURING = threading.Lock()


class GraphedSteps:
    """Runs ``step(rows, width)``, from a graph for each shape of batch once it has recurred.

    A graph fixes every Python value that the step read. The learning rate is therefore passed in
    a tensor, and if any other setting changes, or a capture fails, the rest runs eagerly.
    """

    def __init__(
        self, step: Step, optimizer: torch.optim.Optimizer, recorder: "CudaRecorder"
    ) -> None:
        self._step, self._optimizer, self._recorder = step, optimizer, recorder
        self._rates = [torch.zeros((), device=recorder.device) for _ in optimizer.param_groups]
        self._seen = Counter[tuple[int, int]]()
        self._graphs: dict[tuple[int, int], tuple[Tensor, Replay]] = {}
        self._captured_settings: list[Any] | None = None
        self._is_eager = False

    def __call__(self, rows: Tensor, width: int) -> Outputs:
        if self._graphs and self._settings() != self._captured_settings:
            self._turn_eager()
        if self._is_eager:
            return self._step(rows, width)
        shape = len(rows), width
        self._seen[shape] += 1
        if self._seen[shape] <= _WARM_UP_STEPS:
            return self._recorder.warm_up(lambda: self._step(rows, width))
        if shape not in self._graphs and not self._capture(rows.clone(), width):
            return self._step(rows, width)
        fixed_rows, replay = self._graphs[shape]
        fixed_rows.copy_(rows)
        for rate, group in zip(self._rates, self._optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        loss, logits = replay()
        # Graphs share their memory, so the next replay may overwrite these.
        return loss.clone(), logits.clone()

    def _capture(self, rows: Tensor, width: int) -> bool:
        self._captured_settings = self._settings()
        try:
            with self._capturable():
                replay = self._recorder.record(lambda: self._step(rows, width))
        except RuntimeError as error:
            # Capturing runs no kernel, so the weights are as they were.
            self._turn_eager()
            self._recorder.recover()
            warnings.warn(
                "A training step could not be captured as a CUDA graph, so training goes on "
                f"without graphs, more slowly. cuda_graphs=False skips the attempt. ({error})",
                stacklevel=2,
            )
            return False
        self._graphs[len(rows), width] = rows, replay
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

    def __init__(self, device: torch.device, module: torch.nn.Module) -> None:
        self.device = device
        self._module = module
        self._stream = torch.cuda.Stream(device)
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
            if (generator := dropout_generator(self._module)) is not None:
                graph.register_generator_state(generator)
            with torch.cuda.graph(
                graph, self._pool, self._stream, capture_error_mode="thread_local"
            ):
                outputs = step()

        def replay() -> Outputs:
            graph.replay()
            return outputs

        return replay

    def recover(self) -> None:
        """Replace the generator, which a broken capture can leave unusable."""
        torch.cuda.synchronize(self.device)
        if (generator := dropout_generator(self._module)) is not None:
            seed = generator.initial_seed() + 1
            seed_dropout(self._module, torch.Generator(self.device).manual_seed(seed))


def find_recorder(device: torch.device, module: torch.nn.Module) -> CudaRecorder | None:
    return CudaRecorder(device, module) if device.type == "cuda" else None
