"""Which accelerators a fit uses: none that would skip something of the user's."""

import torch
from torch import nn

from sktext.nn.fast import has_hooks, is_stock_bert
from sktext.nn.layers import TokenStates
from sktext.training.accelerators.graphs import GraphedSteps, find_recorder
from sktext.training.accelerators.rowwise import RowwiseAdamW, choose_sparse_tables
from sktext.training.batching import EncodedDataset
from sktext.training.steps import SkorchSteps

_SEE_GRADIENTS = ("train_step", "train_step_single", "on_grad_computed", "notify")
_RUN_IN_A_STEP = (
    *_SEE_GRADIENTS,
    *("on_batch_begin", "infer", "get_loss", "get_train_step_accumulator"),
)


class Accelerators:
    """Chosen anew whenever a callback may have added a hook or changed a setting."""

    def __init__(
        self, net: SkorchSteps, train: EncodedDataset, batch_size: int, generator: torch.Generator
    ) -> None:
        self._net, self._tokens_per_batch = net, train.X.lengths.mean() * batch_size
        recorder = find_recorder(train.X.device, generator) if net.cuda_graphs else None
        self._graphs = GraphedSteps(net, train, recorder) if recorder else None

    def choose(self) -> GraphedSteps | None:
        """Return what takes the steps in place of `train_step`, if anything may."""
        net = self._net
        choose_sparse_tables(net.module_, self._tokens_per_batch, _may_update_by_rows(net))
        if self._graphs is None or not _may_replay(net):
            return None
        self._graphs.review()
        return self._graphs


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
        and not _is_watched(net, _RUN_IN_A_STEP)
    )


def _is_recordable(part: nn.Module) -> bool:
    if isinstance(part, TokenStates):
        # transformers' own passes read masks back, and some, as MPNet's, copy from the host.
        return is_stock_bert(part.model)
    is_stock = type(part).__module__.startswith(("sktext.", "torch.", "transformers."))
    return is_stock and "forward" not in vars(part)


def _is_watched(net: SkorchSteps, hooks: tuple[str, ...]) -> bool:
    module, optimizer = net.module_, net.optimizer_
    return bool(
        net._customises(*hooks)
        or has_hooks(module)
        or optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or any(p._backward_hooks or p._post_accumulate_grad_hooks for p in module.parameters())
    )
