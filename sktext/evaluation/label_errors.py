"""The labels that are likely to be wrong, and the classes that look like one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from sktext.base.duplicates import group_duplicates, same_text_keys
from sktext.base.inputs import as_pandas, check_labels_match, check_table, take_rows, text_columns
from sktext.base.labels import LabelCodec
from sktext.base.params import draw_seed, is_count
from sktext.classifiers.linear import NaiveBayesClassifier
from sktext.compose.fitting import Rows, cross_fit
from sktext.compose.nesting import reads_only_text
from sktext.compose.scores import predict_scores
from sktext.evaluation.scores import one_hot
from sktext.evaluation.triage import blank_rows
from sktext.meta.wrapper import fill_missing_texts
from sktext.recipes import make_recipe

_FEW_ROWS = 20_000
_CLASSES_AT_ONCE = 16
_LEAST_CONFUSION = 0.7
_FEWEST_ROWS_TO_COMPARE = 5


def find_label_errors(
    X: Any,
    y: Any,
    estimator: Any = None,
    *,
    cv: int | str = "auto",
    sample_weight: Any = None,
    random_state: Any = 0,
    **fit_params: Any,
) -> pd.DataFrame:
    """Rank the rows whose label is likely to be wrong, by models that were not trained on them.

    Parameters
    ----------
    X : texts, or a DataFrame with `text`, optionally `title`, and any other columns
    y : labels, one a row or several
    estimator : classifier with ``predict_proba``, optional
        None is the mean of an SVM and naive Bayes on n-grams, which read only text and title.
    cv : int or "auto", default="auto"
        The number of folds: 10 for the default models on up to 20,000 rows, and otherwise 5.
        Copies of a text stay in one, so they cannot vouch for each other.
    sample_weight : array, optional
    random_state : int or RandomState, default=0
        Seeds the folds.
    **fit_params
        For the estimator, such as ``unlabelled``.

    Returns
    -------
    DataFrame
        Every row for which another label is likelier, or which has a copy with another label, the
        most suspect first. Its columns are `row` (the position in X), `label`, `suggested`, `score`
        (1 less the label's probability), `conflicts_with` (the row of such a copy), and X's own.
        A row with no text is judged only by an estimator that reads other columns.

        ``attrs["similar_classes"]`` lists the pairs of classes that look like one, as dicts of
        `first`, `second` and their `confusion`, which is 1 if nothing tells them apart.

    See Also
    --------
    diagnose_corpus : Finds other faults, with no model.

    Examples
    --------
    >>> from sktext import find_label_errors
    >>> texts = [f"{word} {n}" for n, word in enumerate(["很好吃", "太难吃"] * 20)]
    >>> labels = ["good", "good"] + ["good", "bad"] * 19
    >>> find_label_errors(texts, labels)[["row", "label", "suggested"]]
       row label suggested
    0    1  good       bad
    """
    if not (is_count(cv, minimum=2) or (isinstance(cv, str) and cv == "auto")):
        raise ValueError(f"cv must be 'auto' or a number of folds, at least 2; got {cv!r}.")
    if estimator is not None and not hasattr(estimator, "predict_proba"):
        wanted = "a classifier with predict_proba, such as make_recipe gives"
        raise ValueError(f"estimator must be {wanted}; got {estimator!r}.")
    table = check_table(fill_missing_texts(X := as_pandas(X)))
    check_labels_match(table, y)
    codec = LabelCodec.learn(y)
    codes, is_blank = codec.encode(y, len(table)), blank_rows(table)
    # Rows with no text are no copies of each other.
    apart = -1 - np.arange(len(table))
    groups = pd.factorize(np.where(is_blank, apart, group_duplicates(table)))[0]
    usual = 10 if estimator is None and len(table) <= _FEW_ROWS else 5
    n_folds = usual if cv == "auto" else int(cv)
    models, inputs = _prepare(estimator, table)
    given = Rows.given_to(clone(models[0]), inputs, y, sample_weight, **fit_params)
    data = replace(given, codec=codec)
    folds = data.folds(groups, n_folds, draw_seed(random_state))
    if not folds:
        raise ValueError("There are too few distinct texts to judge some by the rest. Add rows.")

    truth = one_hot(codes, len(codec.classes))
    # A row that no fold can spare keeps its label.
    probabilities = truth.astype(float)
    for fits in zip(*(cross_fit(model, data, folds) for model in models), strict=True):
        answers = [predict_scores(model, take_rows(inputs, held), codec) for held, model in fits]
        probabilities[fits[0][0]] = np.mean(answers, axis=0)
    similar = _find_similar_classes(truth, probabilities, codec.classes)
    if estimator is None and not codec.multilabel:
        probabilities = _smooth(probabilities, models[0][0].fit_transform(inputs))

    copies = np.where(is_blank, apart, pd.factorize(same_text_keys(table))[0])
    min_labels = int(codec.multilabel and truth.any(axis=1).all())
    suggested = replace(codec, min_labels=min_labels).choose(probabilities)
    conflicts = _find_conflicts(codes, copies)
    differs = (suggested != codes).reshape(len(codes), -1).any(axis=1)
    if estimator is None or reads_only_text(estimator):
        differs &= ~is_blank
    gaps = abs(truth - probabilities)
    scores = gaps.max(axis=1) if codec.multilabel else gaps[truth]
    rows = np.flatnonzero(differs | (conflicts >= 0))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    found = pd.DataFrame(
        {
            "row": rows,
            "label": _name(codes[rows], codec),
            "suggested": _name(suggested[rows], codec),
            "score": scores[rows],
            "conflicts_with": pd.Series(conflicts[rows], dtype="Int64").mask(lambda c: c < 0),
        }
    )
    own = X if isinstance(X, pd.DataFrame) else pd.DataFrame({"text": table}, dtype=object)
    own = _own_columns(own, y, list(found)).iloc[rows].reset_index(drop=True)
    found = pd.concat([found, own], axis=1)
    found.attrs["similar_classes"] = similar
    return found


def _prepare(estimator: Any, table: Any) -> tuple[list[Any], Any]:
    """The models whose mean judges the labels, and their X."""
    if isinstance(table, pd.DataFrame) and (estimator is None or reads_only_text(estimator)):
        table = text_columns(table)
    if estimator is not None:
        return [estimator], table
    # The two err on different rows, while a wrong label surprises both.
    recipe = make_recipe("tfidf-svm")
    bayes = clone(recipe[1:]).set_params(clf=NaiveBayesClassifier(random_state=0))
    return [recipe[1:], bayes], recipe[0].fit_transform(table)


def _smooth(probabilities: np.ndarray, terms: Any) -> np.ndarray:
    """Weigh each row's answer by the answers on the other rows that share its terms.

    A label that suits those rows is a hard case more often than a wrong one.
    """
    frequencies = terms.getnnz(axis=0)
    shared = np.flatnonzero(frequencies > 1)
    links = terms[:, shared] @ sparse.diags(frequencies[shared] ** -0.5, shape=(len(shared),) * 2)
    own = np.asarray(links.multiply(links).sum(axis=1))
    blocks = np.array_split(probabilities, -(-probabilities.shape[1] // _CLASSES_AT_ONCE), axis=1)
    votes = np.hstack([links @ (links.T @ block) - own * block for block in blocks])
    # A large class has more votes everywhere, which the probabilities have allowed for already.
    lift = votes.clip(0) / probabilities.mean(axis=0).clip(1e-9) + 1e-6
    smoothed = probabilities * lift
    return smoothed / smoothed.sum(axis=1, keepdims=True)


def _name(codes: np.ndarray, codec: LabelCodec) -> pd.Series:
    labels = LabelCodec(codec.classes, "lists" if codec.multilabel else "single").decode(codes)
    return pd.Series(labels, dtype=object if labels.dtype.kind in "OU" else None)


def _own_columns(table: pd.DataFrame, y: Any, taken: list[str]) -> pd.DataFrame:
    """X's columns under names that are free, but for one that only repeats the labels."""
    has_labels = list(table.columns).count("label") == 1
    if has_labels and list(map(str, table["label"])) == list(map(str, y)):
        table = table.drop(columns="label")
    names = []
    for name in table.columns:
        free = name
        while free in taken or (free != name and free in table.columns):
            free = f"{free}_"
        names.append(free)
    return table.set_axis(names, axis=1)


def _find_conflicts(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the first copy of it that has another label, or -1."""
    labels = codes if codes.ndim == 1 else np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    rows = pd.Series(np.arange(len(groups)))
    firsts = rows.groupby(groups).transform("first").to_numpy()
    differs = labels != labels[firsts]
    first_to_differ = rows.where(differs).groupby(groups).transform("first")
    return np.where(differs, firsts, first_to_differ.fillna(-1).astype(int))


def _find_similar_classes(
    truth: np.ndarray, probabilities: np.ndarray, classes: np.ndarray
) -> list[dict[str, Any]]:
    """Pairs whose rows give the other class nearly as much probability as their own.

    The measure is a root of the odds ratio, so a large class and its small twin reach 1 too.
    """
    sizes = truth.sum(axis=0)
    kept = np.flatnonzero(sizes >= _FEWEST_ROWS_TO_COMPARE)
    if len(kept) < 2:
        return []
    mass = np.array([probabilities[truth[:, column]].mean(axis=0)[kept] for column in kept])
    own = np.maximum(mass.diagonal(), 1e-12)
    confusion = np.minimum(np.sqrt(mass * mass.T / np.outer(own, own)), 1)
    np.fill_diagonal(confusion, 0)
    # Where a model has learnt little, every pair is confused. A class names only its nearest.
    pairs = {tuple(sorted(pair)) for pair in enumerate(confusion.argmax(axis=1).tolist())}
    names = classes[kept].tolist()
    return [
        {"first": names[a], "second": names[b], "confusion": float(confusion[a, b])}
        for a, b in sorted(pairs, key=lambda pair: (-confusion[pair], pair))
        if confusion[a, b] >= _LEAST_CONFUSION
    ]
