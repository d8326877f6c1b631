"""Made-up corpora, and small versions of every estimator."""

import os
import subprocess
import sys

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags

import sktext
from sktext.base.duplicates import document_digests
from sktext.base.record import Fingerprint, make_record

# On the versions that CI pins, any library's warning fails a test.
IS_STRICT = bool(os.environ.get("SKTEXT_STRICT_WARNINGS"))
TOPICS = {
    "food": ["米饭", "面条", "好吃", "餐厅", "noodles", "tasty"],
    "money": ["股票", "银行", "利率", "基金", "bank", "shares"],
    "sport": ["足球", "比赛", "冠军", "球员", "goal", "match"],
}
FILLER = ["今天", "我们", "这个", "觉得", "已经", "the", "today", "about"]
ODD_TEXTS = ["", " \n", "龘", "zzzz qqqq", "好", "\ud800\x00", "😀" * 3]


def make_corpus(n_rows=60, seed=0):
    """Texts of varied length, each with three words of its topic."""
    rng = np.random.default_rng(seed)
    labels = [list(TOPICS)[row % 3] for row in range(n_rows)]
    texts = []
    for label in labels:
        words = [*rng.choice(TOPICS[label], 3), *rng.choice(FILLER, rng.integers(0, 9))]
        texts.append(" ".join(rng.permutation(words)) + "。")
    return texts, np.array(labels)


def make_noisy_corpus(n_rows=60, seed=0):
    """The same, with a random label on three rows in ten, which makes one in five wrong."""
    texts, labels = make_corpus(n_rows, seed)
    rng = np.random.default_rng(seed)
    return texts, np.where(rng.random(n_rows) < 0.3, rng.permutation(labels), labels)


def make_multilabel_corpus(n_rows=90, seed=0):
    rng = np.random.default_rng(seed)
    labels = [[topic for topic in TOPICS if rng.random() < 0.45] for _ in range(n_rows)]
    words = [[w for topic in row for w in rng.choice(TOPICS[topic], 4)] for row in labels]
    return [" ".join([*row, rng.choice(FILLER)]) for row in words], labels


def count_topics(texts):
    return np.array([[sum(map(t.count, ws)) for ws in TOPICS.values()] for t in texts], float)


def public_estimators():
    found = [getattr(sktext, name) for name in sktext.__all__]
    classes = [c for c in found if isinstance(c, type) and issubclass(c, BaseEstimator)]
    # A language model needs a server, which its own tests give it.
    return [cls for cls in classes if cls not in (sktext.Pipeline, sktext.LLMClassifier)]


_SMALL = {
    "vector_size": 12,
    "n_topics": 4,
    "n_features": 4_096,
    "n_iterations": 20,
    "epochs": 8,
    "hidden_size": 8,
    "word_hidden_size": 8,
    "sentence_hidden_size": 8,
    "n_filters": 8,
    "dense_size": 16,
    "max_epochs": 3,
    "lr": 0.02,
    "random_state": 0,
    "device": "cpu",
}


def shrink(estimator, encoder=None, **overrides):
    """Make an estimator, and all inside it, small enough to fit in a moment."""
    values = _SMALL | {"encoder": encoder} | overrides
    params = estimator.get_params()
    for key, current in params.items():
        name = key.rpartition("__")[2]
        is_own_rate = name == "lr" and current != "auto" and current > 0.02
        # Word vectors are trained, unless a test gives them an encoder itself.
        is_for_words = name == "encoder" and key.replace("encoder", "algorithm") in params
        if name in values and not (is_for_words or isinstance(current, tuple) or is_own_rate):
            estimator.set_params(**{key: values[name]})
    return estimator


def make_small(cls, encoder=None, **overrides):
    if cls is sktext.CompetitionClassifier:
        members = [("mean", sktext.BPNNClassifier()), ("cnn", sktext.TextCNNClassifier())]
        estimator = cls(members, calibrate=True)
    elif cls is sktext.TSOHHANClassifier:
        estimator = cls(sktext.BPNNClassifier(), sktext.HANClassifier())
    elif cls is sktext.OpenSetClassifier:
        estimator = cls(known_recall=0.85, cv=2)
    elif cls is sktext.DistilledClassifier:
        estimator = cls(sktext.FastClassifier(), n_variations=30)
    else:
        estimator = cls()
    return shrink(estimator, encoder, **overrides)


def takes_matrix(estimator):
    return get_tags(estimator).input_tags.two_d_array


def inputs_for(estimator, texts):
    return count_topics(texts) if takes_matrix(estimator) else texts


def answers(estimator, X):
    """An estimator's output, in a form that `assert_same` compares row by row."""
    if isinstance(estimator, sktext.TextClusterer):
        return estimator.predict(X)
    output = estimator.predict_proba(X) if is_classifier(estimator) else estimator.transform(X)
    return np.asarray(output.toarray() if hasattr(output, "toarray") else output)


def assert_same(actual, expected):
    if np.asarray(expected).dtype == object:
        assert list(actual) == list(expected)
    else:
        np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def read_workbook(path):
    """The first sheet's rows, as dicts of typed cells."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        header, *rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    return [dict(zip(header, row, strict=True)) for row in rows]


def run_python(code, *arguments, flags=(), **environment):
    command = [sys.executable, *flags, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return result


def build_encoder(folder, seed=0, max_positions=64, width=16, masked=False):
    """Save a tiny BERT with random weights, whose vocabulary covers the made-up corpora.

    With `masked`, it has the head of a masked language model.
    """
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertModel, BertTokenizer

    words = [*FILLER, *(word for topic in TOPICS.values() for word in topic), "。"]
    pieces = sorted({p for word in words for p in ([word] if word.isascii() else word)})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=width,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=max_positions,
        # The blanks of a prompt must feel the text.
        initializer_range=0.3 if masked else 0.02,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        (BertForMaskedLM if masked else BertModel)(config).save_pretrained(folder)
    BertTokenizer({piece: n for n, piece in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


def remember_rows(model, texts):
    """Give a model the record that train_model would."""
    model.record_ = make_record(fingerprint=Fingerprint.of(document_digests(texts)).to_json())
