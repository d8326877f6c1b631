"""Classifying from a few labelled rows, or from the classes' names alone, with nothing tuned."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.estimator import LabelledClassifier, check_validation_pair
from sktext.base.inputs import (
    check_not_empty,
    check_sample_weight,
    check_texts,
    check_unlabelled,
    object_array,
)
from sktext.base.labels import LabelCodec, read_labels
from sktext.base.params import check_counts, check_flags, refuse
from sktext.base.state import installed_versions, public
from sktext.classifiers.evidence import Fitted, Labels, Pool, fit_head
from sktext.classifiers.heads import (
    MOST_UNLABELLED,
    check_descriptions,
    describe_classes,
    find_catch_alls,
    unit_rows,
    unmatched_labels,
)
from sktext.classifiers.views import FrozenViews
from sktext.compose.calibration import fit_scale
from sktext.compose.regression import to_probabilities
from sktext.features.letters import read_ngrams

# Fewer texts than this say too little of what is usual, so the names stand among them.
_FEWEST_TEXTS = 20
_TEXTS_AT_ONCE = 4_096


@dataclass(eq=False, repr=False, kw_only=True)
class FrozenViewsClassifier(FrozenViews, LabelledClassifier, BaseEstimator):
    """A linear head on frozen encoders' vectors and on n-grams, which `fit_head` finds."""

    max_unlabelled: int | str = "auto"

    def embed(self, X: Any) -> np.ndarray:
        """Return each text's vector, of length 1. With no encoder it has no columns."""
        check_is_fitted(self)
        texts = check_texts(X)
        return self._join(self._centre(self._read(texts)), len(texts))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        return to_probabilities(self._logits(X), self._codec.multilabel)

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        texts = check_texts(X)
        logits = np.empty((len(texts), len(self.classes_)))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            found = self.embed(some).astype(float) @ self.coef_.T + self.intercept_
            if self.ngram_steps_:
                found += read_ngrams(self.ngram_steps_, some) @ self.ngram_coef_
            logits[start : start + len(some)] = found
        if self.catch_all_.any():
            logits[:, self.catch_all_] = -logits[:, ~self.catch_all_].max(axis=1, keepdims=True)
        return logits

    @staticmethod
    def _join(views: list[np.ndarray], n_rows: int) -> np.ndarray:
        return np.hstack([np.zeros((n_rows, 0), np.float32), *views]) / max(len(views), 1) ** 0.5

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "max_unlabelled", minimum=0, also=["auto"])

    def _fit(
        self,
        labelled: list[str],
        targets: np.ndarray,
        weights: np.ndarray,
        unlabelled: list[str],
        descriptions: Mapping[Any, str] | None,
        keeps_pool: bool = False,
    ) -> tuple[Labels, Fitted]:
        """The classes are set. `targets` has a column for each."""
        self.descriptions_ = names = describe_classes(self.classes_, descriptions)
        is_other = find_catch_alls(self.classes_, names)
        is_other &= not is_other.all()
        has_words = np.array([any(map(str.isalpha, name)) for name in names]) & ~is_other
        given = set(labelled)
        others = {text for text in unlabelled if text.strip()} - given
        key = repr(self.get_params() | {"descriptions": None}), (everything := given | others)
        before, texts, pool = self.__dict__.pop("_live_pool", (None, [], None))
        if before != key or not given.issubset(texts) or len(everything) < _FEWEST_TEXTS:
            texts, pool = self._read_pool(given, others, names)
        if keeps_pool:
            self._live_pool = key, texts, pool
        pool.names = self._read_names(names, has_words)

        # Copies of a text are one row, or each would vouch for the others.
        places = {text: row for row, text in enumerate(texts)}
        rows, copies = np.unique(np.fromiter(map(places.get, labelled), int), return_inverse=True)
        weights = weights / weights.mean() if len(weights) else weights
        totals, shares = np.bincount(copies, weights), np.zeros((len(rows), len(names)))
        np.add.at(shares, copies, targets * weights[:, None])
        labels = Labels(rows, (shares / totals[:, None]).astype("f4"), totals.astype("f4"))
        is_unlabelled = np.array([text in others for text in texts])
        found = fit_head(pool, labels, is_unlabelled, is_other, self._codec.multilabel)

        *dense, self.ngram_coef_ = found.coefs
        self.coef_ = self._join([coef.T for coef in dense], len(names)) * len(dense)
        self.evidence_, self.n_unlabelled_ = found.weights, int(is_unlabelled.sum())
        # With several labels a row, one that no row has is as likely as that no other label is.
        self.catch_all_ = is_other & self._codec.multilabel & ~targets.any(axis=0)
        self.intercept_ = found.bias
        return labels, found

    def _read_pool(
        self, labelled: set[str], unlabelled: set[str], names: list[str]
    ) -> tuple[list[str], Pool]:
        """Fit all that needs no label. Return the texts that it read, and their views."""
        most: Any = MOST_UNLABELLED if self.max_unlabelled == "auto" else self.max_unlabelled
        ordered = sorted(labelled | unlabelled, key=_shuffled)
        others = [text for text in ordered if text in unlabelled]
        self._fit_readers(ordered, names, wants_prompt=bool(labelled))
        if self.embedders_ and self.max_unlabelled == "auto" and others:
            from sktext.encoders.readers import count_affordable

            starts = [text[: self.max_characters] for text in others[:100]]
            most = math.ceil(min(most, count_affordable(self._readers, starts)))
        left_out = set(others[most:])
        texts = [text for text in ordered if text not in left_out]
        if len(texts) < _FEWEST_TEXTS:
            texts = list(dict.fromkeys(texts + names))
        return texts, self._fit_pool(texts)

    def _read_names(self, names: list[str], has_words: np.ndarray) -> list[Any]:
        """Each view's vectors of the names. A number such as 3 says nothing of its class."""
        found: list[Any] = []
        for reader in self._readers:
            found += reader.read_names(names, self.centres_[len(found)])
        found = [None if each is None else unit_rows(each) for each in found]
        found.append(read_ngrams(self.ngram_steps_, names).toarray())
        is_read = [each is not None and has_words.any() for each in found]
        return [f * has_words[:, None] if r else None for f, r in zip(found, is_read, strict=True)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")


def _shuffled(text: str) -> bytes:
    """A random order that depends on nothing but the text, so that every fit samples alike."""
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


@public
@dataclass(eq=False, repr=False)
class FewShotClassifier(FrozenViewsClassifier):
    """Learns from a few rows a class, or none, and tunes nothing.

    It joins the classes' names, sentence vectors, a masked language model's reading of a prompt,
    n-grams and unlabelled texts. Each counts as far as it gets the labelled rows right without
    having seen their labels. A class such as "other" also takes the texts that fit no name.

    Parameters
    ----------
    encoder : str, path, BertEmbedder, a list of them, or None, default="auto"
        Names or folders of frozen encoders, of which the saved model holds copies. "auto" is a
        sentence encoder for the texts' language, and in Chinese a masked language model too; they
        are named before a download. They need the extra ``bert``. None uses n-grams alone.
    descriptions : dict from label to str, optional
        What the classes mean, where their names don't say. A label that y lacks becomes a class.
    max_characters : int, optional
        The encoders read only so much of a text, to save time. A masked language model never
        reads more than 96 tokens.
    max_unlabelled : int or "auto", default="auto"
        The most unlabelled texts to learn from. "auto" is 20,000, or on a CPU as many as one core
        can encode in about three minutes.
    warm_start : bool, default=False
        Keep the texts' features in memory. A fit on the same texts, of which others have labels,
        then takes about a second.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA or MPS if it passes a trial.
    verbose : int, default=0
        If not 0, always name the encoders that "auto" takes.

    Attributes
    ----------
    classes_ : ndarray
    descriptions_ : list of str
        What was read for each class.
    evidence_ : dict from str to float
        The weight that each source was given. 0 means that the labelled rows did not bear it out.
    n_unlabelled_ : int
        How many unlabelled texts it read.

    See Also
    --------
    AutoTextClassifier : With an encoder, weighs this against tuning.
    ZeroShotClassifier : The same model, with no labels.

    Examples
    --------
    >>> from sktext import FewShotClassifier
    >>> model = FewShotClassifier(encoder=None)
    >>> _ = model.fit(["面条好吃", "股票基金"], ["food", "money"], unlabelled=["好吃的面条"])
    >>> model.predict(["面条"]).tolist()
    ['food']
    """

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012

    encoder: Any = "auto"
    descriptions: Any = None
    _: KW_ONLY
    warm_start: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit on labelled rows, and on `unlabelled` texts of the same classes, which are not saved.

        X and y may be empty if `descriptions` names the classes. Any `X_val` calibrates it.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        self.__dict__.pop("intercept_", None)
        texts = check_texts(X)
        if not self.descriptions:
            check_not_empty(len(texts))
        codes = self._learn_labels(y, len(texts), self._list_classes(y))
        weights = check_sample_weight(sample_weight, len(texts)) if texts else np.ones(0)
        targets = codes if codes.ndim == 2 else codes[:, None] == np.arange(len(self.classes_))
        kept, more = np.flatnonzero(weights), check_unlabelled(unlabelled) or []
        rows = [texts[row] for row in kept], targets[kept], weights[kept]
        labels, found = self._fit(*rows, more, self.descriptions, self.warm_start)
        held = found.held, labels.targets > 0.5, labels.weights
        if X_val is not None:
            logits = self._logits(X_val)
            held = logits, self._codec.encode(y_val, len(logits)), np.ones(len(logits))
            scale = fit_scale(*held, usual=1)
            for part in (self.coef_, self.ngram_coef_, self.intercept_, logits):
                part *= scale
        self._learn_threshold(expit(held[0]), *held[1:])
        return self

    @property
    def _abilities(self) -> Ability:
        return super()._abilities | Ability.LEARNS_UNLABELLED | Ability.FEW_SHOT

    def _check_params(self) -> None:
        super()._check_params()
        check_flags(self, "warm_start")
        check_descriptions(self)

    def _list_classes(self, y: Any) -> list[Any] | None:
        """Those of y and those that are described. A 0/1 matrix has them all."""
        form, values = read_labels(y)
        if not self.descriptions or form == "matrix":
            return None
        labels = values.tolist() if form == "single" else [each for row in values for each in row]
        known = object_array(list(set(labels)))
        return [*known, *unmatched_labels(self.descriptions, known)]


@public
@dataclass(eq=False, repr=False)
class ZeroShotClassifier(FrozenViewsClassifier):
    """Gives a text the class whose name or description is nearest to it in meaning.

    `fit` takes texts without labels, and moves each class from its name towards the texts that
    gather around it. A class such as "other" takes the texts that fit no name. The probabilities
    rank the answers, but no label has calibrated them. It needs the extra ``bert``.

    Parameters
    ----------
    classes : list of str, or dict from label to description, optional
        A name such as ``card_arrival`` is read as words. None takes the names that y holds, and
        nothing else from y, so that it can be compared with other models.
    multilabel : bool, default=False
        Give each text a list of labels: its likeliest, and any other that fits it well.
    encoder, max_characters, max_unlabelled, device, verbose
        As in `FewShotClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    descriptions_ : list of str
        What the encoder read for each.
    embedder_ : BertEmbedder
    encoder_source_ : str
        The name or the folder of the first encoder that was taken.
    coef_, intercept_ : ndarray
        The logits are linear in the vectors of `embed`, plus a part from n-grams.

    See Also
    --------
    suggest_rows : Which rows to label first.
    FewShotClassifier : The same model, once some rows have labels.

    Examples
    --------
    >>> from sktext import ZeroShotClassifier
    >>> classes = {"food": "面条好吃", "money": "股票基金"}
    >>> model = ZeroShotClassifier(classes, encoder=encoder_folder)
    >>> model.fit(["面条", "基金"]).predict(["好吃面条"]).tolist()
    ['food']
    """

    __metadata_request__fit = {"X_val": UNUSED, "y_val": UNUSED}  # noqa: RUF012

    classes: Any = None
    _: KW_ONLY
    multilabel: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from these texts, which are not saved. With none, the names alone decide."""
        self._check_params()
        check_flags(self, "multilabel")
        for name in ("intercept_", "record_"):
            self.__dict__.pop(name, None)
        codec = self._name_classes(y)
        self.label_names_, self.label_form_ = codec.classes, codec.form
        self.min_labels_ = int(codec.multilabel)
        descriptions = self.classes if isinstance(self.classes, Mapping) else None
        self._fit([], np.zeros((0, len(codec.classes))), np.ones(0), check_texts(X), descriptions)
        self.n_training_rows_, self.fitted_with_ = self.n_unlabelled_, dict(installed_versions())
        return self

    @property
    def embedder_(self) -> Any:
        return self.embedders_[0]

    @property
    def _abilities(self) -> Ability:
        return super()._abilities | Ability.ZERO_SHOT

    def _name_classes(self, y: Any) -> LabelCodec:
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
        if codec.multilabel and given is not None:
            raise refuse(self, "classes", "a flat list; for several a row, set multilabel=True")
        names = describe_classes(codec.classes, descriptions)
        counts = Counter(names)
        for label, name in zip(codec.classes.tolist(), names, strict=True):
            if counts[name] > 1 or not any(map(str.isalpha, name)):
                problem = "reads the same as another" if counts[name] > 1 else "has no words"
                raise ValueError(
                    f"The class {label!r} {problem}, so nothing tells which texts are its. "
                    "Describe the classes, as in classes={1: 'a complaint', 2: 'praise'}."
                )
        is_plain = codec.multilabel or not self.multilabel
        return codec if is_plain else LabelCodec(codec.classes, "lists")

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        if saved_format < 3:
            state |= {"multilabel": False, "max_characters": None, "max_unlabelled": "auto"}
            if "embedder_" in state:
                state |= {"embedders_": [state.pop("embedder_")], "clozes_": [None]}
                state |= {"max_characters_": None, "catch_all_": np.zeros(0, bool)}
                state |= {"centres_": [state.pop("centre_")], "ngram_steps_": []}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.classifier_tags.multi_label = False, self.multilabel
        return tags
