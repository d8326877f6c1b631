"""The rivals with few labels: a frozen encoder and SetFit, under a tuned logistic regression."""

import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer, Normalizer, StandardScaler

from sktext.encoders import fit_embedder

_STRENGTHS = [1, 3, 10, 30, 100, 300]


def _make_head(**params: Any) -> Any:
    """On centred vectors of length 1."""
    logistic = LogisticRegression(max_iter=300, **params)
    return make_pipeline(StandardScaler(with_std=False), Normalizer(), logistic)


@dataclass
class TunedHead:
    """Cross-validation chooses C and, with several labels a row, class weights and a threshold."""

    embed: Callable[[list[str]], np.ndarray]

    def fit(self, texts: list[str], y: list[Any]) -> "TunedHead":
        vectors, self.labels = self.embed(texts), None
        # A fold may lack a rare label.
        with warnings.catch_warnings(action="ignore"):
            if isinstance(y[0], list):
                self.labels = MultiLabelBinarizer()
                self._fit_several(vectors, self.labels.fit_transform(y))
            else:
                folds = StratifiedKFold(min(5, np.unique(y, return_counts=True)[1].max()))
                grid = {"logisticregression__C": _STRENGTHS}
                self.head = (
                    GridSearchCV(_make_head(), grid, cv=folds).fit(vectors, y).best_estimator_
                )
        return self

    def _fit_several(self, vectors: np.ndarray, truth: np.ndarray) -> None:
        self.at_least_one, tried = truth.any(axis=1).all(), []
        for C, weights in product(_STRENGTHS[::2], [None, "balanced"]):
            head = OneVsRestClassifier(_make_head(C=C, class_weight=weights, solver="liblinear"))
            folds = KFold(5).split(vectors)
            held = np.vstack(
                [head.fit(vectors[a], truth[a]).predict_proba(vectors[b]) for a, b in folds]
            )
            for self.threshold in np.arange(0.05, 0.7, 0.05):
                scores = (
                    f1_score(truth, self._choose(held), average=a) for a in ("micro", "macro")
                )
                tried.append((sum(scores), self.threshold, head))
        _, self.threshold, self.head = max(tried, key=lambda each: each[0])
        self.head.fit(vectors, truth)

    def _choose(self, probabilities: np.ndarray) -> np.ndarray:
        is_top = probabilities == probabilities.max(axis=1, keepdims=True)
        return (probabilities > self.threshold) | (is_top & self.at_least_one)

    def predict(self, texts: list[str]) -> Any:
        if self.labels is None:
            return self.head.predict(self.embed(texts))
        chosen = self._choose(self.head.predict_proba(self.embed(texts)))
        return self.labels.inverse_transform(chosen)


def fit_frozen(encoder: str, texts: list[str], y: list[Any]) -> TunedHead:
    return TunedHead(fit_embedder(encoder, texts).embed).fit(texts, y)


def fit_setfit(
    encoder: str, texts: list[str], y: list[Any], seconds: float, seed: int
) -> TunedHead:
    """Its rate falls to nothing at the last step, so the steps that fit are counted beforehand."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def train(n_steps: int) -> tuple[Any, float]:
        started, model = time.process_time(), SetFitModel.from_pretrained(encoder)
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
            settings = TrainingArguments(folder, max_steps=n_steps, seed=seed, **quiet)
            Trainer(
                model, settings, train_dataset=Dataset.from_dict({"text": texts, "label": y})
            ).train()
        return model, time.process_time() - started

    _, few, more = (train(n_steps)[1] for n_steps in (1, 1, 16))
    n_steps = max(round((seconds - few) / (more - few) * 15), 1)
    model, spent = train(n_steps)
    print(f"SetFit took {n_steps} steps in {spent:.0f} CPU s.")
    return TunedHead(lambda some: model.encode(some, show_progress_bar=False)).fit(texts, y)
