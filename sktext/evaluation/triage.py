"""Sending doubtful rows to a person. An exported model needs no scikit-learn for it."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.abilities import Ability
from sktext.base.inputs import as_pandas, object_array
from sktext.base.labels import add_up, check_separator, cut_paths
from sktext.base.params import is_count
from sktext.compose.scores import Answers, answer, classes_of, is_multilabel
from sktext.runtime.model import ExportedModel


def triage(
    model: Any,
    X: Any,
    *,
    top_k: int | None = None,
    min_confidence: float | None = None,
    level_separator: str | None = None,
) -> pd.DataFrame:
    """Predict, with the runners-up, and mark the rows that a person should look at.

    Parameters
    ----------
    model : fitted classifier
    X : texts, or a DataFrame with `text` and optionally `title`
    top_k : int, optional
        Give this many labels, the likeliest first.
    min_confidence : float, optional
        Mark the rows whose answer has a lower probability. With several labels a row, that is the
        probability that the whole set is right. `find_threshold` chooses a value. A row
        with no text is marked whatever its probability, unless a model with columns answers
        it by those.
    level_separator : str, optional
        Read the labels as paths, such as "billing/refund". An answer that falls short of
        `min_confidence` then gives way to the longest path that reaches it, such as "billing",
        and is marked only if there is none. Its runners-up then start with the likeliest label.

    Returns
    -------
    DataFrame
        With `prediction` and `probability`, which are lists for a multi-label model. `top_k` adds
        `prediction_2`, `probability_2` and so on (from 1 for a multi-label model), and
        `min_confidence` adds `needs_review`. With `level_separator` it also adds `level`, the
        number of levels that are sure.

    See Also
    --------
    find_threshold : Chooses `min_confidence` for an accuracy.
    OpenSetClassifier : Turns away texts that belong to no class.

    Examples
    --------
    >>> from sktext import make_recipe, triage
    >>> model = make_recipe("tfidf-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> triage(model, ["很好吃", "还行"], min_confidence=0.7)["needs_review"].tolist()
    [False, True]
    """
    least, X = confidence_threshold(model, min_confidence), as_pandas(X)
    triage_columns(model, top_k, least, level_separator)
    return triage_answers(model, X, answer(model, X), top_k, least, level_separator)


def triage_answers(
    model: Any,
    X: Any,
    answers: Answers,
    top_k: int | None,
    min_confidence: float | None,
    level_separator: str | None,
) -> pd.DataFrame:
    """`triage`, for a caller that needs the answers too."""
    names = triage_columns(model, top_k, min_confidence, level_separator)
    chosen, probabilities, multilabel = answers
    shares = np.full(chosen.shape, np.nan) if probabilities is None else probabilities
    order = np.argsort(-np.nan_to_num(shares) - chosen, axis=1, kind="stable")
    is_unsure = confidence_in(chosen, shares, multilabel) < (min_confidence or 0)
    is_unsure |= (is_empty := empty_rows(model, X))
    labels, shares = classes_of(model)[order], np.take_along_axis(shares, order, axis=1)
    columns = []
    if multilabel:
        for ranked in (labels, shares):
            sets = zip(ranked, chosen.sum(axis=1), strict=True)
            columns.append(object_array([row[:size].tolist() for row, size in sets]))
    levels = []
    if min_confidence is not None and level_separator is not None:
        paths, sums, lengths = sure_paths(
            classes_of(model), np.asarray(probabilities), level_separator, min_confidence
        )
        lengths[np.broadcast_to(is_empty, lengths.shape)] = 0
        is_unsure, levels, labels = lengths == 0, [lengths], labels.astype(object)
        gave_way = ~is_unsure & (paths != labels[:, 0].astype(str))
        for ranked, first in ((labels, paths), (shares, sums)):
            ranked[gave_way] = np.roll(ranked[gave_way], 1, axis=1)
            ranked[~is_unsure, 0] = first[~is_unsure]
    for rank in _ranks(model, top_k):
        columns += [labels[:, rank], shares[:, rank]]
    columns += levels
    if min_confidence is not None:
        columns.append(is_unsure)
    index = X.index if isinstance(X, pd.Series | pd.DataFrame) else pd.RangeIndex(len(chosen))
    # Arrow strings would refuse the lone surrogates that a label can hold.
    series = [pd.Series(c, index, object if c.dtype.kind in "OU" else None) for c in columns]
    return pd.DataFrame(dict(zip(names, series, strict=True)))


def blank_rows(X: Any) -> np.ndarray:
    """The rows with neither text nor title, of which a model can tell nothing."""
    if isinstance(X, pd.DataFrame):
        columns = [X[name].tolist() for name in ("text", "title") if "text" in X and name in X]
    else:
        columns = [X] if isinstance(X, list | tuple | pd.Series | np.ndarray) else []
    blanks = [[_is_blank(cell) for cell in column] for column in columns]
    return np.all(blanks, axis=0) if blanks else np.array(False)


def confidence_threshold(model: Any, given: float | None) -> float | None:
    """The `min_confidence` given, or else the one that the model was exported with."""
    is_saved = given is None and isinstance(model, ExportedModel)
    return model.config["min_confidence"] if is_saved else given


def answering_columns(model: Any) -> list[Any]:
    """The columns that can answer a row with no text. An open set would turn it away for that."""
    if isinstance(model, ExportedModel):
        return []
    from sktext.compose.nesting import find

    if find(model, Ability.OPEN_SET, main_only=True):
        return []
    return [name for part in find(model, Ability.COLUMNS, main_only=True) for name in part.columns_]


def empty_rows(model: Any, X: Any) -> np.ndarray:
    """The blank rows, but for those that the model's other columns answer."""
    is_empty = blank_rows(X)
    for name in answering_columns(model) if is_empty.any() else ():
        is_empty &= [_is_blank(cell) for cell in X[name].tolist()]
    return is_empty


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def triage_columns(
    model: Any, top_k: int | None, min_confidence: float | None, level_separator: str | None = None
) -> list[str]:
    """Check `triage`'s options, and name its columns."""
    if top_k is not None and not is_count(top_k):
        raise ValueError(f"top_k must be a number of labels, at least 1; got {top_k!r}.")
    if min_confidence is not None:
        check_share("min_confidence", min_confidence)
    if not hasattr(model, "predict_proba") and (top_k or min_confidence is not None):
        raise ValueError("This model has no probabilities to rank by. Every recipe has them.")
    ends = [f"_{rank + 1}" for rank in _ranks(model, top_k)]
    ends = ["", *ends[0 if is_multilabel(model) else 1 :]]
    names = [f"{name}{end}" for end in ends for name in ("prediction", "probability")]
    if level_separator is not None:
        check_separator(classes_of(model), level_separator)
        if min_confidence is not None and is_multilabel(model):
            raise ValueError(
                "Only a model of one label a row can fall back a level. Leave out "
                "level_separator, and list each path's upper levels among a row's labels."
            )
        names += ["level"] * (min_confidence is not None)
    return names + ["needs_review"] * (min_confidence is not None)


def confidence_in(chosen: np.ndarray, probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
    """The probability of the chosen class, or of the whole chosen set of labels."""
    if multilabel:
        return np.where(chosen, probabilities, 1 - probabilities).prod(axis=1)
    return (probabilities * chosen).sum(axis=1)


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be between 0 and 1, such as 0.9; got {value!r}.")


def _ranks(model: Any, top_k: int | None) -> range:
    return range(min(len(classes_of(model)), top_k or int(not is_multilabel(model))))


def sure_paths(
    classes: np.ndarray, probabilities: np.ndarray, separator: str, min_confidence: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's deepest path with that much probability, how much it has, and its length.

    Where there is none, the length is 0.
    """
    rows = np.arange(len(probabilities))
    paths, shares = np.full(len(rows), None, object), np.zeros(len(rows))
    lengths = np.zeros(len(rows), int)
    for names, parents in cut_paths(classes, separator):
        sums = np.minimum(add_up(probabilities, parents), 1)
        best = sums.argmax(axis=1)
        # A path that ended at the level above keeps the probability of all that lies under it.
        sure = (sums[rows, best] >= min_confidence) & (names[best] != paths)
        paths[sure], shares[sure] = names[best][sure], sums[rows, best][sure]
        lengths[sure] = np.array([name.count(separator) + 1 for name in names])[best][sure]
    return paths, shares, lengths
