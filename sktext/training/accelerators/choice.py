"""Which accelerators a fit uses: none that would skip something of the user's."""

from collections.abc import Callable

import torch

from sktext.nn.fast.dispatch import has_hooks
from sktext.nn.loss import CrossEntropy
from sktext.training.accelerators.graphs import GraphedSteps, Outputs, find_recorder
from sktext.training.accelerators.rowwise import RowwiseAdamW, choose_sparse_tables
from sktext.training.batching import EncodedDataset, Rows
from sktext.training.steps import SkorchSteps

_SEE_GRADIENTS = ("train_step", "train_step_single", "on_grad_computed", "notify")
_RUN_IN_A_STEP = (
    *_SEE_GRADIENTS,
    *("on_batch_begin", "infer", "get_loss", "get_train_step_accumulator"),
)


def use_rowwise_updates(net: SkorchSteps, train: EncodedDataset, batch_size: int) -> None:
    """Clipping, hooks and other optimisers all expect ordinary gradients."""
    optimizer = net.optimizer_
    allowed = (
        net.accelerate
        and net.max_grad_norm is None
        and isinstance(optimizer, RowwiseAdamW)
        and not any(group["amsgrad"] or group["maximize"] for group in optimizer.param_groups)
        and not _is_watched(net, _SEE_GRADIENTS)
    )
    choose_sparse_tables(net.module_, train.X.lengths.mean() * batch_size, allowed)


def may_replay(net: SkorchSteps) -> bool:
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
        and not _is_watched(net, _RUN_IN_A_STEP)
    )


def replay_graphs(
    net: SkorchSteps, train: EncodedDataset, generator: torch.Generator
) -> Callable[[Rows], Outputs] | None:
    if not may_replay(net) or (recorder := find_recorder(train.X.device, generator)) is None:
        return None

    def step(rows: Rows) -> Outputs:
        return {name: value.detach() for name, value in net.train_step(train.batch(rows)).items()}

    return GraphedSteps(step, net.optimizer_, recorder)


def _is_watched(net: SkorchSteps, hooks: tuple[str, ...]) -> bool:
    module, optimizer = net._all_modules(), net.optimizer_
    return bool(
        net._customises(*hooks)
        or has_hooks(module)
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters())
    )
