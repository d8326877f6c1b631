"""The members of a blend: which are worth trying on a corpus, and how one scores documents."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sktext.base.labels import LabelCodec
from sktext.classifiers.bayes import NaiveBayesClassifier, NBSVMClassifier
from sktext.classifiers.contest import log_scores
from sktext.classifiers.linear import LinearClassifier, LinearSVMClassifier
from sktext.features.tfidf import TfidfWeighter
from sktext.selection.corpus import TokenizedCorpus

# Plain data, since it is saved: name, analyzer and limit (as in TokenizedCorpus.get), steps
# (fitted featurizers, which members share), models (whose scores are averaged) and weight.
Member = dict[str, Any]

_EDGE_LENGTH = 50
# In more text than this, terms of a single document cost much and add nothing.
_TOKENS_TO_PRUNE = 1_000_000


class FeatureSet(NamedTuple):
    """A way to turn documents into a matrix, and the classifiers that suit it."""

    name: str
    analyzer: str
    limit: int | None
    steps: list[Any]
    classifiers: dict[str, Any]


def sparse_feature_sets(corpus: TokenizedCorpus) -> Iterator[FeatureSet]:
    """The cheapest first, and then the others in order of their usual worth."""
    svm = {"svm": LinearSVMClassifier(C=0.5, calibrate=False)}
    nb_svm = {"nb-svm": NBSVMClassifier(C=0.5, plain_share=0, calibrate=False)}
    bayes = {"bayes": NaiveBayesClassifier(calibrate=False)}
    min_df = 1 + (len(corpus.words.ids) > _TOKENS_TO_PRUNE)

    def tfidf(words: tuple[int, int], characters: Any = None, **params: Any) -> list[Any]:
        params = {"sublinear_tf": True, "min_df": min_df} | params
        return [TfidfWeighter(ngram_range=words, char_ngram_range=characters, **params)]

    yield FeatureSet("words", "words", None, tfidf((1, 1)), svm | bayes)
    yield FeatureSet("phrases", "words", None, tfidf((1, 2), (1, 3)), svm | nb_svm | bayes)
    presence = tfidf((1, 3), (1, 2), binary=True, idf=None, min_df=2)
    yield FeatureSet("presence", "words", None, presence, nb_svm)
    if np.median(corpus.words.lengths) > 1.5 * _EDGE_LENGTH:
        # A news story opens with its subject, and a review ends with its verdict.
        yield FeatureSet("openings", "words", _EDGE_LENGTH, tfidf((1, 2), (1, 2)), svm)
        yield FeatureSet("endings", "words", -_EDGE_LENGTH, tfidf((1, 2), (1, 2)), nb_svm)
    if corpus.chinese_share < 0.5:
        yield FeatureSet("letters", "letters", None, tfidf((2, 5), min_df=2), svm | nb_svm)


def score_features(model: Any, features: Any, codec: LabelCodec) -> np.ndarray:
    """A model's logits, with a column for each class."""
    if not isinstance(model, LinearClassifier):
        return log_scores(model.predict_proba(features), codec)
    scores = model.decision_function(features) * model.scale_
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def score_members(
    members: list[Member], corpus: TokenizedCorpus, codec: LabelCodec
) -> Iterator[np.ndarray]:
    """Each member's logits. Neighbours that share their featurizers share the features."""
    source = features = None
    for member in members:
        if source != (source := (member["analyzer"], member["limit"], member["steps"])):
            features = corpus.get(member["analyzer"], member["limit"])
            for step in member["steps"]:
                features = step.transform(features)
        yield np.mean([score_features(model, features, codec) for model in member["models"]], 0)
