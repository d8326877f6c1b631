"""Labels that are paths, such as "billing/refund": falling back a level, and scores by level."""

from typing import Any

import numpy as np
import pandas as pd

from sktext.base.levels import add_up, check_separator, cut_paths
from sktext.selection.outcomes import Outcomes


def score_levels(model: Any, X: Any, y: Any, level_separator: str = "/") -> pd.DataFrame:
    """Score a model's answers down to each level, on rows that it was not trained on.

    A path that ends sooner counts whole at the levels below.

    Parameters
    ----------
    model : fitted classifier
    X : texts, or a DataFrame with `text` and optionally `title`
    y : labels
        Paths, such as "billing/refund".
    level_separator : str, default="/"

    Returns
    -------
    DataFrame
        For each `level`, from 1: the number of `classes`, the `accuracy` and the `macro_f1`.

    See Also
    --------
    HierarchicalClassifier : Learns a model for each level.
    triage : Answers with a shorter path when unsure.

    Examples
    --------
    >>> from sktext import make_recipe, score_levels
    >>> labels = ["billing/refund", "billing/invoice", "parcel/late"]
    >>> model = make_recipe("tfidf-svm").fit(["my refund", "my invoice", "late parcel"], labels)
    >>> score_levels(model, ["refund", "refund"], labels[:2])["accuracy"].tolist()
    [1.0, 0.5]
    """
    from sktext.reporting.scores import judge

    return tabulate_levels(judge(model, X, y), level_separator)


def tabulate_levels(outcomes: Outcomes, separator: str) -> pd.DataFrame:
    check_separator(outcomes.classes, separator)
    rows = []
    for names, parents in cut_paths(outcomes.classes, separator):
        truth, chosen = (add_up(part, parents) > 0 for part in (outcomes.truth, outcomes.chosen))
        level = Outcomes(names, outcomes.multilabel, truth, chosen)
        scores = {metric: level.score(metric) for metric in ("accuracy", "macro_f1")}
        rows.append({"classes": len(names), **scores})
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="level"))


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
