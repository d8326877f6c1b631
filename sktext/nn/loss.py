"""The loss, and the probabilities that go with it."""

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
        return reduce(losses, self.reduction)


def reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.mean()


def to_probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=1)
