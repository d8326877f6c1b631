"""A pretrained transformer as one of our layers."""

from typing import Any, Self

from torch import Tensor, nn

from sktext.nn.randomness import Dropout


class TokenStates(nn.Module):
    """A Hugging Face encoder, from token ids and their mask to the last layer's states.

    Its own dropout would draw on torch's global generator, so it stays in evaluation mode, and
    ours takes the place of its dropout layers.
    """

    def __init__(self, model: Any, dropout: float) -> None:
        super().__init__()
        self.model = model
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Dropout):
                    setattr(parent, name, Dropout(dropout))

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for part in self.model.modules():
            part.training = mode and isinstance(part, Dropout)
        return self

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
