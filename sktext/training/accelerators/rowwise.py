"""AdamW that touches only the rows of an embedding table that a batch has used."""

from typing import Any

import torch
from torch import Tensor, nn

from sktext.nn.layers import TokenEmbedding

# Decay is slight, so applying it to a whole table now and then does as well as at every step.
_STEPS_PER_DECAY = 32
_LARGE_TABLE = 2_000_000


def choose_sparse_tables(module: nn.Module, tokens_per_step: float, allowed: bool) -> None:
    """Update a large table row by row, where all of it would cost more than the batch does."""
    for part in module.modules():
        if isinstance(part, TokenEmbedding) and (table := part.table) is not None:
            is_large = table.numel() >= _LARGE_TABLE and len(table) > 10 * tokens_per_step
            # A GPU updates a whole table in no time.
            part.sparse = bool(allowed and is_large and table.is_cpu)


class RowwiseAdamW(torch.optim.AdamW):
    """Takes sparse gradients too, at a cost that follows the batch and not the table.

    AdamW spreads a gradient's effect over the following steps, by momentum. A row gets the whole
    of it at once instead, and its second moment catches up on the steps that it sat out. It ends
    up nearly where AdamW would have put it, which is not so with torch's SparseAdam.
    """

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        set_aside = []
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is None:
                    continue
                if table.grad.is_sparse:
                    self._update_rows(table, table.grad.coalesce(), group)
                    set_aside.append((table, table.grad))
                    table.grad = None
                elif "last_used" in self.state.get(table, ()):
                    self._catch_up(table, group)
        super().step()
        for table, gradient in set_aside:
            table.grad = gradient
        return loss

    def _catch_up(self, table: Tensor, group: dict[str, Any]) -> None:
        """Turn a table's state back into AdamW's own."""
        state = self.state[table]
        state["exp_avg_sq"] *= (
            group["betas"][1] ** (state["step"] - state.pop("last_used"))[:, None]
        )
        state["exp_avg"] = torch.zeros_like(table)

    @torch.no_grad()
    def _update_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if "last_used" not in state:
            state.pop("exp_avg", None)
            state.setdefault("exp_avg_sq", torch.zeros_like(table))
            state["last_used"] = state.setdefault("step", torch.zeros(())).repeat(len(table))
        step, beta, lr = int(state["step"].add_(1)), group["betas"][1], float(group["lr"])
        rows, values = gradient.indices()[0], gradient.values()
        fading = beta ** (step - state["last_used"][rows])
        squares = state["exp_avg_sq"].index_select(0, rows).mul_(fading[:, None])
        squares.addcmul_(values, values, value=1 - beta)
        state["exp_avg_sq"].index_copy_(0, rows, squares)
        state["last_used"][rows] = step
        spread = squares.div_(1 - beta**step).sqrt_().add_(group["eps"])
        table.index_add_(0, rows, values / spread, alpha=-lr)
        if step % _STEPS_PER_DECAY == 0:
            table.mul_((1 - lr * group["weight_decay"]) ** _STEPS_PER_DECAY)
