"""A corpus of tokens as flat integer arrays."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, pairwise, repeat
from typing import NamedTuple, Self

import numpy as np

# Parts a title from its text. No tokenizer can make this token: each would split it.
TITLE_END = "</title>"


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ragged_positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that begin at `starts`, end to end."""
    offsets = offsets_of(lengths)
    positions = (starts - offsets[:-1]).repeat(lengths)
    positions += np.arange(offsets[-1])
    return positions


@dataclass(frozen=True, eq=False)
class TokenIds:
    """Document ``i`` is ``words[ids[offsets[i]:offsets[i + 1]]]``.

    `words` lists the distinct tokens of this corpus, not of a fitted model, so nothing is
    lost, and each step looks every word up once however often it occurs.
    """

    ids: np.ndarray
    offsets: np.ndarray
    words: np.ndarray

    @classmethod
    def from_tokens(cls, documents: Sequence[Sequence[str]] | np.ndarray) -> Self:
        offsets = offsets_of(np.fromiter(map(len, documents), np.int64, len(documents)))
        index: defaultdict[str, int] = defaultdict(count().__next__)
        tokens = chain.from_iterable(documents)
        ids = np.fromiter(map(index.__getitem__, tokens), np.int32, offsets[-1])
        return cls(ids, offsets, np.fromiter(map(str, index), object, len(index)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        """A list of tokens for each document, as a tokenizer gives."""
        return np.fromiter(self.to_tokens(), object, len(self))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def to_tokens(self) -> list[list[str]]:
        return [self.words[ids].tolist() for ids in self.split(self.ids)]

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with one value for each token into documents."""
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]

    def token_rows(self) -> np.ndarray:
        """The document that each token is in."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def take(
        self, rows: np.ndarray, max_length: int | np.ndarray | None = None
    ) -> tuple[Self, np.ndarray]:
        """Return the chosen documents, and where their tokens stand in `ids`."""
        lengths = self.lengths[rows]
        if max_length is not None:
            lengths = np.minimum(lengths, max_length)
        positions = ragged_positions(self.offsets[:-1][rows], lengths)
        return type(self)(self.ids[positions], offsets_of(lengths), self.words), positions

    def look_up(self, vocabulary: Mapping[str, int], missing: int = -1) -> np.ndarray:
        """The index in `vocabulary` of each of `words`."""
        found = map(vocabulary.get, self.words, repeat(missing))
        return np.fromiter(found, np.int32, len(self.words))

    def contents(self) -> Iterator[bytes]:
        """Bytes for each document, equal for copies."""
        return (ids.tobytes() for ids in self.split(self.ids))

    def word_counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=len(self.words))


def index_words(words: Sequence[str], start: int = 0) -> dict[str, int]:
    return dict(zip(words, count(start)))


class WeightedSpan(NamedTuple):
    """``text[start:end]`` of a document, and its weight. A sentence may list its `tokens`."""

    text: str
    start: int
    end: int
    weight: float
    tokens: tuple["WeightedSpan", ...] = ()
