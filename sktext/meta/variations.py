"""New texts for a teacher to label, made from a few."""

import re
from collections import Counter

import numpy as np

from sktext.base.normalize import normalize
from sktext.features.vocabulary import blank_private, distinct_texts

# A word, or in a script without spaces a character or two, with the white space after it.
_PIECE = re.compile(r"(?:[\u2e80-\ua4cf]{1,2}|[^\s\u2e80-\ua4cf]+)\s*")
_WORD = re.compile(r"[\u2e80-\ua4cf]|[^\W\u2e80-\ua4cf]+")
_DROPPED, _INSERTED = 0.2, 0.1


def keep_shared(texts: list[str]) -> list[str]:
    """The texts without what is private, and without the words or ideographs of a single one."""
    counts = Counter(word for text in distinct_texts(texts) for word in set(_WORD.findall(text)))
    plain = (blank_private(normalize(text, lowercase=False)) for text in texts)
    return [_WORD.sub(lambda word: word[0] * (counts[word[0].lower()] > 1), text) for text in plain]


def vary_texts(
    texts: list[str], classes: np.ndarray, n_variations: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    """Return the row that each variation comes from, and the variations.

    Each may end as another text of its class does, loses some words, and gains some from any text.
    """
    pieces = [_PIECE.findall(text if text[-1:] > "\u2e80" else f"{text} ") for text in texts]
    members = {label: np.flatnonzero(classes == label) for label in np.unique(classes)}
    rows, variations = np.resize(rng.permutation(len(texts)), n_variations), []
    for row in rows:
        words = pieces[row]
        if rng.random() < 0.5:
            other, cut = pieces[rng.choice(members[classes[row]])], rng.uniform(0.2, 0.8)
            words = words[: round(cut * len(words))] + other[round(cut * len(other)) :]
        varied = []
        for word, chance in zip(words, rng.random(len(words)), strict=True):
            if chance >= _DROPPED:
                varied.append(word)
            if chance > 1 - _INSERTED and (donor := pieces[rng.integers(len(pieces))]):
                varied.append(donor[rng.integers(len(donor))])
        variations.append("".join(varied or words).strip())
    return rows, variations
