"""Titles in competition with bodies."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import pipeline
from sklearn.base import clone

from sktext.base.abilities import Ability
from sktext.base.duplicates import group_duplicates
from sktext.base.inputs import (
    check_labels_match,
    check_not_empty,
    check_texts,
    check_titled_texts,
    check_unlabelled,
    has_titles,
)
from sktext.base.params import draw_seed, refuse
from sktext.base.state import public
from sktext.classifiers.competition import Competition, CompetitionClassifier
from sktext.classifiers.han import HANClassifier
from sktext.classifiers.networks import BiGRUClassifier, BiLSTMClassifier, TextCNNClassifier
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.nesting import find
from sktext.compose.pipeline import Pipeline
from sktext.features.word2vec import Word2VecEmbedder
from sktext.preprocessing.sentences import sentence_spans
from sktext.preprocessing.tokenizer import JiebaTokenizer

_SIDES = ("title", "body")
_SHARED_PARAMS = ("max_epochs", "class_weight", "device", "verbose", "random_state")


def make_mtc() -> Pipeline:
    """The paper's multi-model title classifier: four networks in competition."""
    members = [
        ("cnn", TextCNNClassifier(kernel_sizes=(3,), n_filters=128)),
        ("textcnn", TextCNNClassifier(n_filters=128)),
        ("bilstm", BiLSTMClassifier()),
        ("bigru", BiGRUClassifier()),
    ]
    return Pipeline(
        [
            ("tok", JiebaTokenizer("mixed")),
            ("w2v", Word2VecEmbedder(200, window=10)),
            ("clf", CompetitionClassifier(members, calibrate=True)),
        ]
    )


@public
@dataclass(eq=False, repr=False)
class TSOHHANClassifier(Competition):
    """A model of titles in competition with a model of bodies (Che et al.).

    X is a DataFrame with `title` and `text`, or plain texts, whose first sentence serves as the
    title. The more confident side gives a row's probabilities. A row with no title, or no body,
    is decided by the other side. `winners` gives "title" or "body" for each row.

    Parameters
    ----------
    title_model : classifier of texts, optional
        None is MTC, as in the recipe ``mtc``. Give one to tune it as ``title_model__param``.
    body_model : classifier of texts, optional
        None is HAN-WC: ``HANClassifier(unit="mixed")``.
    calibrate : bool, default=True
        Give each side a temperature before they compete. The paper doesn't.
    validation_fraction : float, default=0.1
        The share of rows held out, once, for that and for every network's early stopping.
    max_epochs, class_weight, device, verbose, random_state
        As in `TextCNNClassifier`. Unless left at their defaults, they are handed to every part
        of both sides that has such a parameter.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    title_model_, body_model_ : classifier or None
        None if that side had fewer than two classes to learn from.
    scales_ : dict from side to float
        Each side's inverse temperature.

    See Also
    --------
    HANClassifier : The default model of bodies.
    CompetitionClassifier : The same contest, between any models.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import TSOHHANClassifier
    >>> X = pd.DataFrame({"title": ["国足获胜", "股市大跌"], "text": ["比赛精彩", "成交低迷"]})
    >>> model = TSOHHANClassifier(max_epochs=2).fit(X, ["sport", "finance"])
    >>> model.winners(pd.DataFrame({"title": ["股市", ""], "text": ["", "比赛"]})).tolist()
    ['title', 'body']
    """

    title_model: Any = None
    body_model: Any = None
    _: KW_ONLY
    calibrate: bool = True
    max_epochs: int | str = "auto"
    class_weight: Any = None
    device: Any = "auto"
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit each side on the rows that have it, the unlabelled ones too."""
        self._check_params()
        self.__dict__.pop("scales_", None)
        frame = _read_sides(X)
        check_not_empty(len(frame))
        rows = Rows.given_to(self, frame, y, sample_weight, X_val, y_val, unlabelled)
        rows = replace(rows, unlabelled=check_unlabelled(rows.unlabelled, _read_sides))
        if X_val is not None:
            check_labels_match(held := _read_sides(X_val), y_val)
            rows = replace(rows, validation=Rows(held, y_val))
        elif self.calibrate:
            # Of plain texts, the body is the whole text.
            groups = group_duplicates(X if has_titles(X) else frame["body"])
            rows = rows.hold_out(groups, self.validation_fraction, draw_seed(self.random_state))
        title_model = make_mtc() if self.title_model is None else self.title_model
        body_model = HANClassifier(unit="mixed") if self.body_model is None else self.body_model
        self.title_model_, title_scale = self._fit_side("title", title_model, rows)
        self.body_model_, body_scale = self._fit_side("body", body_model, rows)
        if self.title_model_ is None and self.body_model_ is None:
            raise ValueError(
                "Neither the rows with a title nor those with a body hold two classes. Add rows "
                "of a second class, with text."
            )
        self.scales_ = {"title": title_scale, "body": body_scale}
        return self

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """The fitted sides, as "title" and "body"."""
        sides = zip(_SIDES, (self.title_model_, self.body_model_), strict=True)
        return {side: model for side, model in sides if model is not None}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new `device` reaches the fitted networks too."""
        super().set_params(**params)
        if "device" in params and self.__sklearn_is_fitted__():
            for part in find(self, Ability.TORCH)[1:]:
                part.set_params(device=self.device)
        return self

    def _check_params(self) -> None:
        super()._check_params()
        for name, model in [("title_model", self.title_model), ("body_model", self.body_model)]:
            if model is not None and not hasattr(model, "predict_proba"):
                raise refuse(self, name, "None or a classifier of texts with predict_proba")

    @property
    def _abilities(self) -> Ability:
        """The default sides have word vectors."""
        has_default = self.title_model is None or self.body_model is None
        return Ability.TORCH | (Ability.LEARNS_UNLABELLED if has_default else Ability.NONE)

    def _fit_side(self, side: str, model: Any, rows: Rows) -> tuple[Any, float]:
        held, more = rows.validation and _rows_with(side, rows.validation), rows.unlabelled
        rows, codec = _rows_with(side, rows), self._codec
        if not rows.X or len(np.unique(codes := rows.codes, axis=0)) < 2:
            return None, 1.0
        if held and held.X:
            # Held-out rows of a class that this side never saw could only be errors.
            held_codes = codec.encode(held.y, len(held.X))
            known = (
                ~held_codes[:, ~codes.any(axis=0)].any(axis=1)
                if codec.multilabel
                else np.isin(held_codes, codes)
            )
            held = held.take(np.flatnonzero(known))
        texts = None if more is None else [text for text in more[side] if text]
        rows = replace(rows, validation=held if held and held.X else None, unlabelled=texts)
        model = fit_clone(self._configure(model), rows)
        return model, self._fit_scale(model, rows)

    def _configure(self, model: Any) -> Any:
        """Hand the shared parameters that were set to every part that has them."""
        model = clone(model)
        for key in model.get_params():
            name = key.rpartition("__")[2]
            if key == "verbose" and isinstance(model, pipeline.Pipeline):
                continue  # It would print the steps.
            if name in _SHARED_PARAMS and getattr(self, name) != getattr(TSOHHANClassifier, name):
                model.set_params(**{key: getattr(self, name)})
        return model

    def _entries(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        frame = _read_sides(X)
        models = self.named_estimators_
        entries = np.zeros((2, len(frame), len(self.classes_)))
        allowed = np.array([(frame[side] != "") & (side in models) for side in _SIDES], dtype=bool)
        # A row that neither side can take goes, whole, to a side that was trained.
        fallback = int("body" in models)
        needs_fallback = ~allowed.any(axis=0)
        allowed[fallback] |= needs_fallback
        for side, entry, rows in zip(_SIDES, entries, allowed, strict=True):
            if rows.any():
                texts = frame[side].where(~needs_fallback, frame["title"] + frame["body"])
                entry[rows] = self._tempered(side, texts[rows].tolist())
        return entries, allowed


def _read_sides(X: Any) -> pd.DataFrame:
    if has_titles(X):
        pairs = list(zip(*check_titled_texts(X), strict=True))
    else:
        pairs = [_split_title(text) for text in check_texts(X)]
    return pd.DataFrame([(a.strip(), b.strip()) for a, b in pairs], columns=_SIDES, dtype=object)


def _split_title(text: str) -> tuple[str, str]:
    """The first sentence, and the whole text, so that the body model misses nothing."""
    spans = sentence_spans(text.lstrip()[:1_000])
    return (text.lstrip()[slice(*spans[0])] if spans else ""), text


def _rows_with(side: str, data: Rows) -> Rows:
    return replace(data, X=data.X[side].tolist()).take(np.flatnonzero(data.X[side] != ""))
