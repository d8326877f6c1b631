"""A text model with a table's other columns: weighing them, and reading their cells."""

import re
import reprlib
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.duplicates import group_by_part
from sktext.base.inputs import TEXT_COLUMNS, as_pandas, check_texts, take_rows
from sktext.base.labels import label_key
from sktext.base.normalize import fold_width
from sktext.base.params import check_counts, draw_seed, refuse
from sktext.base.state import public
from sktext.compose.fitting import Rows, cross_fit, fit_clone
from sktext.compose.nesting import find, last_step, readable_columns
from sktext.compose.regression import SoftmaxRegression, ridge, to_probabilities
from sktext.compose.scores import classes_of, predict_scores, to_logits
from sktext.compose.splits import answerable
from sktext.features.vocabulary import blank_private
from sktext.meta.wrapper import WrapperClassifier, as_rows
from sktext.recipes import make_recipe
from sktext.system.messages import warn

# More held-out rows than this would cost further fits, and teach the columns little more.
ENOUGH_ROWS = 20_000
_ROUNDS = 8
_PENALTIES = (1e-2, 1e7)
# Few rows should not talk the stack out of the text model's own scale.
_SCALE_PENALTY = 4.0

# Plain data on how one column is read. A column of texts gets a model, and no features.
Encoding = dict[str, Any]
KINDS = ("auto", "number", "category", "date", "text")

_MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null")
# A column is of numbers or of dates if this share of its filled cells are.
_MOSTLY = 0.9
_N_KNOTS = 17
_MOST_CATEGORIES = 1_000
# Cells this long on average are sentences, even if they repeat.
_SENTENCE_BYTES = 30
_AROUND_DIGITS = re.compile(r"[$€£¥%元\s]|(?<=\d),(?=\d{3}(?!\d))")
_CURRENCY = re.compile(
    r"(?:US|HK|NT|[ACR])?\$|[€£¥₹₽₩₺₫₪฿元円]|(?<![A-Za-z])(?:USD|EUR|GBP|CNY|RMB|JPY|CHF|kr\.?|zł|Kč)"
    r"(?![A-Za-z])|\s|(?<=\d)['’](?=\d{3})"
)
_UNITS = {"%": 100, "‰": 1_000, "万": 1e-4, "萬": 1e-4, "亿": 1e-8, "億": 1e-8}
# For each decimal mark, the numbers that can be read with it. The other mark groups digits.
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})(?:日 ?)?")
_YEAR_LAST = re.compile(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})")
_TWELVE_HOURS = re.compile(r"(?i)(\d{1,2})((?::\d\d){1,2}) ?([AP])M$")
_PADDED_CODE = re.compile(r"0\d+")


@public
@dataclass(eq=False, repr=False)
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

    _abilities = Ability.WRAPS | Ability.COLUMNS

    estimator: Any = None
    columns: Any = None
    _: KW_ONLY
    cv: int = 5
    random_state: Any = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        return self._combine(*self._parts(X))

    def column_weights(self, X: Any) -> np.ndarray:
        """Return how far each column moves each class's log-odds, against a usual value of it.

        The shape is (n_rows, n_columns, n_classes), with the columns in the order of `columns_`.
        """
        probabilities, parts = self._parts(X)

        def log_odds(kept: list[np.ndarray]) -> np.ndarray:
            return logit(self._combine(probabilities, kept).clip(1e-15, 1 - 1e-15))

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

    def _check_params(self) -> None:
        check_counts(self, "cv", minimum=2)

    def _fit(self, estimator: Any, rows: Rows) -> Any:
        X, kinds = rows.X, choose_columns(self, rows.X, rows.y)
        self.encodings_ = [learn_encoding(name, X[name], kind) for name, kind in kinds.items()]
        texts = rows.convert(partial(readable_columns, estimator))
        fitted = fit_clone(estimator, texts)
        # The columns choose among y's classes. They have no say in turning a text away.
        unknown = [part.unknown_label for part in find(fitted, Ability.OPEN_SET, main_only=True)]
        weighed = [label for label in self.classes_.tolist() if label not in unknown]
        if not self._codec.multilabel:
            self._add_classes(classes_of(fitted).tolist())
        self.is_weighed_ = np.array([label in weighed for label in self.classes_.tolist()])

        further = {
            name: Rows(_further_texts(X[name]), rows.y, rows.weights, codec=rows.codec)
            for name, kind in self.columns_.items()
            if kind == "text"
        }
        reader = make_recipe("tfidf-svm")
        self.text_estimators_ = {name: fit_clone(reader, data) for name, data in further.items()}
        sources = [(estimator, texts), *((reader, data) for data in further.values())]
        self.scales_, self.intercept_ = np.eye(len(sources))[0], np.zeros(len(weighed))
        if self.encodings_:
            self._stack(rows, sources, getattr(last_step(fitted), "class_weight_", None))
        return fitted

    def _stack(self, table: Rows, sources: list[tuple[Any, Rows]], class_weight: Any) -> None:
        """Learn the columns' weights. The first source is the text, and the rest further texts."""
        codes = self._codec.encode(table.y, len(table.X))
        weights = np.ones(len(codes)) if table.weights is None else table.weights
        rows, scores = self._cross_validate(sources, codes, weights > 0)
        plain = [encoding for encoding in self.encodings_ if encoding["kind"] != "text"]
        groups = [encode(encoding, table.X[encoding["name"]])[rows] for encoding in plain]
        coefs = [np.zeros((group.shape[1], len(self.intercept_))) for group in groups]
        if len(rows):
            codes, weights = codes[rows], weights[rows]
            if codes.ndim == 1:
                # Without the class weights, the intercepts would undo them.
                if class_weight is not None and len(class_weight) == len(self.classes_):
                    weights = weights * class_weight[codes]
                codes = self.is_weighed_.cumsum()[codes] - 1
            ones = sparse.csr_matrix(np.ones((len(rows), 1)))
            self.scales_, (*coefs, intercept) = _fit_stack(scores, [*groups, ones], codes, weights)
            self.intercept_ = intercept[0]
        else:
            warn(
                "There are too few distinct texts to hold any out, so the columns get no weight. "
                "Add rows."
            )
        # A column's part is counted from its mean, so that a usual value explains nothing.
        further, n_rows = [e for e in self.encodings_ if e["kind"] == "text"], max(len(rows), 1)
        for encoding, scale, held in zip(further, self.scales_[1:], scores[1:], strict=True):
            encoding |= {"scale": scale, "usual": scale * held.sum(axis=0) / n_rows}
        for encoding, coef, group in zip(plain, coefs, groups, strict=True):
            encoding |= {"coef": coef, "usual": (group @ coef).sum(axis=0) / n_rows}
        self.intercept_ = self.intercept_ + sum(encoding["usual"] for encoding in self.encodings_)

    def _cross_validate(
        self, sources: list[tuple[Any, Rows]], codes: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows, and each source's scores of them by a model that never saw them."""
        texts, seed = sources[0][1], draw_seed(self.random_state)
        counts = counts & (codes.ndim == 2 or self.is_weighed_[codes])
        rows, scores = np.zeros(0, int), [np.zeros((len(sources), 0, self.is_weighed_.sum()))]
        # Copies stay together, but for empty texts and stock phrases, which new rows will repeat.
        folds = texts.folds(group_by_part(check_texts(texts.X)), self.cv, seed)
        folds = answerable(folds, codes, counts)
        for fits in zip(*(cross_fit(*source, folds) for source in sources), strict=True):
            (held, *_), models = zip(*fits, strict=True)
            inputs = [take_rows(data.X, held) for _, data in sources]
            scores.append(np.stack(list(map(self._scores, models, inputs))))
            rows = np.append(rows, held)
            if len(rows) >= ENOUGH_ROWS:
                break
        return rows, np.concatenate(scores, axis=1)

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        return self._log_odds(predict_scores(model, X, self._codec))

    def _log_odds(self, probabilities: np.ndarray) -> np.ndarray:
        return to_logits(probabilities[:, self.is_weighed_], self._codec.multilabel)

    def _parts(self, X: Any) -> tuple[np.ndarray, list[np.ndarray]]:
        """The text model's probabilities, and what each column adds to their logarithms."""
        check_is_fitted(self)
        _check_columns(X := as_rows(X), list(self.columns_))
        texts = readable_columns(self.estimator_, X)
        probabilities = predict_scores(self.estimator_, texts, self._codec)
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
        wanted = f"a list of names, or a dict from name to one of {KINDS}"
        raise refuse(estimator, "columns", wanted)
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
        n_pairs = len(set(zip(cells, labels, strict=False)))
        is_recoded = name == "label" and n_pairs == len(set(cells)) == len(set(labels))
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


def _fit_stack(
    scores: np.ndarray, groups: list[Any], codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Fit ``sum(scale * score) + sum(group @ coef)``, and return the scales and the coefs.

    `scores` is (n_models, n_rows, n_classes), and the first model is trusted until the rows say
    otherwise. Each group's L2 penalty maximises the evidence (MacKay 1992), which needs no
    further folds, and leaves a group of noise with next to no weight.
    """
    n_models, _, n_classes = scores.shape
    is_multilabel, weights = codes.ndim == 2, (weights / weights.mean())[:, None]
    X, sizes = sparse.hstack(groups, "csr"), np.array([group.shape[1] for group in groups])
    model = SoftmaxRegression(codes, weights, is_multilabel, scores, X)
    squares, flat_scores = X.multiply(X).T.tocsr(), scores.reshape(n_models, -1)
    prior = np.append(np.eye(n_models)[0], np.zeros(X.shape[1] * n_classes))
    params, penalties = prior, np.full(len(groups), 4.0)
    for round_ in range(_ROUNDS):
        probabilities = to_probabilities(model.logits(params), is_multilabel)
        curvature = weights * probabilities * (1 - probabilities)
        if round_:
            coefs = np.split(model.split(params)[1], np.cumsum(sizes)[:-1])
            for n, (group, coef) in enumerate(zip(groups, coefs, strict=True)):
                penalties[n] = _update_penalty(group, coef, curvature, penalties[n], is_multilabel)
        penalty = np.repeat([_SCALE_PENALTY, *penalties], [n_models, *sizes * n_classes])
        # Measuring each parameter by its own curvature saves most of the solver's steps.
        hessian = np.append(flat_scores**2 @ curvature.ravel(), squares @ curvature) + penalty
        options = {"units": 1 / np.sqrt(hessian), "maxiter": 100, "ftol": 1e-6}
        params, _ = model.fit(params, ridge(prior, penalty / 2), **options)
    scales, coef = model.split(params)
    return scales, np.split(coef, np.cumsum(sizes)[:-1])


def _update_penalty(
    group: Any, coef: np.ndarray, curvature: np.ndarray, penalty: float, is_multilabel: bool
) -> float:
    """The number of weights that the rows determine, over the weights' squared length."""
    by_row, by_class = curvature.sum(axis=1), curvature.sum(axis=0)
    gram = group.T @ sparse.diags(by_row) @ group
    is_diagonal = gram.nnz == np.count_nonzero(gram.diagonal())
    spectrum = gram.diagonal() if is_diagonal else np.linalg.eigvalsh(gram.toarray()).clip(0)
    # A softmax ignores what all classes share, so it has one direction fewer than classes.
    free = 1 if is_multilabel else 1 - 1 / len(by_class)
    strengths = np.outer(spectrum, by_class / max(by_class.sum(), 1e-12)) / free
    determined = free * (strengths / (strengths + penalty)).sum()
    return float(np.clip(determined / max((coef**2).sum(), 1e-12), *_PENALTIES))


def _further_texts(column: pd.Series) -> list[str]:
    """An empty cell gets a token of its own, since being empty may tell something too."""
    return [cell or "∅" for cell in as_strings(column)]


def as_strings(column: pd.Series) -> pd.Series:
    """Each cell as a text, which is empty if the cell is missing."""
    cells = column.astype(object).where(column.notna(), "")
    return pd.Series([fold_width(str(cell)).strip() for cell in cells], dtype=object)


def learn_encoding(name: Any, column: pd.Series, kind: str) -> Encoding:
    cells = as_strings(column)
    if kind == "auto":
        kind = "category" if column.dtype == "category" else _infer_kind(cells)
    encoding: Encoding = {"name": name, "kind": kind}
    if kind == "category":
        counts = Counter(_keys(cells)).most_common(_MOST_CATEGORIES)
        # A category of one row could only memorise that row's label. Nor is an address or a
        # card number stored, as in any vocabulary.
        encoding["categories"] = [
            key for key, count in counts if count > 1 and blank_private(str(key)) == str(key)
        ]
    elif kind != "text":
        if kind == "date":
            encoding["day_first"] = _is_day_first(name, cells)
        else:
            encoding["decimal"] = _learn_decimal_mark(name, column)
        values = _read(encoding, column)
        values = values[~np.isnan(values)]
        knots = np.unique(values)
        if len(knots) > _N_KNOTS:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, _N_KNOTS)))
        if kind == "number":
            # A knot is some row's own value, which may be a card or phone number.
            knots = np.unique([float(f"{k:.5g}") if abs(k) >= 1e6 else k for k in knots])
        encoding["knots"] = knots
        encoding["means"] = _piecewise_linear(values, knots).sum(axis=0) / max(len(values), 1)
    return encoding


def encode(encoding: Encoding, column: pd.Series) -> sparse.csr_matrix:
    """A category that training never saw has no features, and so says nothing."""
    cells = as_strings(column)
    if encoding["kind"] == "category":
        known = pd.Index(encoding["categories"], dtype=object)
        return _one_hot(known.get_indexer(_keys(cells)), len(known))
    values = _read(encoding, column)
    is_missing = np.isnan(values)
    if (is_unread := is_missing & _is_filled(cells)).any():
        usual = "1200.5" if encoding["kind"] == "number" else "2024-12-31 09:30"
        warn(
            f"The column {encoding['name']!r} holds {encoding['kind']}s, so {is_unread.sum():,} "
            f"of its cells count as missing, such as {cells[is_unread].iloc[0][:40]!r}. Write "
            f"them as {usual}."
        )
    ramps = np.nan_to_num(_piecewise_linear(values, encoding["knots"]) - encoding["means"])
    blocks = [sparse.csr_matrix(np.column_stack([ramps, is_missing]))]
    if encoding["kind"] == "date":
        when = pd.to_datetime(np.nan_to_num(values).astype(np.int64), unit="s")
        for part, size in [(when.month - 1, 12), (when.day_of_week, 7), (when.hour, 24)]:
            blocks.append(_one_hot(np.where(is_missing, -1, part), size))
    return sparse.hstack(blocks, "csr")


def _infer_kind(cells: pd.Series) -> str:
    filled = cells[_is_filled(cells)]
    if filled.empty:
        return "category"
    if np.mean([bool(_YEAR_FIRST.match(c) or _YEAR_LAST.match(c)) for c in filled]) >= _MOSTLY:
        return "date"
    # Only a code, such as a postcode, is written with a leading zero.
    has_codes = any(map(_PADDED_CODE.fullmatch, filled))
    if not has_codes and np.mean(np.isfinite(_numbers(filled, "."))) >= _MOSTLY:
        return "number"
    size = np.mean([len(cell.encode(errors="replace")) for cell in filled])
    is_free = len(set(_keys(filled))) > len(filled) / 2 or size >= _SENTENCE_BYTES
    return "text" if is_free else "category"


def _keys(cells: pd.Series) -> pd.Index:
    """Spellings of one category, such as 1 and 1.0, or "Web" and "web", share a key."""
    return pd.Index(list(map(cache(label_key), cells)), dtype=object)


def _is_filled(cells: pd.Series) -> np.ndarray:
    return np.array([cell.lower() not in _MISSING for cell in cells], bool)


def _read(encoding: Encoding, column: pd.Series) -> np.ndarray:
    """Numbers, or dates as seconds. Any other cell is NaN."""
    if encoding["kind"] == "date":
        texts = [_as_iso(cell, encoding["day_first"]) for cell in as_strings(column)]
        dates = pd.to_datetime(pd.Series(texts, dtype=object), "coerce", format="ISO8601", utc=True)
        # In nanoseconds, the 9999-12-31 that stands for "never" would overflow.
        moments = dates.dt.tz_localize(None).to_numpy().astype("datetime64[ms]")
        return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    if encoding["decimal"]:
        values = _numbers(column, encoding["decimal"])
    else:
        # Models of formats 1 and 2 have no decimal mark, and learnt 5% as 5.
        values = pd.to_numeric([_AROUND_DIGITS.sub("", c) for c in as_strings(column)], "coerce")
    return np.where(np.isfinite(values), values, np.nan)


def _as_iso(cell: str, day_first: bool | None) -> str:
    """Where training did not show the order, a date that could be either is left unread."""
    if found := _YEAR_LAST.match(cell):
        first, second = int(found[1]), int(found[2])
        if day_first is None and first != second and max(first, second) <= 12:
            return ""
        is_day_first = first > 12 if day_first is None else day_first
        cell = _YEAR_LAST.sub(r"\3-\2-\1" if is_day_first else r"\3-\1-\2", cell)
    cell = _TWELVE_HOURS.sub(lambda m: f"{int(m[1]) % 12 + 12 * (m[3] in 'Pp')}{m[2]}", cell)
    return _YEAR_FIRST.sub(r"\1-\2-\3", cell)


def _numbers(column: pd.Series, usual_mark: str) -> np.ndarray:
    """The decimal mark settles only cells such as 1,234, which can be read with either."""
    mark = _decimal_mark(readings := _readings(column)) or usual_mark
    return np.array([of.get(mark, next(iter(of.values()), np.nan)) for of in readings], float)


def _readings(column: pd.Series) -> list[dict[str, float]]:
    """Each cell's value under each decimal mark that fits it. A typed number needs none."""
    cells = as_strings(column)
    is_typed = [isinstance(c, Real | Decimal) and not isinstance(c, bool) for c in column]
    written = {text: _read_amount(text) for text in set(cells[~np.array(is_typed, bool)])}
    pairs = zip(cells, is_typed, strict=True)
    return [
        dict.fromkeys(_WRITTEN, float(c or "nan")) if typed else written[c] for c, typed in pairs
    ]


def _read_amount(text: str) -> dict[str, float]:
    text = _CURRENCY.sub("", text).replace("−", "-")
    # Accountants write a loss as (12) or 12-.
    text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)
    text, divisor = (text[:-1], _UNITS[text[-1]]) if text[-1:] in _UNITS else (text, 1)
    values = {}
    for mark, pattern in _WRITTEN.items():
        if pattern.fullmatch(text):
            with suppress(ValueError):
                digits = text.replace("," if mark == "." else ".", "").replace(",", ".")
                values[mark] = float(digits) / divisor
    return values


def _decimal_mark(readings: list[dict[str, float]]) -> str | None:
    """The mark that some cells must have, if no others must have the other."""
    marks = {mark for of in readings if len(of) == 1 for mark in of}
    return marks.pop() if len(marks) == 1 else None


def _learn_decimal_mark(name: Any, column: pd.Series) -> str:
    if mark := _decimal_mark(readings := _readings(column)):
        return mark
    for cell, of in zip(as_strings(column), readings, strict=True):
        # Where amounts are in dollars, pounds or yuan, the point is the decimal mark.
        if len(of) == 2 and abs(of["."] - of[","]) > 0 and not re.search("[$£¥元]", cell):
            warn(
                f"The column {name!r} does not show its decimal mark: {cell!r} is read as "
                f"{of['.']:.15g}, but could be {of[',']:.15g}. To settle it, write the numbers "
                "with no mark between thousands, or with two decimals."
            )
            break
    return "."


def _is_day_first(name: Any, cells: pd.Series) -> bool | None:
    parts = [(int(m[1]), int(m[2])) for cell in cells if (m := _YEAR_LAST.match(cell))]
    first_is_day, second_is_day = (any(pair[n] > 12 for pair in parts) for n in (0, 1))
    if parts and first_is_day == second_is_day:
        raise ValueError(
            f"The dates in the column {name!r} do not show whether the day or the month comes "
            "first. Write them as 2024-12-31, or convert them with pandas.to_datetime."
        )
    return first_is_day if parts else None


def _piecewise_linear(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """One feature for each stretch between knots, which rises from 0 to 1 along it.

    A linear model on them is a curve of any shape, which stays level beyond the training values.
    """
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def _one_hot(codes: np.ndarray, size: int) -> sparse.csr_matrix:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), (len(codes), size))
