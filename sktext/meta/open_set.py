"""Turning away the texts that belong to no class."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_duplicates
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import count_rows, take_rows
from sktext.base.params import check_counts, check_numbers, draw_seed, is_count, refuse
from sktext.base.state import public
from sktext.compose.fitting import Rows, cross_fit, fit_clone
from sktext.compose.nesting import core_steps, transform_through
from sktext.compose.scores import classes_of, predict_scores
from sktext.compose.splits import answerable
from sktext.features.hashing import NgramHasher
from sktext.features.vocabulary import BUCKETS_A_TERM
from sktext.meta.wrapper import WrapperClassifier, as_rows
from sktext.system.messages import warn

# With this many held-out rows, a recall of 95% is known to half a point, so no more folds are run.
ENOUGH_KNOWN, ENOUGH_UNKNOWN = 2_000, 50
_LONGEST_RUN = 20
_SLICES = 5
# How much a likeness to the unknown examples may count, beside doubt and distance at 1 each.
_LIKENESS_WEIGHTS = (1.0, 0.5, 2.0, 4.0, 8.0)
# The unknown label's log-odds against the best class, for each unit of novelty past the threshold.
SHARPNESS = 2.0

# Plain data on what each class's training rows look like.
Reference = dict[str, Any]
FLOOR = 1e-6


@public
@dataclass(eq=False, repr=False)
class OpenSetClassifier(WrapperClassifier):
    """Answer "none of these" to the strangest texts, and keep a stated share of the known ones.

    A text is strange if the model doubts its answer, and if it is unlike that class's training
    texts: by the model's encoder if it has one, and else by their words. No examples of strange
    texts are needed, but any rows labelled `unknown_label` are used. It takes one label a row.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        None is the recipe ``tfidf-svm``.
    unknown_label : str or int, default="other"
        The answer for a text that is turned away. scikit-learn's metrics need it to be of the
        labels' own type.
    known_recall : float, default=0.95
        The share of new texts of the known classes that are not turned away.
    cv : int, default=5
        The threshold is set on folds, of which only enough are run to hold out 2,000 rows. With
        `X_val` there are none, and it is set on those rows.
    random_state : int or RandomState, optional
        Seeds the folds.

    Attributes
    ----------
    estimator_ : classifier
        Fitted on all rows.
    classes_ : ndarray
        With `unknown_label` among them.
    threshold_ : float
        A text is turned away if its `novelty` is higher.

    See Also
    --------
    triage : Marks doubtful answers, with any model.

    Examples
    --------
    >>> from sktext import OpenSetClassifier, make_recipe
    >>> texts = [f"{n}号{word}" for n in range(20) for word in ("很好吃", "太难吃")]
    >>> model = OpenSetClassifier(make_recipe("nb-svm")).fit(texts, ["good", "bad"] * 20)
    >>> model.predict(["3号很好吃", "央行宣布降息"]).tolist()
    ['good', 'other']
    """

    _abilities = Ability.WRAPS | Ability.OPEN_SET
    _multilabel_remedy = (
        "With several, use the estimator alone: it gives no label to a text that has none of them."
    )

    estimator: Any = None
    unknown_label: Any = "other"
    known_recall: float = 0.95
    _: KW_ONLY
    cv: int = 5
    random_state: Any = None

    def novelty(self, X: Any) -> np.ndarray:
        """Return how strange each text is: 0 for a usual known text, in standard deviations."""
        return self._answer(X)[1]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. `unknown_label` leads just where a text is turned away.

        How many texts belong to no class is unknown, so its probability is not calibrated.
        """
        probabilities, novelty = self._answer(X)
        probabilities[:, self.unknown_index_] = 0
        # Another library's model may leave nothing to the known classes.
        probabilities[~probabilities.any(axis=1)] = 1
        past = np.clip(SHARPNESS * (novelty - self.threshold_), -50, 50)
        odds = np.exp(np.where(past > 0, past + 1e-9, past - 1e-9))
        probabilities[:, self.unknown_index_] = probabilities.max(axis=1) * odds
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _check_params(self) -> None:
        check_numbers(self, "known_recall", positive=True, below=1)
        check_counts(self, "cv", minimum=2)
        label = self.unknown_label
        if not (isinstance(label, str) or is_count(label, minimum=-(2**63))):
            raise refuse(self, "unknown_label", "a string or an integer")

    def _fit(self, estimator: Any, rows: Rows) -> Any:
        if held := rows.validation:
            learnt = self._codec.encode(held.y, count_rows(held.X), allow_unknown=True) >= 0
            if not learnt.any():
                raise ValueError("y_val holds none of y's classes. Add rows of them, or omit it.")
            rows = replace(rows, validation=held.take(np.flatnonzero(learnt)))
        fitted = fit_clone(estimator, rows)
        own_classes = classes_of(fitted).tolist()
        self._add_classes([*own_classes, self.unknown_label])
        self.unknown_index_ = self.classes_.tolist().index(self.unknown_label)

        codes = self._codec.encode(rows.y, count_rows(rows.X))
        weights = np.ones(len(codes)) if rows.weights is None else rows.weights
        self.reference_ = self._learn_reference(*_describe(fitted, rows.X), codes, weights > 0)
        if held is None:
            signals, scored = self._cross_validate(estimator, rows, codes, weights)
            is_known, weights = codes[scored] != self.unknown_index_, weights[scored]
        else:
            signals = self._measure(fitted, held.X)[1]
            # A label that training never saw is unknown, whatever its name.
            codes = self._codec.encode(held.y, len(signals), allow_unknown=True)
            is_known, weights = learnt & (codes != self.unknown_index_), np.ones(len(codes))
        self._calibrate(signals, is_known, weights, has_examples=self.unknown_label in own_classes)
        return fitted

    def _answer(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        probabilities, signals = self._measure(self.estimator_, as_rows(X))
        return probabilities, signals @ self.signal_weights_ + self.novelty_offset_

    def _measure(self, model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if not len(probabilities := predict_scores(model, X, self._codec)):
            return probabilities, np.zeros((0, 3))
        view = _describe(model, X)[1]
        return probabilities, self._signals(self.reference_, view, probabilities)

    def _signals(self, reference: Reference, view: Any, probabilities: np.ndarray) -> np.ndarray:
        """For each row: the model's doubt, the distance, and the likeness to unknown examples."""
        unknown = self.unknown_index_
        known = np.where(np.arange(probabilities.shape[1]) == unknown, -1, probabilities)
        odds = logit(np.clip([known.max(axis=1), probabilities[:, unknown]], FLOOR, 1 - FLOOR))
        distance = _distance(reference, view, known.argmax(axis=1))
        return np.column_stack([-odds[0], distance, odds[1]])

    def _learn_reference(
        self, kind: str, view: Any, codes: np.ndarray, is_used: np.ndarray
    ) -> Reference:
        if kind == "familiarity":
            return {"kind": kind}
        rows = np.flatnonzero((codes != self.unknown_index_) & is_used)
        shape = len(self.classes_), len(codes)
        members = sparse.csr_matrix((np.ones(len(rows)), (codes[rows], rows)), shape)
        if kind == "embed":
            return {"kind": kind, "centres": normalize(members @ view).astype(np.float32)}
        # As in a vocabulary, so few columns that a wrong guess at a word often finds one in use.
        width = min(BUCKETS_A_TERM * len(np.unique(view.indices)) + 1, view.shape[1])
        counts = (members @ _fold(view, width)).tocsr()
        counts.sort_indices()
        arrays = counts.data.astype(np.float32), counts.indices, counts.indptr
        return {"kind": kind, "counts": arrays, "shape": counts.shape}

    def _cross_validate(
        self, estimator: Any, data: Rows, codes: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the signals of some rows, by models that never saw them, and those rows."""
        is_unknown, groups = codes == self.unknown_index_, _group_runs(data.X, codes, self.cv)
        signals, rows = [np.zeros((0, 3))], np.zeros(0, int)
        # A row is a known text only to a model that has learnt its class.
        folds = data.folds(groups, self.cv, draw_seed(self.random_state))
        for held, model in cross_fit(estimator, data, answerable(folds, codes, weights > 0)):
            probabilities = predict_scores(model, take_rows(data.X, held), self._codec)
            kind, view = _describe(model, data.X)
            # Against only the fold's training rows, texts would seem stranger than new ones will.
            slices = pd.factorize(groups[held])[0] % _SLICES
            for part in (slices == number for number in np.unique(slices)):
                is_used = ~np.isin(groups, groups[held[part]]) & (weights > 0)
                reference = self._learn_reference(kind, view, codes, is_used)
                signals.append(self._signals(reference, view[held[part]], probabilities[part]))
                rows = np.append(rows, held[part])
            has_examples = is_unknown[rows].sum() >= min(ENOUGH_UNKNOWN, is_unknown.sum() // 2)
            if (~is_unknown[rows]).sum() >= ENOUGH_KNOWN and has_examples:
                break
        return np.concatenate(signals), rows

    def _calibrate(
        self, signals: np.ndarray, is_known: np.ndarray, weights: np.ndarray, has_examples: bool
    ) -> None:
        """Put the signals on one scale, and set the threshold, both by the known rows."""
        known, weights = signals[is_known], weights[is_known]
        if (n_known := len(known)) + 1 < (needed := round(1 / (1 - self.known_recall))):
            warn(
                f"known_recall={self.known_recall:g} needs {needed - 1} held-out texts of the "
                f"known classes, and there are {n_known}, so it will not be met. Add rows."
            )
        self.signal_weights_, self.novelty_offset_ = np.array([1.0, 1.0, 0.0]), 0.0
        if not n_known:
            self.threshold_ = np.inf
            return
        # A signal that is the same on all known rows, as doubt can be, counts once it moves.
        scales = 1 / np.maximum(known.std(axis=0), [0.1, 0.01, 0.1])
        scales[2] *= has_examples
        options = [scales * [1, 1, weight] for weight in _LIKENESS_WEIGHTS]
        if not is_known.all():
            options.sort(key=lambda option: -roc_auc_score(~is_known, signals @ option))
        self.signal_weights_ = options[0] / max((known @ options[0]).std(), 1)
        self.novelty_offset_ = -float((known @ self.signal_weights_).mean())
        novelty = known @ self.signal_weights_ + self.novelty_offset_
        # A new text is as likely to take any of n + 1 ranks, as in conformal prediction.
        order, level = novelty.argsort(), self.known_recall * (n_known + 1) / n_known
        rank = np.searchsorted(weights[order].cumsum() / weights.sum(), level - 1e-9)
        # The margin keeps a text that ties with it from depending on its last digits.
        self.threshold_ = float(novelty[order[min(rank, n_known - 1)]]) + 1e-4


def _group_runs(X: Any, codes: np.ndarray, n_folds: int) -> np.ndarray:
    """Number the rows, so that copies and a class's neighbouring rows share a number.

    Neighbours often have one author or one day, which a new text will not share. Split at random,
    they would vouch for each other, and the threshold would be too strict.
    """
    copies = group_duplicates(X)
    classes = codes[np.unique(copies, return_index=True)[1]]
    lengths = np.clip(np.bincount(classes) // n_folds, 1, _LONGEST_RUN)[classes]
    runs = pd.Series(classes).groupby(classes).cumcount().to_numpy() // lengths
    return pd.factorize(classes * len(classes) + runs)[0][copies]


def _describe(model: Any, X: Any) -> tuple[str, Any]:
    """The best view of X that this fitted model allows, and its kind."""
    steps = core_steps(model)
    if can(steps[-1], Ability.FAMILIARITY):
        return "familiarity", steps[-1].familiarity(transform_through(steps[:-1], X))
    for n_before, step in enumerate(steps):
        if can(step, Ability.EMBEDS):
            return "embed", step.embed(transform_through(steps[:n_before], X))
    if sparse.issparse(X):
        # Its vocabulary has already dropped the words that would tell.
        return "familiarity", np.ones(X.shape[0])
    if not isinstance(X, EmbeddedDocuments) and _holds_numbers(X):
        return "embed", normalize(X)
    # Hashing keeps the words that training never saw, which a vocabulary would drop.
    hasher = NgramHasher(ngram_range=(1, 1), char_ngram_range=(1, 1)).fit(X)
    # Saved references count every word. They keep too little of one to tell it by.
    hasher.skips_private_ = False
    return "words", hasher.transform(X).sign()


def _distance(reference: Reference, view: Any, classes: np.ndarray) -> np.ndarray:
    """Each text's distance from its predicted class: from 0 to 1, or to 2 for vectors."""
    if reference["kind"] == "familiarity":
        return 1 - view
    if reference["kind"] == "embed":
        return 1 - (view * reference["centres"][classes]).sum(axis=1)
    counts = sparse.csr_matrix(reference["counts"], reference["shape"])
    return _rarity(counts, _fold(view, counts.shape[1]), classes)


def _fold(words: Any, width: int) -> sparse.csr_matrix:
    parts = words.data, words.indices % width, words.indptr
    return sparse.csr_matrix(parts, (words.shape[0], width))


def _rarity(counts: Any, words: Any, classes: np.ndarray) -> np.ndarray:
    """How seldom a text's words occurred: in any class, and in its own.

    The first tells another subject, and the second a new class of the same subject. There, words
    that every class uses count for less.
    """
    rows = np.repeat(np.arange(len(classes)), words.getnnz(axis=1))
    if not len(rows):
        return np.ones(len(classes))
    terms, which = np.unique(words.indices, return_inverse=True)
    counts = counts[:, terms].astype(float)
    anywhere = np.asarray(counts.sum(axis=0))[0][which]
    in_class = np.asarray(counts[classes[rows], which])[0]

    def mean_rarity(seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
        usual = np.bincount(rows, weights * seen / (1 + seen), len(classes))
        return 1 - usual / np.maximum(np.bincount(rows, weights, len(classes)), FLOOR)

    specificity = 1 / np.log(np.e + anywhere)
    return (mean_rarity(anywhere, np.ones(len(rows))) + mean_rarity(in_class, specificity)) / 2


def _holds_numbers(X: Any) -> bool:
    if hasattr(X, "columns"):
        return all(dtype.kind in "biuf" for dtype in X.dtypes)
    first = np.asarray(next(iter(X), ""))
    return first.size > 0 and first.dtype.kind in "biuf"
