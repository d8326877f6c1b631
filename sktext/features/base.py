"""Preparing documents for gensim."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sktext.base.inputs import check_not_empty, check_unlabelled, holds_tokens
from sktext.base.tokens import TokenIds
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens
from sktext.system.messages import warn

# gensim silently ignores every token past this many in a document.
GENSIM_MAX_LENGTH = 10_000


def read_corpus(step: Any, X: Any, unlabelled: Any) -> tuple[Any, TokenIds, TokenIds]:
    """Return the step's fitted tokenizer, X's documents, and those with the unlabelled ones."""
    tokenizer = fit_tokenizer(step.tokenizer, X)
    tokens = read_tokens(X, tokenizer)
    check_not_empty(len(tokens))
    if (extra := check_unlabelled(unlabelled, lambda X: read_tokens(X, tokenizer))) is None:
        return tokenizer, tokens, tokens
    is_raw = not (holds_tokens(unlabelled) or isinstance(unlabelled, TokenIds))
    if is_raw and step.tokenizer is None and holds_tokens(X):
        warn(
            f"{type(step).__name__}: X holds tokens, but unlabelled holds raw texts, which a "
            "default JiebaTokenizer will cut. Give them to sktext's Pipeline, to cut both alike."
        )
    return tokenizer, tokens, TokenIds.from_tokens(tokens.to_tokens() + extra.to_tokens())


def pieces(document: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(document), GENSIM_MAX_LENGTH):
        yield document[start : start + GENSIM_MAX_LENGTH]


def scale_epochs(n_tokens: int, *, budget: int, fewest: int, most: int) -> int:
    """Passes that read about `budget` tokens in all: a small corpus needs many."""
    return int(np.clip(round(budget / max(n_tokens, 1)), fewest, most))
