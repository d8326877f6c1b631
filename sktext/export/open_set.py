"""`OpenSetClassifier` as a graph. It works on scores, as float32 cannot tell p from 1 - 1e-6."""

from typing import Any

import numpy as np

from sktext.export.graph import Exported, Graph
from sktext.meta.novelty import FLOOR
from sktext.meta.open_set import SHARPNESS

_MOST_LOG_ODDS = float(np.log((1 - FLOOR) / FLOOR))


def add_open_set(graph: Graph, model: Any, inner: Exported, classes: list[Any]) -> tuple[str, str]:
    """Return the scores of the model's classes, and novelty. `classes` are the inner model's."""
    g, own = graph, model.classes_.tolist()
    known = [label for label in classes if label != own[model.unknown_index_]]
    columns = [classes.index(label) for label in known]
    scores = g.Gather(inner.scores, columns, axis=1)
    best, likeliest = g.ReduceMax(scores, [1]), g.ArgMax(scores, axis=1)

    def log_odds(column: Any, score: str) -> str:
        others = g.Where(g.Equal(np.arange(len(classes)), column), -1e30, inner.scores)
        odds = g.Sub(score, g.ReduceLogSumExp(others, [1]))
        return g.Clip(odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)

    likeness = inner.describe()
    if model.reference_["kind"] == "embed":
        centres = model.reference_["centres"][[own.index(label) for label in known]]
        likeness = g.GatherElements(g.MatMul(likeness, centres.T), likeliest, axis=1)
    signals = [g.Neg(log_odds(g.Gather(columns, likeliest), best)), g.Sub(1.0, likeness)]
    for column in set(range(len(classes))) - set(columns):
        signals.append(log_odds(column, g.Gather(inner.scores, [column], axis=1)))
    weights = model.signal_weights_[: len(signals), None]
    novelty = g.Gemm(g.Concat(*signals, axis=1), weights, [model.novelty_offset_])

    past = g.Clip(g.Mul(g.Sub(novelty, model.threshold_), SHARPNESS), -50.0, 50.0)
    order = [known.index(label) if label in known else len(known) for label in own]
    scores = g.Gather(g.Concat(scores, g.Add(best, past), axis=1), order, axis=1)
    return scores, g.Squeeze(novelty, [1])
