"""Chinese and English text classification, as scikit-learn transformers and skorch networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that importing sktext doesn't import torch.
_MODULES = {
    "BPNNClassifier": "classifiers.bpnn",
    "BiGRUClassifier": "classifiers.recurrent",
    "BiLSTMCNNClassifier": "classifiers.hybrid",
    "BiLSTMClassifier": "classifiers.recurrent",
    "CNNLSTMClassifier": "classifiers.hybrid",
    "EmbeddedDocuments": "base.embedded",
    "JiebaTokenizer": "preprocessing.tokenizer",
    "LSTMClassifier": "classifiers.recurrent",
    "LinearSVMClassifier": "classifiers.linear",
    "LogisticClassifier": "classifiers.linear",
    "NBSVMClassifier": "classifiers.linear",
    "TextCNNClassifier": "classifiers.textcnn",
    "TextCleaner": "preprocessing.cleaner",
    "TfidfWeighter": "features.tfidf",
    "Word2VecEmbedder": "features.word2vec",
    "diagnose_corpus": "datasets.diagnosis",
    "list_recipes": "recipes",
    "load_corpus": "datasets.corpus",
    "make_recipe": "recipes",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sktext' has no attribute {name!r}")
    return getattr(import_module(f"sktext.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
