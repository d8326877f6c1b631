"""The loss, by our criterion or any of torch's, and the probabilities that go with it."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CrossEntropy(nn.Module):
    """Of a softmax for one label a row, or of sigmoids for several. Targets may be probabilities.

    `weight` weighs each class's rows, or each label's presence. The mean is over rows, and not over
    their weights as torch's is, so that a row counts the same whatever else its batch holds.
    """

    class_weight: Tensor

    def __init__(
        self,
        multilabel: bool,
        weight: Any,
        label_smoothing: float = 0.0,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.multilabel, self.label_smoothing = multilabel, label_smoothing
        self.reduction = reduction
        self.register_buffer("class_weight", torch.as_tensor(weight, dtype=torch.float32))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        weight, smoothing = self.class_weight, self.label_smoothing
        if self.multilabel:
            targets = targets * (1 - smoothing) + smoothing / 2 if smoothing else targets
            losses = F.binary_cross_entropy_with_logits(
                logits, targets, pos_weight=weight, reduction="none"
            ).sum(dim=1)
        else:
            losses = F.cross_entropy(
                logits, targets, weight, reduction="none", label_smoothing=smoothing
            )
        return _reduce(losses, self.reduction)


def weighted_loss(
    criterion: Any, logits: Tensor, targets: Tensor, weights: Tensor | None
) -> Tensor:
    """Apply any criterion to logits, with a weight for each row if there are `weights`."""
    arguments = _as_expected_by(criterion, logits, targets)
    if weights is None:
        return criterion(*arguments)
    reduction, unreduced = getattr(criterion, "reduction", "mean"), copy.copy(criterion)
    unreduced.reduction = "none"
    losses = unreduced(*arguments)
    if not losses.ndim:
        raise ValueError(
            f"sample_weight and class_weight need each row's loss, but {criterion!r} gave "
            "one number. Make it return a loss for each row, or leave the weights out."
        )
    losses = weigh_rows(losses, weights)
    return losses.sum() / len(losses) if reduction == "batchmean" else _reduce(losses, reduction)


def _as_expected_by(criterion: nn.Module, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if isinstance(criterion, nn.BCELoss):
        return logits.sigmoid(), targets
    if isinstance(criterion, nn.NLLLoss) and targets.ndim == 2:
        raise ValueError("NLLLoss cannot learn soft targets. Use CrossEntropyLoss or KLDivLoss.")
    if isinstance(criterion, nn.KLDivLoss) and targets.ndim == 1:
        targets = F.one_hot(targets, logits.shape[1]).float()
    takes_logs = isinstance(criterion, nn.NLLLoss | nn.KLDivLoss)
    return logits.log_softmax(dim=1) if takes_logs else logits, targets


def weigh_rows(losses: Tensor, weights: Tensor) -> Tensor:
    return losses * weights.view(-1, *[1] * (losses.ndim - 1))


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.mean()


def to_probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=1)


def logits_of(y_pred: Any) -> Tensor:
    """As in skorch, a module with several outputs gives its logits first."""
    return y_pred[0] if isinstance(y_pred, tuple) else y_pred
