"""How the members of a blend score documents, and how long they take over one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sktext.auto.mixing import mix
from sktext.base.inputs import as_pandas, check_documents
from sktext.base.labels import LabelCodec
from sktext.classifiers.contest import log_scores, member_probabilities, probabilities_of
from sktext.classifiers.linear import LinearClassifier

# Plain data, since it is saved: name, steps (fitted featurizers, which members share), models
# (whose scores are averaged), mixing (which corrects that mean, if there is one) and weight.
Member = dict[str, Any]

# Timing stops after this long, which a slow model takes for one text.
_TIMING_SECONDS = 0.2


def check_rows(X: Any) -> Any:
    """A table stays whole, since some member may read its titles or its other columns."""
    is_table = (
        isinstance(X := as_pandas(X), pd.DataFrame) and "text" in X.columns and X.shape[1] > 1
    )
    return X if is_table else check_documents(X)


def score_features(model: Any, features: Any, codec: LabelCodec) -> np.ndarray:
    """A model's logits, with a column for each class."""
    if isinstance(model, LinearClassifier):
        scores = model.decision_function(features) * model.scale_
        return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    has_more_classes = not codec.multilabel and len(model.classes_) > len(codec.classes)
    if has_more_classes:
        return log_scores(member_probabilities(model, features, codec), codec)
    return log_scores(probabilities_of(model, features), codec)


def score_members(members: list[Member], X: Any, codec: LabelCodec) -> Iterator[np.ndarray]:
    """Each member's logits. Leading steps that members share run once."""
    outputs: dict[tuple[int, ...], Any] = {}
    for member in members:
        path, features = tuple(map(id, member["steps"])), X
        outputs = {k: out for k, out in outputs.items() if k == path or not sparse.issparse(out)}
        for n, step in enumerate(member["steps"], start=1):
            if path[:n] not in outputs:
                outputs[path[:n]] = step.transform(features)
            features = outputs[path[:n]]
        scores = [score_features(model, features, codec) for model in member["models"]]
        yield mix(np.mean(scores, axis=0), member.get("mixing"))


def measure_latency(predict: Callable[[Any], object], documents: list[Any]) -> float:
    """The median seconds for one document. Each of `documents` is a batch of one."""
    predict(documents[0])  # A first call may load something.
    times: list[float] = []
    for document in documents:
        started = time.perf_counter()
        predict(document)
        times.append(time.perf_counter() - started)
        if sum(times) > _TIMING_SECONDS:
            break
    return float(np.median(times))
