"""Parts that turn a masked sequence (batch, time, size) into one vector (batch, output_size)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.embedding import Lookup
from sktext.nn.encoders import Convolutions, as_image

# With no more positions than this, rearranging the filters costs more than sharing tokens saves.
_FEW_POSITIONS = 128


@torch.no_grad()
def _peak_times(x: Tensor, mask: Tensor) -> Tensor:
    """Where each column is highest among the real positions: (batch, size)."""
    penalty = torch.zeros_like(mask, dtype=x.dtype).masked_fill(~mask, -torch.inf)
    # On a CPU, pooling is over ten times as fast as argmax.
    _, times = F.max_pool2d(as_image(x + penalty[..., None]), (1, x.shape[1]), return_indices=True)
    return times.flatten(1)


def masked_max(x: Tensor, mask: Tensor) -> Tensor:
    return x.gather(1, _peak_times(x, mask)[:, None]).squeeze(1)


class MeanPooler(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.output_size = size

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class MaxPooler(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.output_size = size

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return masked_max(x, mask)


class FinalStatePooler(nn.Module):
    """The state in which each direction of a recurrent encoder ends."""

    def __init__(self, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.output_size = size
        self.n_forward = size // (1 + bidirectional)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        last = x[torch.arange(len(x), device=x.device), mask.sum(1) - 1]
        return torch.cat([last[:, : self.n_forward], x[:, 0, self.n_forward :]], dim=1)


class AttentionPooler(nn.Module):
    """u = tanh(Wh + b), a = softmax(u . context), and the output is the sum of a h."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.output_size = size
        self.project = nn.Linear(size, size)
        self.context = nn.Linear(size, 1, bias=False)

    def attention(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = self.context(self.project(x).tanh()).squeeze(2)  # (batch, time)
        return scores.float().masked_fill(~mask, -torch.inf).softmax(dim=1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (self.attention(x, mask)[:, None].to(x.dtype) @ x).squeeze(1)


class ConvolutionPooler(nn.Module):
    """TextCNN: convolutions of several widths, a ReLU, and each filter's maximum over time."""

    def __init__(self, input_size: int, kernel_sizes: Sequence[int], n_filters: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(input_size, kernel_sizes, n_filters)
        self.output_size = self.convolutions.output_size

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # The ReLU commutes with the maximum, and costs less after it.
        peaks = [masked_max(response, mask) for response in self.convolutions.responses(x, mask)]
        return torch.cat(peaks, dim=1).relu()

    def pool_lookup(self, lookup: Lookup) -> Tensor:
        """The same result, with each distinct token multiplied by the filters only once."""
        if lookup.slots.numel() <= _FEW_POSITIONS and not torch.is_grad_enabled():
            return self._pool_windows(lookup.dense(), lookup.mask)
        peaks = [_lookup_peaks(lookup, layer) for layer in self.convolutions.filters]
        return torch.cat(peaks, dim=1).relu()

    def _pool_windows(self, x: Tensor, mask: Tensor) -> Tensor:
        """One product for each width, on the filters as they lie. x is 0 at the padding."""
        layers: Any = self.convolutions.filters
        width, widest = x.shape[1], max(layer.kernel_size[0] for layer in layers)
        x = F.pad(x, (0, 0, 0, widest - 1))
        responses = [
            F.linear(
                x.unfold(1, layer.kernel_size[0], 1)[:, :width].flatten(2),
                layer.weight.flatten(1),
                layer.bias,
            )
            for layer in layers
        ]
        # After the ReLU, a 0 at the padding changes no maximum.
        return (torch.cat(responses, dim=2).relu_() * mask[..., None]).amax(1)


def _project(table: Tensor, weight: Tensor) -> Tensor:
    """``F.linear``. As a convolution of 16 images it goes to oneDNN, twice as fast on some CPUs."""
    if torch.is_grad_enabled() or len(table) % 16:
        return F.linear(table, weight)
    images = as_image(table.view(16, -1, table.shape[1]))
    return F.conv2d(images, weight[..., None, None]).permute(0, 2, 3, 1).reshape(len(table), -1)


def _lookup_peaks(lookup: Lookup, layer: nn.Conv1d) -> Tensor:
    assert layer.bias is not None
    n_filters, _, k = layer.weight.shape
    batch, width = lookup.slots.shape
    # Row slot * k + j is what that token adds to a window in which it comes j-th.
    terms = _project(lookup.table, layer.weight.permute(2, 0, 1).flatten(0, 1)).view(-1, n_filters)
    places = torch.arange(k, device=terms.device)
    rows = F.pad(lookup.slots, (0, k - 1)).unfold(1, k, 1) * k + places  # (batch, time, k)
    scales = F.pad(lookup.scale, (0, k - 1)).unfold(1, k, 1)
    with torch.no_grad():
        factors = scales.flatten(0, 1).to(terms.dtype)
        sums = F.embedding_bag(rows.flatten(0, 1), terms, mode="sum", per_sample_weights=factors)
        sums = sums.view(batch, width, n_filters)
        if not terms.requires_grad:
            sums += torch.where(lookup.mask, 0, -torch.inf)[..., None]
            return sums.amax(1) + layer.bias
        times = _peak_times(sums, lookup.mask)
    # Only the winning windows have a gradient, so only they are added up again with one.
    times = times[:, None].expand(-1, k, -1)
    winners = terms.gather(0, rows.transpose(1, 2).gather(2, times).flatten(0, 1))
    peaks = (winners.view(batch, k, n_filters) * scales.transpose(1, 2).gather(2, times)).sum(1)
    return peaks + layer.bias
