"""New texts for a teacher to label, made from a few."""

import re

import numpy as np

# A word, or in a script without spaces a character or two, with the white space after it.
_PIECE = re.compile(r"(?:[\u2e80-\ua4cf]{1,2}|[^\s\u2e80-\ua4cf]+)\s*")
_DROPPED, _INSERTED = 0.2, 0.1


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
