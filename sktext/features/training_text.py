"""Preparing documents for gensim."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sktext.base.inputs import holds_tokens
from sktext.base.tokens import TokenIds
from sktext.preprocessing.tokenizer import read_tokens
from sktext.system.messages import warn

# gensim silently ignores every token past this many in a document.
GENSIM_MAX_LENGTH = 10_000


def warn_if_cut_differently(step: Any, X: Any) -> None:
    is_raw = step.unlabelled is not None and not holds_tokens(step.unlabelled)
    if is_raw and step.tokenizer is None and holds_tokens(X):
        warn(
            f"{type(step).__name__}: X holds tokens, but unlabelled holds raw texts, which a "
            "default JiebaTokenizer will cut. Set tokenizer= to the one that cut X."
        )


def with_unlabelled(tokens: TokenIds, unlabelled: Any, tokenizer: Any) -> TokenIds:
    """Return the documents followed by the unlabelled ones, if there are any."""
    if unlabelled is None:
        return tokens
    try:
        extra = read_tokens(unlabelled, tokenizer)
    except ValueError as error:
        raise ValueError(
            f"unlabelled must be a list of texts or of token lists: {error}"
        ) from error
    return TokenIds.from_tokens(tokens.to_tokens() + extra.to_tokens())


def pieces(document: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(document), GENSIM_MAX_LENGTH):
        yield document[start : start + GENSIM_MAX_LENGTH]


def scale_epochs(n_tokens: int, *, budget: int, fewest: int, most: int) -> int:
    """Passes that read about `budget` tokens in all: a small corpus needs many."""
    return int(np.clip(round(budget / max(n_tokens, 1)), fewest, most))
