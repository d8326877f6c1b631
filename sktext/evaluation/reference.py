"""What new texts are held against: the words of known ones, and how far the model is to be trusted.

A model's record carries both, as sums over many rows. Reading them needs no scikit-learn.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import entr, expit, softmax

from sktext.base.duplicates import document_digests
from sktext.base.inputs import TEXT_COLUMNS, check_texts
from sktext.base.normalize import normalize
from sktext.base.record import read_record
from sktext.compose.scores import to_logits
from sktext.evaluation.triage import confidence_in
from sktext.features.vocabulary import blank_private
from sktext.preprocessing.segmenter import CHINESE, get_segmenter

if TYPE_CHECKING:
    from sktext.evaluation.scores import Outcomes

# Only so much of a text is read for its words.
OPENING = 400
_MOST_TEXTS, _MOST_WORDS, _FEWEST_TEXTS_A_WORD = 20_000, 8_000, 3
_WORD, _DIGIT = re.compile(r"\w+|\S"), re.compile(r"\d")
_NEIGHBOURS, _UNFAMILIAR = 20, 0.1
# Doubt rises from 0 to 1 between these quantiles of the known rows' entropy.
_DOUBT = (0.8, 0.98)
FEWEST_LABELS = 20
# The rows whose evidence a class's own mean doubt must outweigh.
_SMOOTHING_ROWS = 10


def word_sets(texts: Sequence[str]) -> dict[int, set[str]]:
    """The words and marks of each text but copies and empty ones, by its position.

    Addresses are left out, and so is anything with a digit.
    """
    cut, openings = get_segmenter("rjieba", ()).cut, [text[:OPENING] for text in texts]
    digests, firsts = np.unique(document_digests(openings), return_index=True)
    found = {}
    for row in sorted(firsts[digests != 0].tolist()):
        text = blank_private(normalize(openings[row], lowercase=True))
        words = cut(text) if CHINESE.search(text) else _WORD.findall(text)
        found[row] = {word for word in words if not _DIGIT.search(word)}
    return found


@dataclass(frozen=True, eq=False)
class Words:
    """How many of `n_texts` hold each word. One that is not listed is in fewer than `floor`.

    A text is unfamiliar if over `usual` of its words are not listed, as `unfamiliar` of these were.
    Neighbouring rows often have one author or day, and so vouch for each other as they will not for
    a new text. `clumping` is how much stranger a text is without them, in standard deviations.
    """

    counts: dict[str, int]
    n_texts: int
    floor: int
    usual: float = 1.0
    unfamiliar: float = 0.0
    clumping: float = 0.0

    @classmethod
    def of(cls, texts: Sequence[str], labels: Any = None) -> Self | None:
        rng = np.random.default_rng(0)
        chosen = np.sort(rng.permutation(len(texts))[:_MOST_TEXTS])
        if not (by_row := word_sets([texts[row] for row in chosen])):
            return None
        sets = list(by_row.values())
        counts = Counter(chain.from_iterable(sets))
        too_rare = sorted(counts.values(), reverse=True)[_MOST_WORDS:][:1]
        floor = max([_FEWEST_TEXTS_A_WORD, *(count + 1 for count in too_rare)])

        def strangeness(order: np.ndarray, n_neighbours: int) -> np.ndarray:
            """Each text is judged as a new one would be: by those outside its own run."""
            found: list[float] = []
            for start in range(0, len(order), n_neighbours):
                run = [sets[row] for row in order[start : start + n_neighbours]]
                own = Counter(chain.from_iterable(run))
                found += _strangeness(run, {w for w, n in own.items() if counts[w] - n >= floor})
            return np.array(found)

        names = np.zeros(len(texts)) if labels is None else np.array(list(map(str, labels)))
        in_order, shuffled = (
            strangeness(np.lexsort([places, names[chosen[list(by_row)]]]), _NEIGHBOURS)
            for places in (np.arange(len(sets)), rng.permutation(len(sets)))
        )
        alone = strangeness(np.arange(len(sets)), 1)
        usual = float(np.quantile(alone, 1 - _UNFAMILIAR))
        clumping = max(float((in_order - shuffled).mean() / max(alone.std(), 0.01)), 0)
        listed = {word: n for word, n in sorted(counts.items()) if n >= floor}
        return cls(listed, len(sets), floor, usual, float((alone > usual).mean()), clumping)

    def are_unfamiliar(self, sets: Iterable[set[str]]) -> np.ndarray:
        return np.array(_strangeness(sets, self.counts)) > self.usual

    def to_json(self) -> dict[str, Any]:
        by_count: dict[str, list[str]] = {}
        for word, count in sorted(self.counts.items(), key=lambda pair: -pair[1]):
            by_count.setdefault(str(count), []).append(word)
        return vars(self) | {"counts": {n: " ".join(words) for n, words in by_count.items()}}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        counts = {word: int(n) for n, words in saved["counts"].items() for word in words.split()}
        return replace(cls(**saved), counts=counts)


def record_words(corpus: Any) -> dict[str, Any] | None:
    """The record's `words`, for a table of texts and any labels."""
    texts = check_texts(corpus[[name for name in TEXT_COLUMNS if name in corpus]])
    return words.to_json() if (words := Words.of(texts, corpus.get("label"))) else None


def _strangeness(sets: Iterable[set[str]], known: Container[str]) -> list[float]:
    """The share of each text's words that are not known, as if it had one more that is."""
    return [sum(word not in known for word in words) / (len(words) + 1) for words in sets]


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `n_rows` labelled rows that a model never saw show of its probabilities.

    Arrays have a value for each class. `sizes` are its rows, and `shares` its mean probability once
    calibrated. `doubts` are its rows' mean `doubt`, which over all rows has a `mean_doubt` and a
    `spread`. The `accuracy` was higher than the mean confidence by `gap`.
    """

    n_rows: int
    sizes: np.ndarray
    scale: float
    offsets: np.ndarray
    shares: np.ndarray
    entropies: np.ndarray
    doubts: np.ndarray
    mean_doubt: float = 0.0
    spread: float = 0.0
    accuracy: float = 0.0
    gap: float = 0.0

    @classmethod
    def of(cls, outcomes: "Outcomes", classes: np.ndarray, worth: int | None = None) -> Self | None:
        """None if the rows are too few. Those of other classes than the model's are left out.

        Rows that only a likeness of the model answered count as `worth` at most.
        """
        from sktext.compose.calibration import fit_scale_and_offsets

        known, multilabel = outcomes.among(classes), outcomes.multilabel
        truth, n_rows = known.truth, len(known.truth)
        if known.probabilities is None or n_rows < FEWEST_LABELS:
            return None
        codes, sizes = truth if multilabel else truth.argmax(axis=1), truth.sum(axis=0)
        if not multilabel and np.count_nonzero(sizes) < 2:
            return None
        logits = to_logits(known.probabilities, multilabel)
        scale, offsets = fit_scale_and_offsets(logits, codes, np.ones(n_rows), 1.0)
        if not multilabel:
            rare = 0.5 / n_rows / np.maximum(known.probabilities.mean(axis=0), 1e-9)
            offsets = np.where(sizes > 0, offsets, np.log(rare))
        worth = min(n_rows, worth or n_rows)
        found = cls(worth, sizes * worth / n_rows, scale, offsets, sizes, np.zeros(2), sizes)
        probabilities = found.apply(known.probabilities, multilabel)
        found = replace(found, entropies=np.quantile(_entropy(probabilities, multilabel), _DOUBT))
        doubt, accuracy = found.doubt(probabilities, multilabel), float(known.right.mean())
        return replace(
            found,
            shares=probabilities.mean(axis=0),
            doubts=(doubt @ truth + _SMOOTHING_ROWS * doubt.mean()) / (sizes + _SMOOTHING_ROWS),
            mean_doubt=float(doubt.mean()),
            spread=float(doubt.std()),
            accuracy=accuracy,
            gap=accuracy - confidence_in(known.chosen, probabilities, multilabel).mean(),
        )

    def apply(self, probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
        """Bias-corrected temperature scaling (Alexandari et al. 2020)."""
        logits = self.scale * to_logits(probabilities, multilabel) + self.offsets
        if multilabel:
            return expit(logits)
        is_seen = self.sizes > 0
        powers = softmax(np.where(is_seen, logits, -np.inf), axis=1)
        # A class with no row, such as an open set's "other", is taken to be rare, and to look like
        # the rows that the model gives it.
        powers[:, ~is_seen] = (probabilities * np.exp(self.offsets))[:, ~is_seen]
        return powers / powers.sum(axis=1, keepdims=True)

    def doubt(self, calibrated: np.ndarray, multilabel: bool) -> np.ndarray:
        """0 for an answer that is as sure as most were, and 1 for one like the least sure."""
        low, high = self.entropies
        return ((_entropy(calibrated, multilabel) - low) / max(high - low, 0.05)).clip(0, 1)

    def to_json(self) -> dict[str, Any]:
        numbers = {name: np.asarray(value) for name, value in vars(self).items()}
        return {name: value.round(7).tolist() for name, value in numbers.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        arrays: Any = {name: np.array(v, float) for name, v in saved.items() if isinstance(v, list)}
        return replace(cls(**saved), **arrays)


def _entropy(probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    return (entr(probabilities) + multilabel * entr(1 - probabilities)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Reference:
    words: Words | None = None
    calibration: Calibration | None = None

    @classmethod
    def recorded_in(cls, model: Any) -> Self:
        record = read_record(model)
        words, calibration = record.get("words"), record.get("calibration")
        try:
            words = words and Words.from_json(words)
            calibration = calibration and Calibration.from_json(calibration)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("The model's record is damaged. Train or export it again.") from None
        # Another library's estimator keeps its record when it is fitted on other classes.
        is_stale = calibration and len(calibration.shares) != len(model.classes_)
        return cls() if is_stale else cls(words, calibration)
