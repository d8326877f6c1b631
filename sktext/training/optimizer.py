"""AdamW that touches only the rows of an embedding table that a batch has used."""

from typing import Any

import torch
from torch import Tensor

# Decay is slight, so applying it to a whole table now and then does as well as at every step.
_STEPS_PER_DECAY = 32


class RowwiseAdamW(torch.optim.AdamW):
    """Takes sparse gradients too, at a cost that follows the batch and not the table.

    AdamW spreads a gradient's effect over the following steps, by momentum. A row gets the whole
    of it at once instead, and its second moment catches up on the steps that it sat out. It ends
    up nearly where AdamW would have put it, which is not so with torch's SparseAdam.
    """

    def step(self, closure: Any = None) -> Any:
        set_aside = []
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None and table.grad.is_sparse:
                    self._update_rows(table, table.grad.coalesce(), group)
                    set_aside.append(table)
        for table in set_aside:
            table.grad = None
        return super().step(closure)

    @torch.no_grad()
    def _update_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if "last_used" not in state:
            state["exp_avg_sq"], state["last_used"] = (
                torch.zeros_like(table),
                torch.zeros(len(table)),
            )
            state["step"] = torch.zeros(())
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
