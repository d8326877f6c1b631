"""Whether unlabelled texts differ from a reference, in what, and what accuracy to expect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, chdtrc, ndtr, ndtri

from sktext.evaluation.quantification import Answered, estimate_shares
from sktext.evaluation.reference import Calibration, Reference, Words, word_sets
from sktext.evaluation.triage import confidence_in

# A sign counts alone if chance would give it less often than its level, and if it is also large
# enough to matter: with enough rows, any two files differ.
_DOUBT_LEVEL, _LEAST_DOUBT = 0.002, 0.1  # in standard deviations
_WORDS_LEVEL, _LEAST_REWORDED = 0.005, 0.01
_UNFAMILIAR_LEVEL, _LEAST_UNFAMILIAR = 0.001, 0.1
_LEAST_MOVED = 0.1
# A new class often gives only a hint of each, so the hints are also weighed together, as if they
# came from this many rows at most. Their p-values err on the high side, which keeps all false
# alarms under the level.
_JOINT_LEVEL, _JOINT_ROWS, _HINT_LEVEL = 0.05, 500, 0.125
# A word is new if it is over this many times as common as it was.
_LEAST_RISE = 2.0
# What new authors alone add to the doubt and to a word's rise, for each unit of `Words.clumping`.
_DOUBT_FOR_CLUMPING, _RISE_FOR_CLUMPING = 2.0, 20.0
# Beyond these, a file is far from what the model knows.
_FAR_DOUBT, _FAR_SHARE = 0.5, 0.25
# In fewer rows only words are tested, since the other tests take their means to be normal.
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
    # For each reason that there might be, a p-value and the sentence.
    hints: dict[str, tuple[float, str]] = field(default_factory=dict)

    @property
    def is_strange(self) -> bool:
        """Whether more has changed than the classes' sizes."""
        return bool(self.reasons.keys() - {"classes"})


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
    signs, sets, known = Signs(), word_sets(texts), reference.words
    calibration = reference.calibration
    if not sets:
        return signs
    rise, clumping = 1.0, known.clumping if known else 0.0
    if answers is not None and calibration is not None and len(sets) >= FEWEST_ROWS:
        # Copies of one text are one piece of evidence.
        distinct = Answered.of(answers.probabilities[list(sets)], answers.multilabel)
        rates, found = (estimate_shares(rows, calibration) for rows in (distinct, answers))
        _read_doubt(signs, np.array(list(sets)), distinct, rates.rates, calibration, clumping)
        _read_classes(signs, distinct, rates.rates, calibration, classes, found.shares)
        rise = (rates.rates / calibration.shares.clip(1e-9))[calibration.sizes > 0].max(initial=1)
    if known is not None:
        share = _read_words(signs, sets, known, _explained_rise(answers, calibration))
        # With no calibration, a file of one known class would have new words too.
        signs.is_far |= share > _FAR_SHARE and answers is not None and calibration is not None
        _read_hint_of_words(signs, sets, known, rise * (1 + _RISE_FOR_CLUMPING * clumping))
    p_values = np.clip([p_value for p_value, _ in signs.hints.values()], 1e-300, 1)
    # Fisher's method.
    if len(p_values) > 1 and chdtrc(2 * len(p_values), -2 * np.log(p_values).sum()) < _JOINT_LEVEL:
        # A large move of the classes is no reason to trust a weak hint of anything else.
        level = _HINT_LEVEL if "classes" not in signs.reasons else _WORDS_LEVEL
        signs.reasons |= {name: text for name, (p, text) in signs.hints.items() if p < level}
    is_known = chosen is not None and len(sets) >= FEWEST_ROWS and not signs.is_strange
    if is_known and answers is not None and calibration is not None:
        adjusted = found.adjust(answers.probabilities, answers.multilabel)
        confidence = confidence_in(np.asarray(chosen), adjusted, answers.multilabel)
        signs.accuracy = float(np.clip(confidence.mean() + calibration.gap, 0, 1))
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
    sets: Sequence[set[str]],
    known: Words,
    tolerance: float = _LEAST_RISE,
    most_rows: float = np.inf,
) -> pd.DataFrame:
    """For each word that recurs: the share of texts with it `before` and `now`, and a `p_value`
    for its being more than `tolerance` times as common. The surest come first.
    """
    counts = {w: n for w, n in sorted(Counter(chain.from_iterable(sets)).items()) if n > 1}
    now = np.array(list(counts.values()), int)
    before = np.array([known.counts.get(word, 0) for word in counts], int)
    # A binomial test of where a word's texts lie. One that is not listed may have been in a few.
    weight = min(most_rows / max(len(sets), 1), 1)
    odds = tolerance * weight * len(sets) / known.n_texts
    p_values = betainc(weight * now, np.maximum(before, known.floor - 1) + 1, odds / (1 + odds))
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
    if share > _LEAST_REWORDED:
        signs.reasons["words"] = _name_words(table)
        signs.strange.update(rows)
    is_unfamiliar, usual = known.are_unfamiliar(sets.values()), known.unfamiliar
    excess = is_unfamiliar.mean() - usual
    error = np.sqrt(max(usual, 0.05) * (1 / len(sets) + 1 / known.n_texts))
    least = max(_LEAST_UNFAMILIAR, ndtri(1 - _UNFAMILIAR_LEVEL) * error)
    if excess > least and len(sets) >= FEWEST_ROWS:
        signs.reasons["unfamiliar"] = (
            f"{is_unfamiliar.mean():.0%} of the texts have many unknown words, against "
            f"{usual:.0%} before."
        )
        signs.strange.update(np.array(list(sets))[is_unfamiliar].tolist())
        signs.is_far |= excess > _FAR_SHARE
    return share


def _read_hint_of_words(signs: Signs, sets: dict[int, set[str]], known: Words, rise: float) -> None:
    table = compare_words(list(sets.values()), known, rise, _JOINT_ROWS)
    signs.hints["words"] = (
        table["p_value"].min() * len(table) if len(table) else 1,
        _name_words(table),
    )
    table = compare_words(list(sets.values()), known, max(rise, _LEAST_RISE))
    signs.words = table[table["p_value"] < RISEN_LEVEL].drop(columns="p_value").head(_LISTED_WORDS)
    risen = set(signs.words["word"])
    signs.strange.update(row for row, own in sets.items() if own & risen)


def _name_words(table: pd.DataFrame) -> str:
    top = table[table["p_value"] < RISEN_LEVEL].head(_LISTED_CLASSES).itertuples()
    listed = ", ".join(f"{row.word} {row.before:.1%} to {row.now:.1%}" for row in top)
    return f"Some words are in many more texts than before: {listed}."


def _read_classes(
    signs: Signs,
    answers: Answered,
    rates: np.ndarray,
    calibration: Calibration,
    classes: np.ndarray,
    shares: np.ndarray,
) -> None:
    usual = calibration.shares
    table = pd.DataFrame(
        {"label": pd.Series(classes, dtype=object), "before": usual, "now": shares}
    )
    signs.classes = table.iloc[np.argsort(-abs(shares - usual), kind="stable")].reset_index(
        drop=True
    )
    most = signs.classes.head(_LISTED_CLASSES).itertuples(index=False)
    listed = ", ".join(f"{label} {before:.0%} to {now:.0%}" for label, before, now in most)
    variance = np.maximum(answers.probabilities.var(axis=0), usual * (1 - usual) / 2 + 1e-9)
    variance *= 1 / min(answers.n_rows, _JOINT_ROWS) + 1 / calibration.n_rows
    p_value = len(usual) * ndtr(-((answers.mean - usual) / np.sqrt(variance)).max())
    signs.hints["classes"] = p_value, f"The classes' shares have moved: {listed}."
    if abs(rates - usual).sum() / (rates + usual).sum() > _LEAST_MOVED:
        signs.reasons["classes"] = signs.hints["classes"][1]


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
    own = max(usual / max(calibration.mean_doubt, 0.01), 1)
    known = (rates**2 / (calibration.sizes + 1)).sum() / rates.sum() ** 2
    alone, joint = (
        ndtr(-excess / np.sqrt(own / n_rows + known))
        for n_rows in (len(rows), min(len(rows), _JOINT_ROWS))
    )
    times = doubt.mean() / max(usual, 0.01)
    signs.hints["doubt"] = joint, f"The model is in doubt {times:.1f} times as often as before."
    signs.strange.update(rows[doubt > 0.5].tolist())
    if excess > _LEAST_DOUBT and alone < _DOUBT_LEVEL:
        signs.reasons["doubt"] = signs.hints["doubt"][1]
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
