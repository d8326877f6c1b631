"""Convolutions and maxima over time, by torch's image kernels or once for each distinct token."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.embedding import Lookup, to_dense
from sktext.nn.encoders import Convolutions
from sktext.nn.poolers import ConvolutionPooler, MaxPooler

# With no more positions than this, rearranging the filters costs more than sharing tokens saves.
_FEW_POSITIONS = 128


def max_pool(pooler: MaxPooler, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    return _peaks(to_dense(x), mask)


def convolve(convolutions: Convolutions, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    return torch.cat(_responses(convolutions.filters, to_dense(x), mask), dim=2).relu()


def convolve_and_pool(pooler: ConvolutionPooler, x: Tensor | Lookup, mask: Tensor) -> Tensor:
    filters = pooler.convolutions.filters
    if not (isinstance(x, Lookup) and mask.is_cpu and x.columns is None):
        peaks = [_peaks(response, mask) for response in _responses(filters, to_dense(x), mask)]
    elif mask.numel() <= _FEW_POSITIONS and not torch.is_grad_enabled():
        return _pool_windows(filters, x.dense(), mask)
    else:
        peaks = [_lookup_peaks(x, layer) for layer in filters]
    # The ReLU commutes with the maximum, and costs less after it.
    return torch.cat(peaks, dim=1).relu()


def _as_image(x: Tensor) -> Tensor:
    """View a sequence as a channels-last image of one row, for which torch has its best kernels."""
    return x[:, None].permute(0, 3, 1, 2)


@torch.no_grad()
def _peak_times(x: Tensor, mask: Tensor) -> Tensor:
    """Where each column is highest among the real positions: (batch, size)."""
    penalty = torch.zeros_like(mask, dtype=x.dtype).masked_fill(~mask, -torch.inf)
    # On a CPU, pooling is over ten times as fast as argmax.
    _, times = F.max_pool2d(_as_image(x + penalty[..., None]), (1, x.shape[1]), return_indices=True)
    return times.flatten(1)


def _peaks(x: Tensor, mask: Tensor) -> Tensor:
    return x.gather(1, _peak_times(x, mask)[:, None]).squeeze(1)


def _responses(filters: Any, x: Tensor, mask: Tensor) -> list[Tensor]:
    """Each width's output before the ReLU: (batch, time, n_filters)."""
    x = x * mask[..., None]
    responses = []
    for layer in filters:
        image = _as_image(F.pad(x, (0, 0, 0, layer.kernel_size[0] - 1)))
        response = F.conv2d(image, layer.weight[:, :, None], layer.bias)
        responses.append(response[:, :, 0].transpose(1, 2))
    return responses


def _pool_windows(filters: Any, x: Tensor, mask: Tensor) -> Tensor:
    """One product for each width, on the filters as they lie. x is 0 at the padding."""
    width, widest = x.shape[1], max(layer.kernel_size[0] for layer in filters)
    x = F.pad(x, (0, 0, 0, widest - 1))
    responses = [
        F.linear(
            x.unfold(1, layer.kernel_size[0], 1)[:, :width].flatten(2),
            layer.weight.flatten(1),
            layer.bias,
        )
        for layer in filters
    ]
    # After the ReLU, a 0 at the padding changes no maximum.
    return (torch.cat(responses, dim=2).relu_() * mask[..., None]).amax(1)


def _project(table: Tensor, weight: Tensor) -> Tensor:
    """``F.linear``. As a convolution of 16 images it goes to oneDNN, twice as fast on some CPUs."""
    if torch.is_grad_enabled() or len(table) % 16:
        return F.linear(table, weight)
    images = _as_image(table.view(16, -1, table.shape[1]))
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
