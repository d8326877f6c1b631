"""The analyzers of `AutoTextClassifier`: texts, words, letters, mixed. Saved models name them."""

from functools import cached_property
from typing import Any

import numpy as np

from sktext.base.inputs import check_texts
from sktext.base.tokens import TITLE_END, TokenIds, offsets_of, ragged_positions
from sktext.preprocessing.segmenter import CHINESE
from sktext.preprocessing.tokenizer import chinese_parts, read_tokens


class TokenizedCorpus:
    """Documents, tokenised once. Each analyzer runs when it is first asked for."""

    def __init__(self, X: Any, tokenizer: Any) -> None:
        self._X = X
        self.words = read_tokens(X, tokenizer)

    def get(self, analyzer: str, limit: int | None = None) -> Any:
        """An analyzer's output: each document's first `limit` units, or if negative its last."""
        output = getattr(self, analyzer)
        if limit is None:
            return output
        if analyzer == "texts":
            return [text[:limit] for text in output]
        lengths = np.minimum(output.lengths, abs(limit))
        starts = output.offsets[:-1] if limit > 0 else output.offsets[1:] - lengths
        return TokenIds(
            output.ids[ragged_positions(starts, lengths)], offsets_of(lengths), output.words
        )

    @cached_property
    def texts(self) -> list[str]:
        return check_texts(self._X)

    @cached_property
    def letters(self) -> TokenIds:
        """Words spelt out, with a space after each."""
        return self._respell([[" "] if w == TITLE_END else [*w, " "] for w in self.words.words])

    @cached_property
    def mixed(self) -> TokenIds:
        """Each word, and then its Chinese characters."""
        return self._respell([[word, *chinese_parts(word)] for word in self.words.words])

    @property
    def chinese_share(self) -> float:
        is_chinese = np.array([bool(CHINESE.search(word)) for word in self.words.words], bool)
        return float(self.words.word_counts()[is_chinese].sum() / max(len(self.words.ids), 1))

    def _respell(self, spellings: list[list[str]]) -> TokenIds:
        spelt, _ = TokenIds.from_tokens(spellings).take(self.words.ids)
        return TokenIds(spelt.ids, spelt.offsets[self.words.offsets], spelt.words)
