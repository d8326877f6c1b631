"""Users' labels, their levels and soft targets, to the codes that models train on and back."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.base.inputs import as_pandas, object_array
from sktext.base.multilabel import choose_labels
from sktext.system.messages import warn

LabelForm = Literal["single", "lists", "matrix"]

# Every row gets a probability for each class, so 5,000 rows then take 0.8 GB.
MAX_CLASSES = 20_000

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True, eq=False)
class LabelCodec:
    """Codes are class indices for one label a row, and a boolean matrix for several."""

    classes: np.ndarray
    form: LabelForm
    # With several labels a row, as in `choose_labels`.
    threshold: float = 0.5
    min_labels: int = 0

    @classmethod
    def learn(cls, y: Any, classes: Any = None) -> Self:
        """Find the form of `y`, and its classes unless they are given."""
        form, values = read_labels(y := as_pandas(y))
        if form == "matrix":
            if classes is None:
                named = isinstance(y, pd.DataFrame) and y.shape == values.shape
                classes = y.columns.tolist() if named else range(values.shape[1])
            return cls(np.asarray(classes), form)
        if classes is None:
            classes = values if form == "single" else list(chain.from_iterable(values))
        classes = _sorted_classes(classes)
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"y holds {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check "
                "that the labels are not ids or texts; if they are classes, merge the rarest."
            )
        if len(classes) < 2:
            raise ValueError(
                f"y holds {len(classes)} class{'' if len(classes) == 1 else 'es'}, "
                f"{classes.tolist()}, but a classifier needs at least two. Add rows of another."
            )
        return cls(classes, form)

    @property
    def multilabel(self) -> bool:
        return self.form != "single"

    def encode(self, y: Any, n_rows: int, *, allow_unknown: bool = False) -> np.ndarray:
        """Return the codes. With `allow_unknown`, an unknown label is -1, or left out of a row."""
        form, values = read_labels(y, prefer_lists=self.form == "lists")
        if len(values) != n_rows:
            raise ValueError(f"X has {n_rows} rows but y has {len(values)}. They must match.")
        if (form != "single") != self.multilabel:
            expected = "several labels" if self.multilabel else "one label"
            raise ValueError(f"This model takes {expected} a row. Give y in the form used to fit.")
        if form == "matrix":
            return self._order_columns(y, values)
        labels = values if form == "single" else object_array(list(chain.from_iterable(values)))
        codes = find_classes(labels, self.classes)
        if not allow_unknown and (codes < 0).any():
            raise ValueError(
                f"The label {labels[codes < 0].tolist()[0]!r} is not among the classes of the "
                f"training data, {reprlib.repr(self.classes.tolist())}. Drop or relabel its rows."
            )
        if form == "single":
            return codes
        rows = np.repeat(np.arange(n_rows), [len(row) for row in values])
        matrix = np.zeros((n_rows, len(self.classes)), bool)
        matrix[rows[codes >= 0], codes[codes >= 0]] = True
        return matrix

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return labels in the form that they were learnt from."""
        if self.form == "single":
            return self.classes[codes]
        if self.form == "matrix":
            return codes.astype(int)
        return object_array([self.classes[row].tolist() for row in codes])

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """The codes that these probabilities predict."""
        if self.multilabel:
            return choose_labels(probabilities, self.threshold, self.min_labels)
        return probabilities.argmax(axis=1)

    def matches(self, codes: np.ndarray, y: Any) -> np.ndarray:
        """Whether each row's codes are exactly its labels in `y`, which may hold new ones."""
        right = codes == self.encode(y, len(codes), allow_unknown=True)
        if not self.multilabel:
            return right
        form, values = read_labels(y, prefer_lists=self.form == "lists")
        if form == "matrix":
            return right.all(axis=1)
        labels = object_array(list(set(chain.from_iterable(values))))
        known = set(labels[find_classes(labels, self.classes) >= 0])
        return right.all(axis=1) & [known.issuperset(row) for row in values]

    def weigh_classes(self, class_weight: Any, codes: np.ndarray) -> np.ndarray:
        """A weight for each class. With several labels a row, it weighs the class's presence."""
        if class_weight is None:
            return np.ones(len(self.classes))
        if isinstance(class_weight, str) and class_weight == "balanced":
            if self.multilabel:
                present = codes.sum(axis=0)
                return np.maximum(len(codes) - present, 1) / np.maximum(present, 1)
            counts = np.bincount(codes, minlength=len(self.classes))
            return len(codes) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        if not isinstance(class_weight, Mapping):
            raise ValueError(
                "class_weight must be None, 'balanced' or a dict from label to weight; "
                f"got {class_weight!r}."
            )
        classes = self.classes.tolist()
        strangers = [label for label in class_weight if label not in classes]
        # A fold may lack a rare class, which is no mistake while all the others are named.
        if strangers and not all(label in class_weight for label in classes):
            raise ValueError(
                f"class_weight names {strangers}, but the classes are {reprlib.repr(classes)}."
            )
        weights = np.array([class_weight.get(label, 1) for label in classes], dtype=float)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError("class_weight must be finite, not negative, and not all zero.")
        return weights

    def _order_columns(self, y: Any, matrix: np.ndarray) -> np.ndarray:
        if matrix.shape[1] != len(self.classes):
            raise ValueError(
                f"y has {matrix.shape[1]} columns, but the model has {len(self.classes)} classes."
            )
        y, classes = as_pandas(y), self.classes.tolist()
        if isinstance(y, pd.DataFrame) and set(y.columns) == set(classes):
            return matrix[:, y.columns.get_indexer(self.classes)]
        return matrix


def read_labels(y: Any, prefer_lists: bool = False) -> tuple[LabelForm, np.ndarray]:
    """Return the form of `y`, and its labels, its lists of them or its boolean matrix."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError("y must hold a label for each row, but it is a single string.")
    if sparse.issparse(y := as_pandas(y)):
        y = y.toarray()
    values = np.asarray(y) if hasattr(y, "__array__") else object_array(list(y))
    if values.ndim == 2 and values.shape[1] == 1:
        # Not at the top: an exported model's labels are read with no scikit-learn.
        from sklearn.exceptions import DataConversionWarning

        warn(
            "A column-vector y was passed when a 1d array was expected. It is read as one label "
            "a row.",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.ndim == 1 and not prefer_lists and _is_nested_matrix(values):
        values = np.array(values.tolist())
    if values.ndim == 2:
        if not np.isin(values, (0, 1)).all():
            raise ValueError("A 2-D y must hold only 0 and 1, with a column for each class.")
        return "matrix", values.astype(bool)
    if values.ndim != 1:
        raise ValueError(f"y must have one or two dimensions; got shape {values.shape}.")
    if values.dtype == object:
        several = np.array([isinstance(row, _COLLECTIONS) for row in values])
        if several.any():
            if not several.all():
                raise ValueError(
                    f"Row {several.argmin()} of y is {values[several.argmin()]!r}, while other "
                    "rows are lists. Give every row a list of labels, empty if it has none."
                )
            if not prefer_lists and _are_vectors(values):
                raise ValueError(
                    "The rows of y are 0/1 vectors, but of strings or of different lengths. Give "
                    "each row a number for every class, or list its labels."
                )
            return "lists", values
    if (missing := pd.isna(values)).any():
        raise ValueError(f"Row {missing.argmax()} of y has no label. Drop or label that row.")
    return "single", values


def label_key(label: object) -> str:
    """What spellings of one label share, such as 1, 1.0, 01 and True, or "a b" and "A  b."."""
    text = unicodedata.normalize("NFKC", str(label)).casefold().removeprefix("__label__")
    text = " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").split())
    if re.fullmatch(r"[-+]?\d{1,18}(\.0*)?", text):
        return str(int(text.partition(".")[0]))
    return {"true": "1", "false": "0"}.get(text, text.rstrip(".。") or text)


def find_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1. Another spelling will do, if of one only."""
    codes = pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    if (lost := codes < 0).any():
        keys = list(map(label_key, classes.tolist()))
        counts = Counter(keys)
        by_key = {key: code for code, key in enumerate(keys) if counts[key] == 1}
        by_text = {str(label): code for code, label in enumerate(classes.tolist())}
        texts = list(map(str, labels[lost].tolist()))
        found = {text: by_text.get(text, by_key.get(label_key(text), -1)) for text in set(texts)}
        codes[lost] = [found[text] for text in texts]
    return codes


def _is_nested_matrix(rows: np.ndarray) -> bool:
    """Whether lists spell out a 0/1 matrix, and not each row's labels."""
    return (
        all(isinstance(row, list | tuple | np.ndarray) for row in rows)
        and len(widths := set(map(len, rows))) == 1
        and widths.pop() > 1
        and set(chain.from_iterable(rows)) <= {0, 1}
    )


def _are_vectors(rows: np.ndarray) -> bool:
    """Whether lists hold only 0 and 1, and more of them than a row could have as labels."""
    flags = (0, 1, "0", "1")
    return max(map(len, rows)) > 2 and all(label in flags for label in chain.from_iterable(rows))


def _sorted_classes(labels: Any) -> np.ndarray:
    try:
        classes = np.array(sorted(set(labels)))
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"y mixes labels of types {kinds}. Make them all strings or all integers."
        ) from None
    if classes.dtype.kind == "f" and not all(map(float.is_integer, classes.tolist())):
        raise ValueError(
            "Unknown label type: y holds continuous numbers. Give classes: strings or integers."
        )
    return classes


def classes_named_by(soft_targets: Any, y: Any) -> list[Any] | None:
    """A teacher may know a class that it gives to no row. A 0/1 matrix has them all already."""
    soft_targets = as_pandas(soft_targets)
    if isinstance(soft_targets, pd.DataFrame) and read_labels(y)[0] != "matrix":
        return soft_targets.columns.tolist()
    return None


def check_soft_targets(given: Any, codec: LabelCodec, n_rows: int) -> np.ndarray:
    classes = codec.classes.tolist()
    if isinstance(given := as_pandas(given), pd.DataFrame):
        if sorted(map(repr, given.columns.tolist())) != sorted(map(repr, classes)):
            named = reprlib.repr(classes)
            raise ValueError(f"soft_targets must have the columns {named}, the classes.")
        given = given.iloc[:, given.columns.get_indexer(classes)]
    soft = np.asarray(given, dtype=float)
    if soft.shape != (n_rows, len(classes)):
        raise ValueError(
            f"soft_targets must have a row for each of the {n_rows} documents and a column for "
            f"each of the {len(classes)} classes in y; got shape {soft.shape}. A DataFrame with "
            "the classes as its columns can add classes that y lacks."
        )
    adds_up = codec.multilabel or np.allclose(soft.sum(axis=1), 1, atol=0.01)
    if not (adds_up and (soft >= 0).all() and (soft <= 1).all()):
        raise ValueError(
            "soft_targets must be probabilities, as predict_proba gives: from 0 to 1 and, with one "
            "label a row, adding up to 1 in each row."
        )
    return soft


def check_separator(classes: np.ndarray, separator: Any) -> None:
    if not (isinstance(separator, str) and separator):
        raise ValueError(f"level_separator must be a string, such as '/'; got {separator!r}.")
    if not any(separator in str(label) for label in classes):
        raise ValueError(
            f"No label holds the level separator {separator!r}: the first is {str(classes[0])!r}. "
            f"Train on labels such as 'billing{separator}refund', or name their own separator."
        )


def cut_paths(classes: np.ndarray, separator: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each level from the top: its paths, and which of them each class lies under.

    A shorter path stands for itself at the levels below its end.
    """
    paths = [str(label).split(separator) for label in classes.tolist()]
    levels = []
    for length in range(1, max(map(len, paths)) + 1):
        cut = [separator.join(p[:length]) for p in paths]
        # "billing / refund" lies under "billing", but a whole label stays as it was written.
        cut = [c.rstrip() if len(p) > length else c for c, p in zip(cut, paths, strict=True)]
        parents, names = pd.factorize(object_array(cut))
        levels.append((names, parents))
    return levels


def add_up(columns: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Sum a column for each class into one for each path above them."""
    return columns @ sparse.csr_matrix((np.ones(len(parents)), (np.arange(len(parents)), parents)))
