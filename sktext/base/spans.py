"""A weighted stretch of a user's text."""

from typing import NamedTuple


class WeightedSpan(NamedTuple):
    """``text[start:end]`` of a document, and its weight. A sentence may list its `tokens`."""

    text: str
    start: int
    end: int
    weight: float
    tokens: tuple["WeightedSpan", ...] = ()
