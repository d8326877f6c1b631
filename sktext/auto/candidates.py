"""The models that are worth trying on a corpus, as ordinary estimators."""

import os
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

import sktext
from sktext.base.inputs import (
    as_pandas,
    check_documents,
    check_not_empty,
    check_texts,
    holds_tokens,
    take_rows,
)
from sktext.encoders import make_embedder
from sktext.preprocessing.segmenter import CHINESE
from sktext.preprocessing.tokenizer import JiebaTokenizer, TextAnalyzer
from sktext.recipes import make_recipe

_SAMPLE_SIZE = 200
_EDGE_LENGTH = 50
_NETWORK_LENGTH = 256
_FEWEST_ROWS_FOR_NETWORKS = 500
# Up to here, class names and unlabelled texts may add to what the labels say.
FEW_ROWS = 2_000
# In more text than this, terms of a single document cost much and add nothing.
_TOKENS_TO_PRUNE = 1_000_000
# Counting the n-grams of this many letters takes about a gigabyte.
_MOST_LETTERS = 8_000_000


def list_candidates(
    X: Any,
    *,
    encoder: Any = None,
    descriptions: Any = None,
    columns: Any = None,
    networks: bool = True,
    tokenizer: Any = None,
    device: Any = "auto",
) -> dict[str, Any]:
    """Return the models that `AutoTextClassifier` would try on these texts.

    Parameters
    ----------
    X : texts, or a DataFrame with `text` and optionally `title`
        Their number, length and language decide which models are listed.
    encoder, descriptions, columns, tokenizer, device
        As in `AutoTextClassifier`.
    networks : bool, default=True
        Whether to list word vectors and the networks on them, which need 500 rows. Beside an
        encoder they need over 2,000.

    Returns
    -------
    dict from name to unfitted classifier
        The cheapest first, and then the others in order of their usual worth. The linear ones are
        not calibrated, since a blend does that.

    See Also
    --------
    AutoTextClassifier, compare : Both take this dict, with any changes of yours.

    Examples
    --------
    >>> from sktext import list_candidates
    >>> list(list_candidates(["很好吃", "太难吃"]))[:3]
    ['words bayes', 'words svm', 'tfidf-svm']
    """
    X = check_rows(X)
    check_not_empty(len(X))
    words = TextAnalyzer(tokenizer=default_tokenizer() if tokenizer is None else tokenizer)
    linear = _linear_candidates(X, words)
    added = added_candidates(X, encoder, descriptions, columns, device)
    if (is_few := len(X) <= FEW_ROWS) and not holds_tokens(X):
        linear["few-shot"] = sktext.FewShotClassifier(None, descriptions)
    # Columns cost little, and no other candidate can stand in for them.
    early = ["words bayes", "words svm"] + ["columns"] * (columns is not None)
    listed = dict.fromkeys(early) | linear | added
    if networks and len(X) >= _FEWEST_ROWS_FOR_NETWORKS and not (is_few and encoder is not None):
        listed |= _vector_candidates(words, device)
    return listed


def check_rows(X: Any) -> Any:
    """A table stays whole, since some member may read its titles or its other columns."""
    X = as_pandas(X)
    is_table = isinstance(X, pd.DataFrame) and "text" in X.columns and X.shape[1] > 1
    return X if is_table else check_documents(X)


def default_tokenizer() -> JiebaTokenizer:
    return JiebaTokenizer(keep_spaces=True, titles="apart")


def added_candidates(
    X: Any, encoder: Any, descriptions: Any, columns: Any, device: Any
) -> dict[str, Any]:
    """Those that `encoder` and `columns` ask for."""
    added = {}
    if columns is not None:
        # Alone, the columns' log-odds are a member's scores, which the blend adds to the texts'.
        added["columns"] = sktext.TextAndColumnsClassifier(DummyClassifier(), columns, cv=2)
    if encoder is None:
        return added
    if len(X) <= FEW_ROWS:
        added["few-shot"] = sktext.FewShotClassifier(encoder, descriptions, device=device)
    if encoder == "auto":
        from sktext.encoders.choice import resolve_encoder
        from sktext.system.devices import resolve_device

        # One download serves both.
        encoder = resolve_encoder(encoder, check_texts(X), resolve_device(device))
    # A cache is no use for texts read once, and unit vectors are too short for the model's penalty.
    embedder = make_embedder(encoder, device, cache_size=0).set_params(normalize=False)
    # A wrong name shows here, before any time is spent.
    clone(embedder).fit(check_texts(X))
    if isinstance(encoder, str | os.PathLike):
        params = {"encoder": encoder, "descriptions": descriptions, "device": device}
        added["encoder"] = sktext.EncoderClassifier(**params)
    if "few-shot" in added:
        return added
    logistic = sktext.LogisticClassifier(C=0.1, calibrate=False)
    return added | {"encoder logistic": _chain(TextAnalyzer("texts"), embedder, logistic)}


def _linear_candidates(X: Any, words: TextAnalyzer) -> dict[str, Any]:
    rows = np.unique(np.linspace(0, len(X) - 1, _SAMPLE_SIZE).astype(int))
    sample = clone(words).fit_transform(take_rows(X, rows))
    counts = sample.word_counts() * len(X) / len(rows)
    n_chinese = counts @ [bool(CHINESE.search(word)) for word in sample.words]
    n_letters = counts @ [len(word) + 1 for word in sample.words]

    def tfidf(ngrams: tuple[int, int], characters: Any = None, **params: Any) -> Any:
        params = {"sublinear_tf": True, "min_df": 1 + int(counts.sum() > _TOKENS_TO_PRUNE)} | params
        return sktext.TfidfWeighter(ngram_range=ngrams, char_ngram_range=characters, **params)

    def recipe(name: str) -> Any:
        _, weighter, classifier = make_recipe(name, clf__calibrate=False)
        return _chain(words, weighter, classifier)

    svm = sktext.LinearSVMClassifier(C=0.5, calibrate=False)
    nb_svm = sktext.NBSVMClassifier(C=0.5, plain_share=0, calibrate=False)
    bayes = sktext.NaiveBayesClassifier(calibrate=False)
    presence = tfidf((1, 3), (1, 2), binary=True, idf=None, min_df=2)
    listed = {
        "words bayes": _chain(words, tfidf((1, 1)), bayes),
        "words svm": _chain(words, tfidf((1, 1)), svm),
        "tfidf-svm": recipe("tfidf-svm"),
        "nb-svm": recipe("nb-svm"),
        "phrases bayes": _chain(words, tfidf((1, 2), (1, 3)), bayes),
        "presence nb-svm": _chain(words, presence, nb_svm),
    }
    if np.median(sample.lengths) > 1.5 * _EDGE_LENGTH:
        # A news story opens with its subject, and a review ends with its verdict.
        for name, limit, model in [("openings svm", 1, svm), ("endings nb-svm", -1, nb_svm)]:
            edge = TextAnalyzer(limit=limit * _EDGE_LENGTH)
            listed[name] = _chain(words, edge, tfidf((1, 2), (1, 2)), model)
    if n_chinese <= counts.sum() / 2:
        most = max(_MOST_LETTERS // len(X), 1) if n_letters > _MOST_LETTERS else None
        letters = words, TextAnalyzer("letters", most), tfidf((2, 5), min_df=2)
        listed |= {"letters svm": _chain(*letters, svm), "letters nb-svm": _chain(*letters, nb_svm)}
    return listed


def _vector_candidates(words: TextAnalyzer, device: Any) -> dict[str, Any]:
    vectors = words, TextAnalyzer("mixed"), sktext.Word2VecEmbedder(min_count=2, epochs=20)
    weighter = sktext.TfidfWeighter(sublinear_tf=True)
    start = TextAnalyzer(limit=_NETWORK_LENGTH)
    return {
        "vectors svm": _chain(*vectors, weighter, sktext.LinearSVMClassifier(calibrate=False)),
        "textcnn": _chain(*vectors, start, sktext.TextCNNClassifier(device=device)),
        "bilstm": _chain(*vectors, start, sktext.BiLSTMClassifier(device=device)),
    }


def _chain(*steps: Any) -> Any:
    """A pipeline of copies, so that changing one candidate changes no other."""
    return sktext.make_pipeline(*map(clone, steps))
