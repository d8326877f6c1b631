"""Classifying by the classes' names, with no labelled rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import check_texts, object_array
from sktext.base.labels import LabelCodec
from sktext.base.params import refuse
from sktext.base.state import installed_versions, public
from sktext.classifiers.heads import (
    Head,
    describe_classes,
    link_neighbours,
    mean_confidence,
    sample_distinct,
    sharpen,
    spread,
    with_confidence,
)
from sktext.encoders import fit_embedder
from sktext.system.messages import warn

# Cosines are multiplied by this to give logits.
_SCALE = 20.0
_N_ROUNDS = 3
# A class's centre moves up to this far from its name to its texts, and half as far with few.
_MOST_TRUST, _FEW_TEXTS = 0.7, 5
# Some names are near to every text, so biases even out the classes' sizes: at 1, completely.
_EVENING_OUT = 0.5
_CATCH_ALLS = {"other", "others", "misc", "none", "unknown", "其他", "其它"}


@public
@dataclass(eq=False, repr=False)
class ZeroShotClassifier(LabelledClassifier, BaseEstimator):
    """Gives a text the class whose name or description is nearest to it in meaning.

    `fit` takes texts without labels, and moves each class from its name towards the texts that
    gather around it. The probabilities rank the answers, but no label has calibrated them. It needs
    the extra ``bert``.

    Parameters
    ----------
    classes : list of str, or dict from label to description, optional
        A name such as ``card_arrival`` is read as words. None takes the names that y holds, and
        nothing else from y, so that it can be compared with other models.
    encoder : str, path or BertEmbedder, default="auto"
        A sentence encoder's name or folder, of which the saved model holds a copy. "auto" chooses
        by the texts' language and the device, and names its choice before a download.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA or MPS if it passes a trial.
    verbose : int, default=0
        If not 0, always name the encoder that "auto" takes.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    descriptions_ : list of str
        What the encoder read for each.
    embedder_ : BertEmbedder
    encoder_source_ : str
        The name or the folder of the encoder that was taken.
    coef_, intercept_ : ndarray
        The logits are linear in the vectors of `embed`.

    See Also
    --------
    suggest_rows : Which rows to label first.
    EncoderClassifier : Far more accurate, once each class has a few labels.

    Examples
    --------
    >>> from sktext import ZeroShotClassifier
    >>> classes = {"food": "面条好吃", "money": "股票基金"}
    >>> model = ZeroShotClassifier(classes, encoder=encoder_folder)
    >>> model.fit(["面条", "基金"]).predict(["好吃面条"]).tolist()
    ['food']
    """

    _abilities = Ability.ZERO_SHOT | Ability.TORCH | Ability.EMBEDS

    __metadata_request__fit = {"X_val": UNUSED, "y_val": UNUSED}  # noqa: RUF012

    classes: Any = None
    _: KW_ONLY
    encoder: Any = "auto"
    device: Any = "auto"
    verbose: int = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from up to 20,000 of these texts. With none, the names alone decide."""
        classes, names = self._name_classes(y)
        texts = sample_distinct([text for text in check_texts(X) if text.strip()], seed=0)
        embedder = fit_embedder(
            self.encoder,
            texts + names,
            device=self.device,
            verbose=self.verbose,
            embed_encoder=True,
        )
        vectors = embedder.embed(names + texts)
        centre = vectors.mean(axis=0)
        vectors = normalize(vectors - centre)
        self.coef_, self.intercept_ = _find_centres(vectors[: len(names)], vectors[len(names) :])
        self.embedder_, self.centre_, self.descriptions_ = embedder, centre, names
        self.label_names_, self.label_form_ = classes, "single"
        self.n_training_rows_, self.fitted_with_ = len(texts), dict(installed_versions())
        return self

    @property
    def encoder_source_(self) -> str:
        return self.embedder_.encoder_source_

    def embed(self, X: Any) -> np.ndarray:
        """Return each text's vector, of length 1."""
        check_is_fitted(self)
        vectors = self.embedder_.embed(X) - self.centre_
        return normalize(vectors) if len(vectors) else vectors

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability."""
        return softmax(self.embed(X).astype(float) @ self.coef_.T + self.intercept_, axis=1)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows `device`."""
        super().set_params(**params)
        if "device" in params and hasattr(self, "embedder_"):
            self.embedder_.set_params(device=self.device)
        return self

    def _name_classes(self, y: Any) -> tuple[np.ndarray, list[str]]:
        given = self.classes
        if given is None and y is None:
            raise refuse(self, "classes", "a list of names, such as ['refund', 'delivery']")
        if not isinstance(given, list | tuple | np.ndarray | pd.Series | pd.Index | Mapping | None):
            raise refuse(self, "classes", "a list of names, or a dict from label to description")
        if isinstance(given, pd.Series) and given.index.inferred_type == "string":
            raise ValueError(
                "classes is a Series with texts in its index too. Pass classes.to_dict() if it "
                "describes those labels, or classes.tolist() if its values are the labels."
            )
        descriptions = given if isinstance(given, Mapping) else {}
        if not all(isinstance(text, str) for text in descriptions.values()):
            raise refuse(self, "classes", "a dict whose values are texts")
        if given is not None and len(set(map(str, given))) < 2:
            raise refuse(self, "classes", "at least two names")
        codec = LabelCodec.learn(y if given is None else object_array(list(given)))
        if codec.multilabel:
            raise ValueError(
                "ZeroShotClassifier gives one label a row. Name the classes in a flat list, or "
                "use EncoderClassifier on labelled rows."
            )
        names = describe_classes(codec.classes, descriptions)
        counts = Counter(names)
        for label, name in zip(codec.classes.tolist(), names, strict=True):
            if counts[name] > 1 or not any(map(str.isalpha, name)):
                problem = "reads the same as another" if counts[name] > 1 else "has no words"
                raise ValueError(
                    f"The class {label!r} {problem}, so nothing tells which texts are its. "
                    "Describe the classes, as in classes={1: 'a complaint', 2: 'praise'}."
                )
            if name.lower() in _CATCH_ALLS:
                warn(
                    f"The class {label!r} will get few of its texts, since none resembles that "
                    "name. Leave it out, and take the answers of low probability as its own."
                )
        return codec.classes, names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.classifier_tags.multi_label = False
        return tags


def _find_centres(names: np.ndarray, texts: np.ndarray) -> Head:
    """Alternate between answers, smoothed over neighbours, and the centres that they give."""
    if len(texts) <= len(names):
        return _SCALE * names, np.zeros(len(names))
    graph, centres = link_neighbours(texts), names
    for _ in range(_N_ROUNDS):
        logits = _SCALE * texts @ centres.T
        shares = sharpen(spread(graph, softmax(logits + _even_out(logits), axis=1)))
        sizes = shares.sum(axis=0)[:, None]
        trust = _MOST_TRUST * sizes / (sizes + _FEW_TEXTS)
        centres = normalize(trust * normalize(shares.T @ texts) + (1 - trust) * names)
    head = _SCALE * centres, _even_out(_SCALE * texts @ centres.T)
    # Agreeing with its own answers is no reason to be surer of them.
    confidence = mean_confidence(softmax(_SCALE * texts @ names.T, axis=1), multilabel=False)
    return with_confidence(head, texts, confidence, multilabel=False)


def _even_out(logits: np.ndarray) -> np.ndarray:
    """Biases that lessen the differences between the classes' sizes."""
    biases = np.zeros(logits.shape[1])
    for _ in range(10):
        sizes = softmax(logits + biases, axis=1).sum(axis=0) + 1
        biases = _EVENING_OUT * (biases - np.log(sizes / sizes.mean()))
    return biases
