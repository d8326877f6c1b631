"""The work that speed.py times. Each function prepares one side, and returns its timed part."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import _stock
import numpy as np
import pandas as pd
from _measure import read_split
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import sktext

# Seconds by the name of what was timed, and perhaps "accuracy".
Run = Callable[[], dict[str, float]]

_HEADLINE_NETS = {
    "textcnn": (_stock.TextCNN, sktext.TextCNNClassifier, {"n_filters": 256}),
    "bilstm": (_stock.BiLSTM, sktext.BiLSTMClassifier, {}),
    "bilstm-cnn": (
        _stock.BiLSTMCNN,
        sktext.BiLSTMCNNClassifier,
        {"n_filters": 256, "dense_size": None},
    ),
}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def sample(folder: Path, split: str, n_rows: int) -> pd.DataFrame:
    corpus = read_split(folder, split)
    return corpus.sample(min(n_rows, len(corpus)), random_state=0)


def headline_net(name: str, folder: Path, is_ours: bool, options: Namespace) -> Run:
    """Both sides start from the same tokens."""
    train, test = (
        sample(folder, s, round(n * options.scale)) for s, n in [("train", 8_192), ("test", 5_000)]
    )
    cut = sktext.JiebaTokenizer("char").fit([]).transform
    X, X_test = (
        [row[: _stock.HEADLINE_LENGTH] for row in cut(part["text"])] for part in (train, test)
    )
    classes, y = np.unique(train["label"], return_inverse=True)
    module, network, sizes = _HEADLINE_NETS[name]
    settings = {"max_epochs": options.epochs, "precision": options.precision, "batch_size": 128}

    def fit_ours() -> tuple[Any, Callable[[Any], Any]]:
        net = network(embedding_dim=300, min_count=1, early_stopping=False, **sizes, **settings)
        return net.fit(X, y), lambda tokens: tokens

    def fit_stock() -> tuple[Any, Callable[[Any], Any]]:
        numbers = _stock.number_words(X)
        pad = partial(_stock.pad_headlines, numbers=numbers)
        net = _stock.stock_net(module(len(numbers) + 2, len(classes)), **settings)
        return net.fit(pad(X), y), pad

    def run() -> dict[str, float]:
        fit, (net, prepare) = timed(fit_ours if is_ours else fit_stock)
        predict, codes = timed(lambda: net.predict(prepare(X_test)))
        accuracy = float(np.mean(classes[codes] == test["label"]))
        steady = net.history[-1, "dur"]
        return {"fit": fit, "steady epoch": steady, "predict": predict, "accuracy": accuracy}

    return run


def han(folder: Path, is_ours: bool, options: Namespace) -> Run:
    """Both sides start from raw texts, and split and tokenize them alike."""
    train, test = (sample(folder, split, round(96 * options.scale)) for split in ("train", "test"))
    classes, y = np.unique(train["label"], return_inverse=True)
    cut = sktext.JiebaTokenizer().fit([]).transform
    cut(["载入词典"])
    settings = {"max_epochs": options.epochs, "precision": options.precision, "batch_size": 16}

    def split(texts: Any) -> list[Any]:
        return [cut(sktext.split_sentences(text, 100) or ["."]) for text in texts]

    def fit_ours() -> tuple[Any, Callable[[Any], Any]]:
        like_stock = {"unit": "word", "embedder": None, "min_count": 1, "early_stopping": False}
        net = sktext.HANClassifier(**like_stock, **settings)
        return net.fit(train["text"], y), lambda texts: texts

    def fit_stock() -> tuple[Any, Callable[[Any], Any]]:
        documents = split(train["text"])
        numbers = _stock.number_words(sentence for document in documents for sentence in document)

        def articles(documents: list[Any], labels: np.ndarray) -> _stock.Articles:
            ids = [[[numbers.get(w, 1) for w in sentence] for sentence in d] for d in documents]
            return _stock.Articles(ids, labels)

        module = _stock.HAN(len(numbers) + 2, len(classes))
        padding = {
            f"iterator_{side}__collate_fn": _stock.pad_articles for side in ("train", "valid")
        }
        net = _stock.stock_net(module, **padding, **settings).fit(articles(documents, y), y)
        return net, lambda texts: articles(split(texts), np.zeros(len(texts), int))

    def run() -> dict[str, float]:
        fit, (net, prepare) = timed(fit_ours if is_ours else fit_stock)
        predict, _ = timed(lambda: net.predict(prepare(test["text"])))
        return {"fit": fit, "steady epoch": net.history[-1, "dur"], "predict": predict}

    return run


def tokenizer(folder: Path, is_ours: bool, options: Namespace) -> Run:
    import jieba

    def lcut(texts: list[str]) -> list[list[str]]:
        return [jieba.lcut(text) for text in texts]

    texts = sample(folder, "train", round(2_000 * options.scale))["text"].tolist()
    cut = sktext.JiebaTokenizer().fit([]).transform if is_ours else lcut
    cut(["载入词典"])
    return lambda: {"transform": timed(cut, texts)[0]}


def lda(folder: Path, is_ours: bool, options: Namespace) -> Run:
    """100 topics, on the first 100 words of each document; infer takes 30 iterations."""
    import tomotopy

    texts = sample(folder, "train", round(1_000 * options.scale))["text"]
    words = sktext.JiebaTokenizer(stop_words="builtin", drop_punctuation=True).fit_transform(texts)
    documents = [row[:100] for row in words if row]
    if is_ours:
        topics = sktext.LDATopics(100, n_iterations=50, min_count=1).fit(documents)
        return lambda: {"transform": timed(topics.transform, documents)[0]}
    model = tomotopy.LDAModel(k=100, alpha=0.01, eta=0.01)
    for document in documents:
        model.add_doc(document)
    model.train(50, workers=1)

    def infer() -> None:
        model.infer([model.make_doc(document) for document in documents], 30, workers=1)

    return lambda: {"transform": timed(infer)[0]}


def svm(folder: Path, is_ours: bool, options: Namespace) -> Run:
    """The baseline reads 1-2-grams: of characters in Chinese, and of words in English."""
    train, test = (
        sample(folder, split, round(200_000 * options.scale)) for split in ("train", "test")
    )
    is_chinese = train["text"].str.contains("[\u4e00-\u9fff]").mean() > 0.5
    analyzer = "char" if is_chinese else "word"
    terms = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    model = sktext.make_recipe("tfidf-svm") if is_ours else make_pipeline(terms, LinearSVC())

    def run() -> dict[str, float]:
        seconds, accuracy = timed(
            lambda: model.fit(train["text"], train["label"]).score(test["text"], test["label"])
        )
        return {"fit and predict": seconds, "accuracy": accuracy}

    return run


RACES: dict[str, Callable[[Path, bool, Namespace], Run]] = {
    **{name: partial(headline_net, name) for name in _HEADLINE_NETS},
    "han": han,
    "tokenizer": tokenizer,
    "lda": lda,
    "tfidf-svm": svm,
}
