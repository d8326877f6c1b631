"""What the featurizers share that learn a vector, or topics, for each word of a vocabulary."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sktext.base.estimator import TextTransformer
from sktext.base.inputs import check_not_empty, check_unlabelled, holds_tokens
from sktext.base.params import check_counts, check_numbers
from sktext.base.tokens import TokenIds
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens
from sktext.system.messages import warn

# gensim silently ignores every token past this many in a document.
GENSIM_MAX_LENGTH = 10_000


@dataclass(eq=False, repr=False, kw_only=True)
class VocabularyTransformer(TextTransformer):
    """Trains on the words that `choose_words` allows."""

    min_count: int | str = "auto"
    max_vocabulary: int | None = None
    tokenizer: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    n_buckets_ = 0

    def _check_params(self) -> None:
        check_counts(self, "min_count", also=["auto"])
        check_counts(self, "max_vocabulary", also=[None])

    def _read_corpus(self, X: Any, unlabelled: Any = None) -> tuple[Any, TokenIds, TokenIds]:
        """Return the fitted tokenizer, X's documents, and those with the unlabelled ones."""
        self._check_params()
        tokenizer = fit_tokenizer(self.tokenizer, X)
        tokens = read_tokens(X, tokenizer)
        check_not_empty(len(tokens))
        if (extra := check_unlabelled(unlabelled, lambda X: read_tokens(X, tokenizer))) is None:
            return tokenizer, tokens, tokens
        is_raw = not (holds_tokens(unlabelled) or isinstance(unlabelled, TokenIds))
        if is_raw and self.tokenizer is None and holds_tokens(X):
            warn(
                f"{type(self).__name__}: X holds tokens, but unlabelled holds raw texts, which "
                "a default JiebaTokenizer will cut. Give them to sktext's Pipeline, to cut both "
                "alike."
            )
        return tokenizer, tokens, TokenIds.from_tokens(tokens.to_tokens() + extra.to_tokens())


@dataclass(eq=False, repr=False, kw_only=True)
class GensimTransformer(VocabularyTransformer):
    """Trains by negative sampling, on unlabelled documents too."""

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012

    vector_size: int = 100
    window: int = 5
    epochs: int | str = "auto"
    negative: int = 5
    sample: float = 1e-3

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "vector_size", "window", "negative")
        check_counts(self, "epochs", also=["auto"])
        check_numbers(self, "sample", below=1)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        state.pop("unlabelled", None)


def pieces(document: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(document), GENSIM_MAX_LENGTH):
        yield document[start : start + GENSIM_MAX_LENGTH]


def count_epochs(given: int | str, tokens: TokenIds, *, budget: int, fewest: int, most: int) -> int:
    """For "auto", passes that read about `budget` tokens in all: a small corpus needs many."""
    wanted = round(budget / max(len(tokens.ids), 1))
    return int(np.clip(wanted, fewest, most) if given == "auto" else given)
