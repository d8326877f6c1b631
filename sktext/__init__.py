"""Chinese and English text classification, as scikit-learn transformers and skorch networks."""

from importlib import import_module
from typing import Any

from sktext.recipes import classes_by_path

__version__ = "0.2.0"

# Names load on first use, so that importing sktext doesn't import torch. Type checkers read the
# same list from __init__.pyi.
_MODULES = {
    "EmbeddedDocuments": "base.embedded",
    "BertChunkClassifier": "classifiers.bert_chunk",
    "BPNNClassifier": "classifiers.networks",
    "CompetitionClassifier": "classifiers.competition",
    "EncoderClassifier": "classifiers.encoder",
    "FastClassifier": "classifiers.fast",
    "HANClassifier": "classifiers.han",
    "BiLSTMCNNClassifier": "classifiers.networks",
    "CNNLSTMClassifier": "classifiers.networks",
    "LeNetClassifier": "classifiers.networks",
    "LinearSVMClassifier": "classifiers.linear",
    "LogisticClassifier": "classifiers.linear",
    "NaiveBayesClassifier": "classifiers.linear",
    "NBSVMClassifier": "classifiers.linear",
    "BiGRUClassifier": "classifiers.networks",
    "BiLSTMClassifier": "classifiers.networks",
    "LSTMClassifier": "classifiers.networks",
    "TextCNNClassifier": "classifiers.networks",
    "TSOHHANClassifier": "classifiers.tsohhan",
    "ZeroShotClassifier": "classifiers.zero_shot",
    "load_corpus": "datasets.corpus",
    "diagnose_corpus": "datasets.diagnosis",
    "DistilledClassifier": "meta.distillation",
    "export_model": "export.folder",
    "OnlineLogisticClassifier": "classifiers.online",
    "NgramHasher": "features.hashing",
    "BertEmbedder": "encoders.estimators",
    "Doc2VecIncentive": "features.doc2vec",
    "LDATopics": "features.lda",
    "TfidfWeighter": "features.tfidf",
    "Word2VecEmbedder": "features.word2vec",
    "Pipeline": "compose.pipeline",
    "make_pipeline": "compose.pipeline",
    "TextAnalyzer": "preprocessing.tokenizer",
    "TextChunker": "preprocessing.sentences",
    "TextCleaner": "preprocessing.cleaner",
    "split_sentences": "preprocessing.sentences",
    "JiebaTokenizer": "preprocessing.tokenizer",
    "list_recipes": "recipes",
    "make_recipe": "recipes",
    "explain": "evaluation.explain",
    "Explanation": "evaluation.explain",
    "find_label_errors": "evaluation.label_errors",
    "score_levels": "evaluation.scores",
    "write_report": "evaluation.report.page",
    "coverage_curve": "evaluation.thresholds",
    "find_threshold": "evaluation.thresholds",
    "triage": "evaluation.triage",
    "load_exported": "runtime.model",
    "AutoTextClassifier": "auto.classifier",
    "list_candidates": "auto.candidates",
    "compare": "evaluation.compare",
    "Comparison": "evaluation.compare",
    "TextAndColumnsClassifier": "meta.columns",
    "HierarchicalClassifier": "meta.hierarchy",
    "OpenSetClassifier": "meta.open_set",
    "suggest_rows": "evaluation.suggestions",
    "SktextWarning": "system.messages",
    "train_model": "workflow.training",
    "distill_model": "workflow.training",
    "evaluate_model": "workflow.evaluation",
    "compare_models": "workflow.evaluation",
    "audit_labels": "workflow.evaluation",
    "make_labelling_sheet": "workflow.labelling",
    "predict_table": "workflow.prediction",
    **classes_by_path(),
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sktext' has no attribute {name!r}")
    return getattr(import_module(f"sktext.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
