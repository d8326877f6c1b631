"""The loss, and the probabilities that go with it."""

from torch import Tensor, nn
from torch.nn import functional as F


class RowLoss(nn.Module):
    """Each row's cross-entropy, weighted by class: softmax for one label, sigmoids for several."""

    class_weight: Tensor

    def __init__(self, class_weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("class_weight", class_weight)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        if targets.ndim == 1:
            return F.cross_entropy(logits.float(), targets, self.class_weight, reduction="none")
        return F.binary_cross_entropy_with_logits(
            logits.float(), targets.float(), pos_weight=self.class_weight, reduction="none"
        ).sum(dim=1)


def to_probabilities(logits: Tensor, multilabel: bool) -> Tensor:
    return logits.sigmoid() if multilabel else logits.softmax(dim=1)
