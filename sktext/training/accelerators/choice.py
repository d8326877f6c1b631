"""Which accelerators a fit uses: none that would skip something of the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch

from sktext.nn.fast.dispatch import has_hooks
from sktext.nn.loss import CrossEntropy
from sktext.training.accelerators.graphs import GraphedSteps, Outputs, find_recorder
from sktext.training.accelerators.rowwise import RowwiseAdamW, choose_sparse_tables
from sktext.training.batching import EncodedDataset, Rows
from sktext.training.fingerprint import scalar_attributes
from sktext.training.steps import SkorchSteps

_SEE_GRADIENTS = ("train_step", "train_step_single", "on_grad_computed", "notify")
_RUN_IN_A_STEP = (
    *_SEE_GRADIENTS,
    *("on_batch_begin", "infer", "get_loss", "get_train_step_accumulator"),
)


class Accelerators:
    """Chosen anew for each epoch, since a callback may have added a hook or changed a setting."""

    def __init__(
        self, net: SkorchSteps, train: EncodedDataset, batch_size: int, generator: torch.Generator
    ) -> None:
        self._net, self._train, self._generator = net, train, generator
        self._tokens_per_batch = train.X.lengths.mean() * batch_size
        self._graphs: GraphedSteps | None = None
        self._recorded_with: list[Any] = []

    @contextmanager
    def for_epoch(self) -> Iterator[GraphedSteps | None]:
        """Yield what takes the steps in place of `train_step`, if anything may."""
        net = self._net
        choose_sparse_tables(net.module_, self._tokens_per_batch, _may_update_by_rows(net))
        if not _may_replay(net):
            self._graphs = None
        elif self._graphs is None or self._recorded_with != _fixed_by_a_graph(net):
            recorder = find_recorder(self._train.X.device, self._generator)
            step = partial(_take_step, net, self._train)
            self._graphs = GraphedSteps(step, net.optimizer_, recorder) if recorder else None
        yield self._graphs
        self._recorded_with = _fixed_by_a_graph(net) if self._graphs else []


def _take_step(net: SkorchSteps, train: EncodedDataset, rows: Rows) -> Outputs:
    return {name: value.detach() for name, value in net.train_step(train.batch(rows)).items()}


def _may_update_by_rows(net: SkorchSteps) -> bool:
    """Clipping, hooks and other optimisers all expect ordinary gradients."""
    optimizer = net.optimizer_
    return bool(
        net.accelerate
        and net.max_grad_norm is None
        and isinstance(optimizer, RowwiseAdamW)
        and not any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups)
        and not _is_watched(net, _SEE_GRADIENTS)
    )


def _may_replay(net: SkorchSteps) -> bool:
    """A replay runs no Python, so the step must be ours or torch's from end to end."""
    optimizer, criterion = net.optimizer_, type(net.criterion_)
    return bool(
        net.accelerate
        and net.cuda_graphs
        # Each graph has gradients of its own, so they cannot add up over batches.
        and net.gradient_accumulation_steps == 1
        and net._all_optimizers() == [optimizer]
        and type(optimizer) in (RowwiseAdamW, torch.optim.AdamW, torch.optim.Adam)
        and all(group["fused"] for group in optimizer.param_groups)
        and (criterion is CrossEntropy or criterion.__module__.startswith("torch."))
        and not has_hooks(net.criterion_)
        and not _is_watched(net, _RUN_IN_A_STEP)
    )


def _fixed_by_a_graph(net: SkorchSteps) -> list[Any]:
    """The layers' settings, and the addresses of the tensors that a step updates."""
    module = net._all_modules()
    moments = (value for state in net.optimizer_.state.values() for value in state.values())
    addresses = [tensor.data_ptr() for tensor in chain(module.parameters(), moments)]
    return [scalar_attributes(module), addresses]


def _is_watched(net: SkorchSteps, hooks: tuple[str, ...]) -> bool:
    module, optimizer = net.module_, net.optimizer_
    return bool(
        net._customises(*hooks)
        or has_hooks(module)
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters())
    )
