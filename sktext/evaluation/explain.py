"""Why a model gave its answer, by the most faithful method that the model allows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from sktext.base.abilities import Ability, can
from sktext.base.inputs import check_table, check_texts, has_titles
from sktext.base.tokens import WeightedSpan
from sktext.compose.nesting import (
    all_steps,
    extra_columns,
    find,
    unwrap,
    wrappers,
)
from sktext.compose.scores import answer, classes_of, predict_scores
from sktext.evaluation.contributions import contributions, is_linear
from sktext.evaluation.explanation import Explanation, Explanations, WeightedColumn
from sktext.meta.column_features import as_strings
from sktext.meta.wrapper import fill_missing_texts
from sktext.preprocessing.sentences import sentence_spans
from sktext.preprocessing.tokenizer import JiebaTokenizer

# Each span costs one prediction of the whole text, so a long text gets fewer and wider spans.
_CHARACTERS_TO_PREDICT = 500_000
_FEWEST_SPANS, _MOST_SPANS = 8, 200


def explain(model: Any, texts: Any, *, label: Any = None, method: str = "auto") -> Explanations:
    """Find the spans of each text that drove its prediction.

    Parameters
    ----------
    model : fitted classifier of texts
    texts : texts, or a DataFrame with `text` and optionally `title`
        With any other columns that the model was fitted on, whose part is then shown too.
    label : optional
        The class to explain. By default it is each text's likeliest.
    method : {"auto", "contributions", "attention", "occlusion"}, default="auto"
        "auto" is exact contributions for a linear model on n-grams or word vectors, attention for
        HAN and chunked BERT, and otherwise occlusion, which works on any model. Attention is the
        same for every class, so with a `label` occlusion takes its place.

    Returns
    -------
    list of Explanation

    See Also
    --------
    Explanation : What each result holds.

    Examples
    --------
    >>> from sktext import explain, make_recipe
    >>> model = make_recipe("tfidf-svm").fit(["这家好吃", "这家难吃"], ["good", "bad"])
    >>> [(e.label, e.method, e.top(1)[0].text) for e in explain(model, ["面条难吃"])]
    [('bad', 'contributions', '难吃')]
    """
    if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise ValueError("explain needs a classifier with predict_proba or decision_function.")
    classes, inner = classes_of(model).tolist(), unwrap(model)
    steps, inner_classes = all_steps(inner), classes_of(inner).tolist()
    novelties = {w.unknown_label: w.novelty for w in find(model, Ability.OPEN_SET, main_only=True)}
    method = _choose_method(steps, method, has_label=label is not None)
    X: Any = check_table(
        fill_missing_texts(texts) if extra_columns(model) or wrappers(model) else texts
    )
    wholes = check_texts(X)
    if not wholes:
        return Explanations()
    chosen, probabilities, _ = answer(model, X)
    columns = (
        predict_scores(model, X) if probabilities is None else probabilities + chosen
    ).argmax(axis=1)
    if label is not None:
        if str(label) not in (names := list(map(str, classes))):
            raise ValueError(f"The model has no class {label!r}. Choose from {', '.join(names)}.")
        columns[:] = names.index(str(label))

    explanations, cells = Explanations(), _weigh_columns(model, X, [classes[c] for c in columns])
    for row, (text, column) in enumerate(zip(wholes, columns, strict=True)):
        name = classes[column]
        # A text is turned away by the wrapper, not by the model inside it.
        own = method if name in inner_classes and name not in novelties else "occlusion"
        if own == "contributions":
            title_length = len(X["title"][row]) if has_titles(X) else None
            spans = contributions(steps, text, title_length, inner_classes.index(name))
        elif own == "attention":
            spans = _attention(steps[0], text)
        else:
            score = novelties.get(name, partial(_log_odds, model, column))
            spans = occlude(score, X[row : row + 1])
        share = None if probabilities is None else float(probabilities[row, column])
        explanations.append(Explanation(text, name, share, own, _merge(text, spans), cells[row]))
    return explanations


def _weigh_columns(model: Any, X: Any, labels: list[Any]) -> list[tuple[WeightedColumn, ...]]:
    """For each row, what its other columns say for its label."""
    rows: list[list[WeightedColumn]] = [[] for _ in labels]
    for wrapper in find(model, Ability.COLUMNS, main_only=True):
        weights, classes = wrapper.column_weights(X), wrapper.classes_.tolist()
        for n, name in enumerate(wrapper.columns_):
            for row, cell in enumerate(as_strings(X[name])):
                if labels[row] in classes:
                    weight = float(weights[row, n, classes.index(labels[row])])
                    rows[row].append(WeightedColumn(str(name), cell, weight))
    return [tuple(sorted(row, key=lambda column: -abs(column.weight))) for row in rows]


def _choose_method(steps: list[Any], method: str, has_label: bool) -> str:
    # A step before the network, such as a cleaner, would move the spans.
    attends = len(steps) == 1 and can(steps[0], Ability.ATTENTION) and not has_label
    possible = ["contributions"] * is_linear(steps) + ["attention"] * attends + ["occlusion"]
    if method != "auto" and method not in possible:
        raise ValueError(f"Here, method must be auto or {' or '.join(possible)}; got {method!r}.")
    return possible[0] if method == "auto" else method


def _attention(network: Any, text: str) -> list[WeightedSpan]:
    """Where a sentence has tokens, they share its weight."""
    return [
        span
        for outer in network.attention([text])[0]
        for span in [t._replace(weight=t.weight * outer.weight) for t in outer.tokens] or [outer]
    ]


def _merge(text: str, spans: list[WeightedSpan]) -> tuple[WeightedSpan, ...]:
    """Add up spans that overlap, such as a word and its characters."""
    merged: list[WeightedSpan] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if merged and span.start < merged[-1].end:
            _, start, end, weight, _ = merged.pop()
            end = max(end, span.end)
            span = WeightedSpan(text[start:end], start, end, weight + span.weight)
        merged.append(span)
    return tuple(span for span in merged if span.text or span.weight)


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


def _log_odds(model: Any, column: int, X: Any) -> np.ndarray:
    """Unlike probabilities, they never saturate."""
    scores = predict_scores(model, X)[:, column]
    return logit(scores.clip(1e-15, 1 - 1e-15)) if hasattr(model, "predict_proba") else scores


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
