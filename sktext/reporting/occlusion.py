"""What a model's answer loses when each span of a text is deleted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from sktext.base.inputs import check_texts, has_titles
from sktext.base.spans import WeightedSpan
from sktext.classifiers.contest import probabilities_of, readable_X
from sktext.preprocessing.sentences import sentence_spans
from sktext.preprocessing.tokenizer import JiebaTokenizer

# Each span costs one prediction of the whole text, so a long text gets fewer and wider spans.
_CHARACTERS_TO_PREDICT = 500_000
_FEWEST_SPANS, _MOST_SPANS = 8, 200


def occlude(score: Callable[[Any], np.ndarray], document: Any) -> list[WeightedSpan]:
    """How far `score`, which gives a number for each row of an X, falls on this one row."""
    [text] = check_texts(document)
    spans = _choose_spans(text)
    cuts = [(0, 0), *spans]

    def without_each(a: int, b: int) -> list[str]:
        return [text[a : min(start, b)] + text[max(end, a) : b] for start, end in cuts]

    X: Any = without_each(0, len(text))
    if isinstance(document, pd.DataFrame):
        X = document.iloc[[0] * len(cuts)].reset_index(drop=True)
        body_start = len(text) - len(X["text"][0])
        X["text"] = pd.Series(without_each(body_start, len(text)), dtype=object)
        if has_titles(X):
            X["title"] = pd.Series(without_each(0, len(X["title"][0])), dtype=object)
    whole, *without = score(X).tolist()
    return [
        WeightedSpan(text[start:end], start, end, whole - left)
        for (start, end), left in zip(spans, without, strict=True)
    ]


def class_score(model: Any, column: int, X: Any) -> np.ndarray:
    return class_scores(model, X)[:, column]


def class_scores(model: Any, X: Any) -> np.ndarray:
    """Log-odds, which unlike probabilities never saturate."""
    if not hasattr(model, "predict_proba"):
        scores = model.decision_function(readable_X(model, X))
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return logit(np.clip(probabilities_of(model, X), 1e-15, 1 - 1e-15))


def _choose_spans(text: str) -> list[tuple[int, int]]:
    """Words if they are few enough, and else sentences, or runs of them."""
    most = np.clip(_CHARACTERS_TO_PREDICT // max(len(text), 1), _FEWEST_SPANS, _MOST_SPANS)
    spans = [(start, end) for _, start, end in JiebaTokenizer().fit([]).locate(text)]
    # One character, such as "…", can make several tokens.
    spans = [b for a, b in zip([(0, 0), *spans], spans, strict=False) if b[0] >= a[1]]
    if len(spans) > most and len(sentences := sentence_spans(text)) >= _FEWEST_SPANS:
        spans = list(sentences)
    size = max(-(-len(spans) // most), 1)
    return [(spans[n][0], spans[n : n + size][-1][1]) for n in range(0, len(spans), size)]
