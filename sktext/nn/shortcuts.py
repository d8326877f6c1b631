"""Less work in tuning BERT on a CPU: for its frozen layers, and for the rows it has learnt."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.nn.bert import Tokens, embed, is_stock_bert, run_bert, run_block, run_blocks


@dataclass(eq=False)
class Shortcuts:
    """For one fit. The frozen layers at the bottom run without dropout, so their states recur."""

    # By how much sampling the windows may add to the variance of a batch's gradient.
    added_variance: float
    # For each window's ids, its states after the frozen layers.
    kept: dict[bytes, Tensor] | None
    _n_frozen: int = 0

    def run(self, model: Any, ids: Tensor, mask: Tensor) -> Tensor:
        """As `run_bert`, in a training step."""
        if not is_stock_bert(model):
            return run_bert(model, ids, mask)
        bottom = list(takewhile(_is_frozen, [model.embeddings, *model.encoder.layer]))
        if self.kept and len(bottom) != self._n_frozen:
            self.kept.clear()  # A callback has frozen or thawed a layer.
        self._n_frozen = len(bottom)
        if not bottom:
            return run_bert(model, ids, mask)
        tokens, frozen = Tokens(mask), bottom[1:]
        x = self._read(model, frozen, ids, mask) if frozen else embed(model, ids)
        x, blocks = tokens.pack(x.flatten(0, 1)), list(model.encoder.layer)[len(frozen) :]
        if self.added_variance and blocks:
            weights = [p for block in blocks for p in block.parameters() if p.requires_grad]
            return _SelectiveBackprop.apply(x, blocks, tokens, self.added_variance, *weights)
        return tokens.unpack(run_blocks(model, blocks, x, tokens, only_reads=False))

    @torch.no_grad()
    def _read(self, model: Any, blocks: list[Any], ids: Tensor, mask: Tensor) -> Tensor:
        keys = [row[real].tobytes() for row, real in zip(ids.numpy(), mask.numpy(), strict=True)]
        kept = {} if self.kept is None else self.kept
        if new := [row for row, key in enumerate(keys) if key not in kept]:
            tokens, dropout = Tokens(mask[new]), model.embeddings.dropout
            was_training, dropout.training = dropout.training, False
            x = tokens.pack(embed(model, ids[new]).flatten(0, 1))
            dropout.training = was_training
            x, lengths = run_blocks(model, blocks, x, tokens, only_reads=True), tokens.mask.sum(1)
            found = x[: lengths.sum()].split(lengths.tolist())
            kept.update(zip((keys[row] for row in new), found, strict=True))
        real = torch.cat([kept[key] for key in keys])
        return real.new_zeros(*mask.shape, real.shape[1]).index_put_((mask,), real)

    def __getstate__(self) -> dict[str, Any]:
        """A callback may save the module, and the texts could be read from their ids."""
        return vars(self) | {"kept": None}


def _is_frozen(part: nn.Module) -> bool:
    return not any(p.requires_grad for p in part.parameters())


class _SelectiveBackprop(torch.autograd.Function):
    """Runs blocks on every window, and takes their gradients from a sample of the windows.

    Most windows are soon learnt, and add next to nothing. The forward pass keeps only its products
    and dropout masks, from which the backward pass rebuilds a graph for the sample alone. Simply
    dropping the smallest gradients has less noise, but its bias costs more accuracy.
    """

    @staticmethod
    def forward(
        context: Any, x: Tensor, blocks: Any, tokens: Tokens, variance: float, *weights: Tensor
    ) -> Tensor:
        seed = torch.randint(2**62, (), generator=blocks[0].output.dropout.generator)
        rng, tape = np.random.default_rng(int(seed)), [x]

        def linear(*arguments: Tensor) -> Tensor:
            tape.append(F.linear(*arguments))
            return tape[-1]

        def add(x: Tensor, change: Tensor, dropout: Any) -> Tensor:
            # NumPy draws ten times as quickly as torch.
            draws = rng.integers(2**16, size=x.shape, dtype=np.uint16)
            tape.append(torch.from_numpy(draws >= int(2**16 * dropout.rate * dropout.training)))
            return _add_kept(x, change, tape[-1], dropout)

        for block in blocks:
            x = run_block(block, linear, add, x, tokens)
        context.save_for_backward(*tape)
        context.rest = blocks, tokens, variance, weights, rng, tape[1].dtype != x.dtype
        return tokens.unpack(x)

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        blocks, tokens, variance, weights, rng, is_rough = context.rest
        pulls, norms = d_states.sum(1), d_states.norm(dim=2).sum(1)
        chances = _choose_chances(norms.double(), variance)
        # Even steps through windows in this order take as many that pull one way as the other.
        order = F.cosine_similarity(pulls, pulls[norms.argmax()]).argsort(stable=True)
        marks = (F.pad(chances[order].cumsum(0), (1, 0)) + rng.random()).floor()
        # One whose chance is NaN is taken, so that the fault shows.
        taken = order[marks.diff() != 0]
        sample, saved = Tokens(tokens.mask[taken]), context.saved_tensors
        rows = sample.pack(tokens.unpack(torch.arange(len(saved[0])))[taken].flatten())
        tape = (each.index_select(0, rows) for each in saved)

        def linear(*arguments: Tensor) -> Any:
            return _KnownProduct.apply(*arguments, next(tape))

        def add(x: Tensor, change: Tensor, dropout: Any) -> Tensor:
            return _add_kept(x, change, next(tape), dropout)

        with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16, enabled=is_rough):
            x = next(tape)
            for block in blocks:
                x = run_block(block, linear, add, x, sample)
            states = sample.unpack(x)
        d_sample = d_states[taken] / chances[taken, None, None].to(d_states.dtype)
        return None, None, None, None, *torch.autograd.grad(states, weights, d_sample)


def _add_kept(x: Tensor, change: Tensor, kept: Tensor, dropout: Any) -> Tensor:
    scale = 1 / (1 - dropout.rate * dropout.training)
    return torch.addcmul(x, change, kept.view(torch.uint8).to(x.dtype), value=scale)


def _choose_chances(norms: Tensor, variance: float) -> Tensor:
    """Chances in proportion to the gradients' norms, as in Katharopoulos and Fleuret (2018).

    Each taken gradient is divided by its chance, so their sum is right on average. Sampling then
    adds at most `variance` times the sum of their squares, which is a batch's own variance.
    """
    ordered = norms.sort().values
    squares = ordered.square().cumsum(0)
    sure_from = ((variance * squares[-1] + squares) / ordered.cumsum(0)).min().minimum(ordered[-1])
    return torch.where(norms >= ordered[-1], 1, norms / sure_from).clamp(max=1)


class _KnownProduct(torch.autograd.Function):
    """`F.linear`, whose result is given."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, _bias: Tensor, result: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return result

    @staticmethod
    def backward(context: Any, d_result: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = (each.to(d_result.dtype) for each in context.saved_tensors)
        d_x = d_result @ weight if context.needs_input_grad[0] else None
        return d_x, d_result.T @ x, d_result.sum(0), None
