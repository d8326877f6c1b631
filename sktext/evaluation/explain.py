"""Why a model gave its answer: by exact contributions, by attention or by occlusion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.text import Text
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from sktext.base.abilities import Ability, can
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import check_table, check_texts, has_titles, object_array
from sktext.base.state import SavedByName, public
from sktext.base.tokens import TITLE_END, WeightedSpan
from sktext.classifiers.coefficients import LinearModel
from sktext.compose.nesting import (
    all_steps,
    extra_columns,
    find,
    transform_through,
    unwrap,
    wrappers,
)
from sktext.compose.scores import answer, classes_of, predict_scores
from sktext.features.hashing import NgramHasher
from sktext.features.tfidf import TfidfWeighter
from sktext.features.word2vec import Word2VecEmbedder
from sktext.meta.columns import as_strings
from sktext.meta.wrapper import fill_missing_texts
from sktext.preprocessing.sentences import sentence_spans
from sktext.preprocessing.tokenizer import JiebaTokenizer
from sktext.system.messages import escape_controls

_MEANINGS = {
    "contributions": "exact contributions to the score",
    "attention": "attention: where the model looked, not what it concluded",
    "occlusion": "occlusion: what the answer loses without each span",
}
_FOR, _AGAINST, _LOOKED = (0, 150, 130), (220, 110, 30), (90, 120, 230)
# Spans under this share of the heaviest stay plain.
_FAINTEST = 0.05

# Each span costs one prediction of the whole text, so a long text gets fewer and wider spans.
_CHARACTERS_TO_PREDICT = 500_000
_FEWEST_SPANS, _MOST_SPANS = 8, 200

_LINEAR = (LinearModel, LinearSVC, LogisticRegression, SGDClassifier)
_FEATURIZERS = [TfidfWeighter], [NgramHasher], [Word2VecEmbedder], [Word2VecEmbedder, TfidfWeighter]


class WeightedColumn(NamedTuple):
    """A cell of a table's row, as a text, and how far it moves a class's log-odds."""

    name: str
    value: str
    weight: float


@public
@dataclass(frozen=True, repr=False)
class Explanation(metaclass=SavedByName):
    """Which spans of a text drove a prediction. Notebooks and `rich.print` show it in colour.

    Attributes
    ----------
    text : str
        A title is followed by a line break and its body.
    label : str or int
        The class that is explained.
    probability : float or None
    method : {"contributions", "attention", "occlusion"}
    spans : tuple
        In order, and apart, each with ``text``, ``start``, ``end`` and ``weight``. A positive
        weight speaks for the label. Attention is never negative, and has no side.
    columns : tuple
        For a model with columns, each with ``name``, ``value`` and ``weight``, which is
        in log-odds. The weightiest comes first.

    See Also
    --------
    explain : Makes them.

    Examples
    --------
    >>> from sktext import explain, make_recipe
    >>> model = make_recipe("tfidf-svm").fit(["tasty soup", "awful soup"], ["good", "bad"])
    >>> span = explain(model, ["An AWFUL soup"])[0].top(1)[0]
    >>> span.text, span.start, span.end
    ('AWFUL', 3, 8)
    """

    text: str
    label: Any
    probability: float | None
    method: str
    spans: tuple[WeightedSpan, ...]
    columns: tuple[WeightedColumn, ...] = ()

    def top(self, n: int = 5) -> list[WeightedSpan]:
        """The spans that speak most for the label, the strongest first."""
        telling = [span for span in self.spans if span.weight > 0 and span.text.strip()]
        return sorted(telling, key=lambda span: -span.weight)[:n]

    @property
    def heading(self) -> str:
        return self._heading(_MEANINGS[self.method])

    def _heading(self, meaning: str) -> str:
        share = "" if self.probability is None else f" {self.probability:.4f}"
        return escape_controls(f"{self.label}{share} ({meaning})")

    def __repr__(self) -> str:
        parts = [f"{span.text[:40]!r} {span.weight:.3g}" for span in self.top()]
        parts += [f"{c.name!r}={c.value[:40]!r} {c.weight:.3g}" for c in self.columns[:5]]
        return f"<Explanation: {self.heading}: {', '.join(parts)}>"

    def __rich__(self) -> Text:
        shown = Text.assemble((self.heading, "bold"), "\n")
        for piece, colour, strength in self._pieces():
            tint = ",".join(str(round(255 - (255 - part) * strength)) for part in colour)
            shown.append(piece, f"#000000 on rgb({tint})" if strength else None)
        return shown

    def _repr_html_(self, meaning: str | None = None) -> str:
        heading = self._heading(meaning or _MEANINGS[self.method])
        marked = "".join(
            f'<span style="background:rgba{(*colour, round(strength, 2))}">{escape(piece)}</span>'
            if strength
            else escape(piece)
            for piece, colour, strength in self._pieces()
        )
        # The classes keep a notebook from reading "$" as mathematics.
        return (
            f'<div class="explanation tex2jax_ignore mathjax_ignore"><b>{escape(heading)}</b>'
            '<p style="white-space:pre-wrap;overflow-wrap:anywhere;max-height:16em;overflow:auto">'
            f"{marked}</p></div>"
        )

    def _pieces(self) -> Iterator[tuple[str, tuple[int, int, int], float]]:
        """The whole text, piece by piece, each with its colour and that colour's strength."""
        heaviest, position = max((abs(span.weight) for span in self.spans), default=0), 0
        for span in self.spans:
            if abs(span.weight) > _FAINTEST * heaviest:
                side = _FOR if span.weight > 0 else _AGAINST
                colour = _LOOKED if self.method == "attention" else side
                yield _shown(self.text[position : span.start]), colour, 0
                yield _shown(span.text), colour, 0.7 * abs(span.weight) / heaviest
                position = span.end
        yield _shown(self.text[position:]), _FOR, 0
        heaviest = max([1, *(abs(column.weight) for column in self.columns)])
        for name, value, weight in self.columns:
            cell = escape_controls(f"{name} = {value[:80] or '(empty)'}")
            strength = 0.7 * abs(weight) / heaviest * (abs(weight) > _FAINTEST * heaviest)
            yield "\n", _FOR, 0
            yield f"{cell} ({weight:+.2f})", _FOR if weight > 0 else _AGAINST, strength


class Explanations(list[Explanation]):
    """A list that a notebook shows as its items."""

    def _repr_html_(self) -> str:
        return "".join(explanation._repr_html_() for explanation in self)


def _shown(text: str) -> str:
    return escape_controls(text.replace("\r\n", "\n"), keep="\n\t")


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
    may_lack_texts = extra_columns(model) or wrappers(model)
    X: Any = check_table(fill_missing_texts(texts) if may_lack_texts else texts)
    wholes = check_texts(X)
    if not wholes:
        return Explanations()
    chosen, probabilities, _ = answer(model, X)
    ranks = predict_scores(model, X) if probabilities is None else probabilities + chosen
    columns = ranks.argmax(axis=1)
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
            spans = _contributions(steps, text, title_length, inner_classes.index(name))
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
    tokenizer, featurizers = _split(steps)
    is_linear = list(map(type, featurizers)) in _FEATURIZERS and isinstance(steps[-1], _LINEAR)
    is_linear &= isinstance(tokenizer, JiebaTokenizer)
    possible = ["contributions"] * is_linear + ["attention"] * attends + ["occlusion"]
    if method != "auto" and method not in possible:
        raise ValueError(f"Here, method must be auto or {' or '.join(possible)}; got {method!r}.")
    return possible[0] if method == "auto" else method


def _attention(network: Any, text: str) -> list[WeightedSpan]:
    """Where a sentence has tokens, they share its weight."""
    spans = []
    for outer in network.attention([text])[0]:
        spans += [t._replace(weight=t.weight * outer.weight) for t in outer.tokens] or [outer]
    return spans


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


def _contributions(
    steps: list[Any], text: str, title_length: int | None, column: int
) -> list[WeightedSpan]:
    """With the intercept, the weights sum to the class's score. An n-gram's tokens share alike."""
    tokenizer, featurizers = _split(steps)
    located = _locate(tokenizer, text, title_length)
    tokens = [token for token, _, _ in located]
    features = transform_through(featurizers, object_array([tokens]))
    coef = _class_coef(steps[-1], column)
    if isinstance(features, EmbeddedDocuments):
        rows = features.vector_rows[features.tokens.ids]
        weights = np.where(rows >= 0, features.vectors[rows] @ coef, 0)
        weights *= 1 if features.weights is None else features.weights
        weights /= max((rows >= 0).sum(), 1) if features.pooling == "mean" else 1
    else:
        columns, positions = featurizers[0].locate(tokens)
        terms, which, repeats = np.unique(columns, return_inverse=True, return_counts=True)
        shares = features[:, terms].toarray()[0] * coef[terms] / repeats
        weights = np.bincount(positions, shares[which], len(tokens))
    return [
        WeightedSpan(text[start:end], start, end, weight)
        for (_, start, end), weight in zip(located, weights.tolist(), strict=True)
    ]


def _class_coef(model: Any, column: int) -> np.ndarray:
    is_ours = isinstance(model, LinearModel)
    is_binary = len(model.intercept_ if is_ours else model.coef_) == 1
    row, sign = (0, 1 if column else -1) if is_binary else (column, 1)
    return sign * (model.class_coef(row) if is_ours else model.coef_[row])


def _split(steps: list[Any]) -> tuple[Any, list[Any]]:
    if isinstance(steps[0], JiebaTokenizer):
        return steps[0], steps[1:-1]
    return getattr(steps[0], "tokenizer_", None), steps[:-1]


def _locate(
    tokenizer: JiebaTokenizer, text: str, title_length: int | None
) -> list[tuple[str, int, int]]:
    if title_length is None or tokenizer.titles != "apart":
        return tokenizer.locate(text)
    body = title_length + bool(title_length)
    return [
        *tokenizer.locate(text[:title_length]),
        (TITLE_END, title_length, body),
        *((token, body + a, body + b) for token, a, b in tokenizer.locate(text[body:])),
    ]
