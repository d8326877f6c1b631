"""What is kept of any number of answered rows: each group's totals, and a random sample."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktext.compose.scores import Answers
from sktext.datasets.reading import Document
from sktext.evaluation.quantification import Answered
from sktext.evaluation.reference import OPENING, Calibration

_MOST_GROUPS, _MOST_TEXTS = 5_000, 1_000


class Group(NamedTuple):
    """`texts` are those of the first rows of the sample. `predicted` counts the model's answers."""

    answers: Answered
    predicted: np.ndarray
    texts: list[str]


class Tally:
    """Keeps `n_sampled` rows a group. It is the same however the rows are split up and added."""

    def __init__(self, calibration: Calibration | None, n_sampled: int = _MOST_TEXTS) -> None:
        self._calibration, self._n_sampled, self.n_empty = calibration, n_sampled, 0
        # For each group: its rows, each class's predictions, and each class's summed probability.
        self._totals: dict[str, np.ndarray] = {}
        # For each group, some tables of a key, a text and the probabilities.
        self._samples: dict[str, list[tuple[np.ndarray, ...]]] = {}

    def add(
        self,
        documents: Sequence[Document],
        answers: Answers,
        is_empty: np.ndarray,
        groups: Sequence[str] | None = None,
    ) -> None:
        self.n_empty += int(is_empty.sum())
        chosen, probabilities, multilabel = answers
        if probabilities is None:
            probabilities = chosen.astype(float)
        elif self._calibration is not None:
            probabilities = self._calibration.apply(probabilities, multilabel)
        keys, texts = sampling_keys(documents), np.array(list(map(opening, documents)), object)
        codes, names = pd.factorize(np.array(groups or [""] * len(documents), object))
        codes[is_empty] = -1
        for code, rows in pd.Series(codes).groupby(codes).indices.items():
            if code >= 0:
                totals = np.r_[len(rows), chosen[rows].sum(axis=0), probabilities[rows].sum(axis=0)]
                sample = keys[rows], texts[rows], probabilities[rows].astype(np.float32)
                self._include(names[code], totals, sample)

    def to_json(self) -> dict[str, Any]:
        groups = {
            name: [part.tolist() for part in (totals, *self._sample(name))]
            for name, totals in self._totals.items()
        }
        return {"empty": self.n_empty, "groups": groups}

    def add_json(self, saved: dict[str, Any]) -> None:
        self.n_empty += saved["empty"]
        for name, (totals, *sample) in saved["groups"].items():
            parts = map(np.array, sample, (np.uint64, object, np.float32))
            self._include(name, np.array(totals), tuple(parts))

    def groups(self, multilabel: bool) -> Iterator[tuple[str, Group]]:
        for name, (n_rows, *totals) in self._totals.items():
            (predicted, sums), (_, texts, sample) = np.reshape(totals, (2, -1)), self._sample(name)
            answers = Answered(sample.astype(float), sums / n_rows, int(n_rows), multilabel)
            yield name, Group(answers, predicted.astype(int), texts[:_MOST_TEXTS].tolist())

    def _include(self, name: str, totals: np.ndarray, sample: tuple[np.ndarray, ...]) -> None:
        self._totals[name] = self._totals.get(name, 0) + totals
        if len(self._totals) > _MOST_GROUPS:
            raise ValueError(
                f"`by=` makes over {_MOST_GROUPS:,} groups. Choose a column with fewer values, or "
                "for dates a period, as in `by='date:month'`."
            )
        (parts := self._samples.setdefault(name, [])).append(sample)
        if sum(len(keys) for keys, *_ in parts) > 2 * self._n_sampled:
            self._sample(name)

    def _sample(self, name: str) -> tuple[np.ndarray, ...]:
        """Let go of all but the rows with the lowest keys."""
        keys, texts, probabilities = map(np.concatenate, zip(*self._samples[name], strict=True))
        kept = np.argsort(keys, kind="stable")[: self._n_sampled]
        (texts := texts[kept])[_MOST_TEXTS:] = ""
        self._samples[name] = [(keys[kept], texts, probabilities[kept])]
        return self._samples[name][0]


def sampling_keys(documents: Sequence[Document]) -> np.ndarray:
    """Random numbers that depend only on where the rows stand."""
    places = np.array([document.place.encode(errors="replace") for document in documents], object)
    return pd.util.hash_array(places, categorize=False)


def opening(document: Document) -> str:
    return (f"{document.title}\n{document.text}" if document.title else document.text)[:OPENING]
