"""Whether unlabelled texts differ from a reference, in what, and what accuracy to expect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtri

from sktext.evaluation.quantification import Answered, estimate_shares
from sktext.evaluation.reference import Calibration, Reference, Words, word_sets
from sktext.evaluation.triage import confidence_in

# A sign counts if chance would give it less often than its level, and if it is also large enough to
# matter: with enough rows, any two files differ. The levels add up to under 5%.
_DOUBT_LEVEL, _LEAST_DOUBT = 0.015, 0.1  # in standard deviations
_WORDS_LEVEL, _LEAST_REWORDED = 0.005, 0.01
_UNFAMILIAR_LEVEL, _LEAST_UNFAMILIAR = 0.001, 0.1
_LEAST_MOVED = 0.1
# A word is new if it is over this many times as common as it was.
_LEAST_RISE = 2.0
# How much less sure a model is of new texts, for each unit of the training texts' `clumping`.
_DOUBT_FOR_CLUMPING = 2.0
# Beyond these, a file is far from what the model knows.
_FAR_DOUBT, _FAR_SHARE = 0.5, 0.25
FEWEST_ROWS = 50
# Once texts are known to have drifted, a word that passes this is worth showing.
RISEN_LEVEL = 0.01
_LISTED_WORDS, _LISTED_CLASSES = 20, 3


@dataclass(eq=False)
class Signs:
    """What some rows show. `reasons` has a sentence for each way in which they have drifted."""

    reasons: dict[str, str] = field(default_factory=dict)
    is_far: bool = False
    accuracy: float | None = None
    words: pd.DataFrame = field(default_factory=lambda: _no_rows("word"))
    classes: pd.DataFrame = field(default_factory=lambda: _no_rows("label"))
    # The positions of the rows that the model doubts, or that have new words.
    strange: set[int] = field(default_factory=set)


def _no_rows(key: str) -> pd.DataFrame:
    return pd.DataFrame(columns=[key, "before", "now"])


def find_signs(
    texts: Sequence[str],
    answers: Answered | None,
    reference: Reference,
    classes: np.ndarray,
    chosen: np.ndarray | None = None,
) -> Signs:
    """`answers` are those of the texts, if the reference has a calibration. With `chosen`, the
    accuracy is estimated too, unless more than the classes' sizes has changed.
    """
    signs, sets, calibration = Signs(), word_sets(texts), reference.calibration
    if not sets:
        return signs
    if reference.words is not None:
        tolerance = _explained_rise(answers, calibration)
        share = _read_words(signs, sets, reference.words, tolerance)
        # With no calibration, a file of one known class would have new words too.
        signs.is_far |= share > _FAR_SHARE and answers is not None
    if answers is None or calibration is None:
        return signs
    # Copies of one text are one piece of evidence.
    distinct = Answered.of(answers.probabilities[list(sets)], answers.multilabel)
    rates = estimate_shares(distinct, calibration).rates
    clumping = reference.words.clumping if reference.words else 0.0
    _read_doubt(signs, np.array(list(sets)), distinct, rates, calibration, clumping)
    found = estimate_shares(answers, calibration)
    if chosen is not None and not signs.reasons and len(sets) >= FEWEST_ROWS:
        adjusted = found.adjust(answers.probabilities, answers.multilabel)
        expected = confidence_in(chosen, adjusted, answers.multilabel).mean() + calibration.gap
        signs.accuracy = float(np.clip(expected, 0, 1))
    table = {"label": classes.astype(object), "before": calibration.shares, "now": found.shares}
    order = np.argsort(-abs(found.rates - calibration.shares), kind="stable")
    signs.classes = pd.DataFrame(table).iloc[order].reset_index(drop=True)
    if abs(rates - calibration.shares).sum() / (rates + calibration.shares).sum() > _LEAST_MOVED:
        most = signs.classes.head(_LISTED_CLASSES).itertuples(index=False)
        listed = ", ".join(f"{label} {before:.0%} to {now:.0%}" for label, before, now in most)
        signs.reasons["classes"] = f"The classes' shares have moved: {listed}."
    return signs


def share_reworded(texts: Sequence[str], answers: Answered, reference: Reference) -> float:
    """The share of texts with new words, which a change in the classes' sizes does not explain."""
    if reference.words is None or not (sets := word_sets(texts)):
        return 0.0
    tolerance = _explained_rise(answers, reference.calibration)
    return _find_new_words(sets, reference.words, tolerance)[2]


def _explained_rise(answers: Answered | None, calibration: Calibration | None) -> float:
    """How many times as common a word may have become, if only the classes' sizes have changed."""
    if answers is None or calibration is None:
        return _LEAST_RISE
    n_rows, is_seen = len(answers.probabilities), calibration.sizes > 0
    sizes = n_rows * answers.mean
    rises = (sizes - 2 * np.sqrt(sizes)) / (n_rows * calibration.shares.clip(1e-9))
    # A model's mistakes hide a part of any rise.
    return max(_LEAST_RISE, 1.5 * rises[is_seen].max(initial=0))


def compare_words(
    sets: Sequence[set[str]], known: Words, tolerance: float = _LEAST_RISE
) -> pd.DataFrame:
    """For each word that recurs: the share of texts with it `before` and `now`, and a `p_value`
    for its being more than `tolerance` times as common. The surest come first.
    """
    counts = {w: n for w, n in sorted(Counter(chain.from_iterable(sets)).items()) if n > 1}
    now = np.array(list(counts.values()), int)
    before = np.array([known.counts.get(word, 0) for word in counts], int)
    odds = tolerance * len(sets) / known.n_texts
    p_values = bdtrc(now - 1, now + np.maximum(before, known.floor - 1), odds / (1 + odds))
    shares = {"before": before / known.n_texts, "now": now / max(len(sets), 1)}
    table = pd.DataFrame({"word": pd.Series(list(counts), dtype=object), **shares})
    return table.assign(p_value=p_values).sort_values("p_value", kind="stable", ignore_index=True)


def _find_new_words(
    sets: dict[int, set[str]], known: Words, tolerance: float
) -> tuple[pd.DataFrame, list[int], float]:
    """`compare_words`, the rows with a surely new word, and the share of rows that gained one."""
    table = compare_words(list(sets.values()), known, tolerance)
    new = table[table["p_value"] * len(table) < _WORDS_LEVEL]
    words = set(new["word"])
    rows = [row for row, own in sets.items() if own & words]
    fresh = 1 - new["before"].sum() / new["now"].sum() if rows else 0.0
    return table, rows, fresh * len(rows) / len(sets)


def _read_words(signs: Signs, sets: dict[int, set[str]], known: Words, tolerance: float) -> float:
    """Return the share of rows that gained a new word."""
    table, rows, share = _find_new_words(sets, known, tolerance)
    signs.words = table[table["p_value"] < RISEN_LEVEL].drop(columns="p_value").head(_LISTED_WORDS)
    if share > _LEAST_REWORDED:
        some = f"{len(rows) / len(sets):.0%} of the texts"
        signs.reasons["words"] = (
            f"{some} have words that were rare before, such as {table['word'][0]}."
        )
        signs.strange.update(rows)
    is_unfamiliar, usual = known.are_unfamiliar(sets.values()), known.unfamiliar
    excess = is_unfamiliar.mean() - usual
    error = np.sqrt(max(usual, 0.05) * (1 / len(sets) + 1 / known.n_texts))
    if excess > max(_LEAST_UNFAMILIAR, ndtri(1 - _UNFAMILIAR_LEVEL) * error):
        signs.reasons["unfamiliar"] = (
            f"{is_unfamiliar.mean():.0%} of the texts have many unknown words, against "
            f"{usual:.0%} before."
        )
        signs.strange.update(np.array(list(sets))[is_unfamiliar].tolist())
        signs.is_far |= excess > _FAR_SHARE
    return share


def _read_doubt(
    signs: Signs,
    rows: np.ndarray,
    answers: Answered,
    rates: np.ndarray,
    calibration: Calibration,
    clumping: float,
) -> None:
    """Some classes are harder than others, so the doubt to expect follows their rates."""
    doubt = calibration.doubt(answers.probabilities, answers.multilabel)
    usual = calibration.doubts @ rates / rates.sum()
    if answers.multilabel:
        before = calibration.doubts @ calibration.shares / calibration.shares.sum()
        usual += calibration.mean_doubt - before
    spread = max(calibration.spread, 0.1)
    excess = (doubt.mean() - usual) / spread - _DOUBT_FOR_CLUMPING * clumping
    # Harder classes vary more, and a few labelled rows tell their doubt less well.
    variance = max(usual / max(calibration.mean_doubt, 0.01), 1) / len(rows)
    variance += (rates**2 / (calibration.sizes + 1)).sum() / rates.sum() ** 2
    signs.strange.update(rows[doubt > 0.5].tolist())
    if excess > max(_LEAST_DOUBT, ndtri(1 - _DOUBT_LEVEL) * np.sqrt(variance)):
        signs.reasons["doubt"] = (
            f"The model is in doubt {doubt.mean() / max(usual, 0.01):.1f} times as often as before."
        )
        signs.is_far |= excess > _FAR_DOUBT


@dataclass(frozen=True, eq=False)
class Drift:
    """What `check_drift` returns."""

    n_rows: int
    reasons: dict[str, str]
    estimated_accuracy: float | None
    reference_accuracy: float | None
    accuracy_note: str
    words: pd.DataFrame
    classes: pd.DataFrame
    groups: pd.DataFrame
    to_label: pd.DataFrame = field(repr=False)

    @property
    def drifted(self) -> bool:
        return bool(self.reasons)

    def to_dict(self) -> dict[str, Any]:
        """All but `to_label`, as plain data."""
        own = {name: value for name, value in vars(self).items() if name != "to_label"}
        tables = {n: t.to_dict("records") for n, t in own.items() if isinstance(t, pd.DataFrame)}
        return {"drifted": self.drifted} | own | tables
