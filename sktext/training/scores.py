"""The scores of held-out rows, from the logits of one pass."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sktext.nn.loss import to_probabilities
from sktext.training.batching import EncodedDataset


def score_logits(logits: Tensor, valid: EncodedDataset, weight: np.ndarray) -> dict[str, float]:
    """The Brier score is against the targets, soft or not, and the accuracy against the labels."""
    assert valid.codes is not None and valid.targets is not None
    multilabel, class_weight = valid.codes.ndim == 2, logits.new_tensor(weight)
    probabilities, truth = to_probabilities(logits, multilabel), valid.targets
    if multilabel:
        emphasis = torch.where(valid.codes, class_weight, 1)
        right = ((probabilities > 0.5) == valid.codes).all(dim=1)
    else:
        truth = truth if truth.ndim == 2 else F.one_hot(truth, logits.shape[1])
        emphasis = class_weight[valid.codes, None]
        right = probabilities.argmax(dim=1) == valid.codes
    squared_errors = ((probabilities - truth.float()) ** 2 * emphasis).sum(dim=1)
    weights = 1 if valid.weights is None else valid.weights
    by_row = {"valid_brier": squared_errors, "valid_acc": right.float()}
    return {name: (values * weights).sum().item() / len(valid) for name, values in by_row.items()}
