"""`FastClassifier` as a graph."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sktext.export.graph import FLOAT, INPUT, Exported, Graph
from sktext.features.characters import SPACE, hash_multipliers


def add_fast(graph: Graph, model: Any) -> Exported:
    """Every operator costs a microsecond or two of one text's time, so they are few."""
    tokenizer = Tokenizer.from_str(model.tokenizer_json_)
    tokenizer.enable_padding(pad_id=SPACE, pad_token=" ")
    longest = model.max_ngram_

    spaced = graph.Pad(graph.Unsqueeze(INPUT, [1]), [0, 0, 1, 0, 0, longest], SPACE)
    shifted = [graph.Slice(spaced, [n], [n - longest], [2]) for n in range(longest)]
    windows = graph.Concat(*shifted, axis=1)  # (texts, longest, 1 + tokens)
    hashes = graph.Reshape(graph.MatMul(hash_multipliers(longest), windows), [0, 1, -1])
    rows = graph.LabelEncoder(
        hashes,
        domain="ai.onnx.ml",
        keys_int64s=model.hashes_.tolist(),
        values_int64s=list(range(1, 1 + len(model.hashes_))),
        default_int64=0,
    )
    idf = graph.Gather(model.idf_, rows)  # (texts, 1, n-grams)
    vectors = graph.look_up(model.vectors_, graph.Squeeze(rows, [1]))
    sums = graph.Div(graph.MatMul(idf, vectors), graph.Max(graph.ReduceL2(idf, [2]), 1.0))
    scores = graph.Gemm(graph.Squeeze(sums, [1]), model.head_, model.intercept_)
    return Exported(tokenizer, scores, lambda: _add_familiarity(graph, windows, rows, longest))


def _add_familiarity(graph: Graph, windows: str, rows: str, longest: int) -> str:
    def total(values: str) -> str:
        return graph.ReduceSum(graph.Cast(graph.Flatten(values), to=FLOAT), [1])

    # A window holds an n-gram until two spaces meet in it. One space alone is no n-gram.
    spaces = graph.Cast(graph.Equal(windows, SPACE), to=FLOAT)
    before = graph.Gather(spaces, [0, *range(longest - 1)], axis=1)
    later = np.tri(longest)
    later[1:, 0] = 0
    n_ngrams = total(graph.Less(graph.MatMul(later, graph.Mul(spaces, before)), 0.5))
    return graph.Div(total(graph.Greater(rows, 0)), graph.Max(n_ngrams, 1.0))
