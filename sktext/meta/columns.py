"""A text model, with a table's other columns beside it."""

import reprlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sktext.base.duplicates import group_by_part
from sktext.base.inputs import as_pandas, check_texts
from sktext.base.params import check_counts, draw_seed, refuse
from sktext.base.state import public
from sktext.classifiers.contest import Rows, log_scores, member_probabilities
from sktext.compose.calibration import to_probabilities
from sktext.compose.fit_params import readable_columns, take_rows
from sktext.compose.nesting import TEXT_COLUMNS, last_step
from sktext.meta.column_features import KINDS, Encoding, as_strings, encode, learn_encoding
from sktext.meta.out_of_fold import fit_rows, usable_folds
from sktext.meta.stacking import fit_stack
from sktext.meta.wrapper import WrapperClassifier, as_rows, fill_missing_texts
from sktext.recipes import make_recipe
from sktext.system.messages import warn

# More held-out rows than this would cost further fits, and teach the columns little more.
ENOUGH_ROWS = 20_000


@public
class TextAndColumnsClassifier(WrapperClassifier):
    """Add numbers, categories, dates and further texts to any text model.

    X is a DataFrame with `text`, optionally `title`, and the columns. Each column adds to the text
    model's log-odds. How much is learnt beside that model's out-of-fold answers, so it is not
    trusted for knowing its own training rows, and a column of noise gets next to no weight.
    Missing values and new categories need no care.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        The text model. None is the recipe ``tfidf-svm``.
    columns : list of names, or dict from name to kind, optional
        None is every other column. A kind is "number", "category", "date", "text" or "auto",
        which tells from the cells, also where they are strings such as "3.5" or "2024-05-01".
        Name "category" for numbers that are codes.
    cv : int, default=5
        The text model is fitted on this many folds, or enough to hold out 20,000 rows, and then
        on all rows.
    random_state : int or RandomState, optional
        Seeds the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_ : classifier
        The text model, fitted on all rows.
    columns_ : dict from name to kind

    See Also
    --------
    explain : Shows each column's part in an answer.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import TextAndColumnsClassifier, make_recipe
    >>> table = pd.DataFrame({"text": [f"order {n}" for n in range(40)], "stars": [1, 5] * 20})
    >>> model = TextAndColumnsClassifier(make_recipe("nb-svm"), columns=["stars"])
    >>> model = model.fit(table, ["bad", "good"] * 20)
    >>> model.predict(pd.DataFrame({"text": ["my order"] * 2, "stars": [5, 1]})).tolist()
    ['good', 'bad']
    """

    def __init__(
        self, estimator: Any = None, columns: Any = None, *, cv: int = 5, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.columns = columns
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit a clone of `estimator`, which gets every argument, and weigh the columns."""
        check_counts(self, "cv", minimum=2)
        estimator = self._make_estimator()
        X, y, weights = self._start_fit(X, y, sample_weight, X_val, y_val)
        kinds = choose_columns(self, X, y)
        self.encodings_ = [learn_encoding(name, X[name], kind) for name, kind in kinds.items()]
        others = {"X_val": fill_missing_texts(X_val), "unlabelled": fill_missing_texts(unlabelled)}
        params = {name: readable_columns(estimator, rows) for name, rows in others.items()}
        params |= fit_params | {"y_val": y_val}
        texts = Rows(readable_columns(estimator, X), y, weights)
        fitted = fit_rows(estimator, texts, self._codec, params)

        # The columns choose among y's classes. They have no say in turning a text away.
        weighed = self.classes_.tolist()
        if not self._codec.multilabel:
            self._add_classes(np.asarray(fitted.classes_).tolist())
            unknown = getattr(last_step(fitted), "unknown_label", None)
            weighed = [label for label in weighed if label != unknown]
        self.is_weighed_ = np.array([label in weighed for label in self.classes_.tolist()])

        further = {
            name: Rows(_further_texts(X[name]), y, weights)
            for name, kind in self.columns_.items()
            if kind == "text"
        }
        reader = make_recipe("tfidf-svm")
        self.text_estimators_ = {
            name: fit_rows(reader, data, self._codec, {}) for name, data in further.items()
        }
        sources = [(estimator, texts, params), *((reader, data, {}) for data in further.values())]
        self._stack(X, sources, getattr(last_step(fitted), "class_weight_", None))
        self.estimator_ = fitted
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        return self._combine(*self._parts(X))

    def column_weights(self, X: Any) -> np.ndarray:
        """Return how far each column moves each class's log-odds, against a usual value of it.

        The shape is (n_rows, n_columns, n_classes), with the columns in the order of `columns_`.
        """
        probabilities, parts = self._parts(X)

        def log_odds(kept: list[np.ndarray]) -> np.ndarray:
            shares = np.clip(self._combine(probabilities, kept), 1e-15, 1 - 1e-15)
            return np.log(shares) - np.log1p(-shares)

        whole, weights = log_odds(parts), np.zeros((len(parts), *probabilities.shape))
        for n in range(len(parts)):
            weights[n] = whole - log_odds(parts[:n] + parts[n + 1 :])
        return weights.swapaxes(0, 1)

    @property
    def columns_(self) -> dict[Any, str]:
        return {encoding["name"]: encoding["kind"] for encoding in self.encodings_}

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 3:
            for encoding in state.get("encodings_", []):
                encoding["decimal"] = None

    def _stack(self, X: Any, sources: list[tuple[Any, Rows, Any]], class_weight: Any) -> None:
        """Learn the columns' weights. The first source is the text, and the rest further texts."""
        n_classes = self.is_weighed_.sum()
        self.scales_, self.intercept_ = np.eye(len(sources))[0], np.zeros(n_classes)
        if not self.encodings_:
            return
        _, y, weights = sources[0][1]
        codes = self._codec.encode(y, len(X))
        rows, scores = self._cross_validate(sources, codes)
        plain = [encoding for encoding in self.encodings_ if encoding["kind"] != "text"]
        groups = [encode(encoding, X[encoding["name"]])[rows] for encoding in plain]
        coefs = [np.zeros((group.shape[1], n_classes)) for group in groups]
        if len(rows):
            codes, weights = codes[rows], np.ones(len(rows)) if weights is None else weights[rows]
            if codes.ndim == 1:
                # Without the class weights, the intercepts would undo them.
                if class_weight is not None and len(class_weight) == len(self.classes_):
                    weights = weights * class_weight[codes]
                codes = self.is_weighed_.cumsum()[codes] - 1
            ones = sparse.csr_matrix(np.ones((len(rows), 1)))
            self.scales_, (*coefs, intercept) = fit_stack(scores, [*groups, ones], codes, weights)
            self.intercept_ = intercept[0]
        else:
            warn(
                "There are too few distinct texts to hold any out, so the columns get no weight. "
                "Add rows."
            )
        further, fitted = iter(zip(self.scales_[1:], scores[1:], strict=True)), iter(groups)
        for encoding in self.encodings_:
            if encoding["kind"] == "text":
                encoding["scale"], held = next(further)
                part = encoding["scale"] * held
            else:
                encoding["coef"] = coefs.pop(0)
                part = next(fitted) @ encoding["coef"]
            # A column's part is counted from its mean, so that a usual value explains nothing.
            encoding["usual"] = part.sum(axis=0) / max(len(rows), 1)
            self.intercept_ = self.intercept_ + encoding["usual"]

    def _cross_validate(
        self, sources: list[tuple[Any, Rows, Any]], codes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows, and each source's scores of them by a model that never saw them."""
        (texts, _, weights), seed = sources[0][1], draw_seed(self.random_state)
        is_fit = np.ones(len(codes), bool) if weights is None else weights > 0
        is_fit &= codes.ndim == 2 or self.is_weighed_[codes]
        rows, scores = np.zeros(0, int), [np.zeros((len(sources), 0, self.is_weighed_.sum()))]
        # Copies stay together, but for empty texts and stock phrases, which new rows will repeat.
        groups = group_by_part(check_texts(texts))
        for fold in usable_folds(codes, groups, weights, self.cv, seed):
            held = fold.held[is_fit[fold.held]]
            if codes.ndim == 1:
                held = held[np.isin(codes[held], codes[fold.train])]
            if len(held) and len(rows) < ENOUGH_ROWS:
                own = []
                for estimator, data, params in sources:
                    model = fit_rows(estimator, data, self._codec, params, fold)
                    own.append(self._scores(model, take_rows(data.X, held)))
                rows = np.append(rows, held)
                scores.append(np.stack(own))
        return rows, np.concatenate(scores, axis=1)

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        return self._log_odds(member_probabilities(model, X, self._codec))

    def _log_odds(self, probabilities: np.ndarray) -> np.ndarray:
        return log_scores(probabilities[:, self.is_weighed_], self._codec)

    def _parts(self, X: Any) -> tuple[np.ndarray, list[np.ndarray]]:
        """The text model's probabilities, and what each column adds to their logarithms."""
        check_is_fitted(self)
        _check_columns(X := as_rows(X), list(self.columns_))
        texts = readable_columns(self.estimator_, X)
        probabilities = member_probabilities(self.estimator_, texts, self._codec)
        return probabilities, [self._part(e, X[e["name"]]) - e["usual"] for e in self.encodings_]

    def _part(self, encoding: Encoding, column: pd.Series) -> np.ndarray:
        if encoding["kind"] != "text":
            return encode(encoding, column) @ encoding["coef"]
        model = self.text_estimators_[encoding["name"]]
        return encoding["scale"] * self._scores(model, _further_texts(column))

    def _combine(self, probabilities: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        scores = sum(parts, self.scales_[0] * self._log_odds(probabilities) + self.intercept_)
        weighed = to_probabilities(scores, self._codec.multilabel)
        if self.is_weighed_.all():
            return weighed
        # Any other class keeps its odds against the best one, and so wins just where it did.
        best = probabilities[:, self.is_weighed_].max(axis=1, keepdims=True)
        combined = probabilities / np.maximum(best, 1e-30) * weighed.max(axis=1, keepdims=True)
        combined[:, self.is_weighed_] = weighed
        return combined / combined.sum(axis=1, keepdims=True)


def _is_one_to_one(cells: list[str], labels: list[str]) -> bool:
    """Whether a column holds the labels, perhaps under other names."""
    return len(set(zip(cells, labels, strict=False))) == len(set(cells)) == len(set(labels))


def choose_columns(estimator: Any, X: Any, y: Any) -> dict[Any, str]:
    """The kind of each column that an estimator's `columns` names, once X is known to have it."""
    X, y = as_pandas(X), as_pandas(y)
    chosen = [estimator.columns] if isinstance(estimator.columns, str) else estimator.columns
    if chosen is None:
        has_text = isinstance(X, pd.DataFrame) and "text" in X.columns
        chosen = [name for name in X.columns if name not in TEXT_COLUMNS] if has_text else []
        _refuse_leaks(X, y, chosen)
    if isinstance(chosen, list | tuple | pd.Index | np.ndarray):
        chosen = dict.fromkeys(chosen, "auto")
    if not (isinstance(chosen, Mapping) and all(kind in KINDS for kind in chosen.values())):
        raise refuse(
            estimator, "columns", f"a list of names, or a dict from name to one of {KINDS}"
        )
    if set(chosen) & set(TEXT_COLUMNS):
        raise refuse(estimator, "columns", "other than text and title, which the estimator reads")
    _check_columns(X, list(chosen))
    return dict(chosen)


def _refuse_leaks(X: Any, y: Any, names: list[Any]) -> None:
    _check_columns(X, names)
    labels = list(map(str, y))
    for name in names:
        cells = list(map(str, X[name]))
        # y may be that column with its classes numbered.
        is_recoded = name == "label" and _is_one_to_one(cells, labels)
        if name in getattr(y, "columns", ()) or cells == labels or is_recoded:
            raise ValueError(
                f"The column {name!r} of X holds the labels, which new rows will not have. "
                "Drop it, or name the columns to use."
            )


def _check_columns(X: Any, names: list[Any]) -> None:
    if not names:
        return
    present = list(X.columns) if isinstance(X, pd.DataFrame) else []
    if missing := [name for name in ["text", *names] if name not in present]:
        has = f"it has {reprlib.repr(present)}" if present else f"it is a {type(X).__name__}"
        raise ValueError(
            f"X must be a DataFrame with the columns {missing}, but {has}. A column's cells may "
            "be empty."
        )
    if repeated := [name for name in names if present.count(name) > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Rename the others.")


def _further_texts(column: pd.Series) -> list[str]:
    """An empty cell gets a token of its own, since being empty may tell something too."""
    return [cell or "∅" for cell in as_strings(column)]
