"""`FastClassifier` as a graph."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sktext.export.graph import FLOAT, INPUT, Exported, Graph
from sktext.features.characters import SPACE, find_ngrams, place_values


def add_fast(graph: Graph, model: Any) -> Exported:
    """Of the n-grams that start at a character, only the longest known one's row is read.

    That row holds the sum over its prefixes, which are the others.
    """
    tokenizer = Tokenizer.from_str(model.tokenizer_json_)
    tokenizer.enable_padding(pad_id=SPACE, pad_token=" ")
    longest, values = model.max_ngram_, place_values(tokenizer, model.max_ngram_)
    idf = model.idf_[:, None]
    vectors, squares = (
        _sum_prefixes(table, model.ngrams_, values) for table in (idf * model.vectors_, idf**2)
    )

    spaced = graph.Pad(graph.Unsqueeze(INPUT, [1]), [0, 0, 1, 0, 0, longest], SPACE)
    shifted = [graph.Slice(spaced, [n], [n - longest], [2]) for n in range(longest)]
    windows = graph.Concat(*shifted, axis=1)  # (texts, longest, 1 + tokens)
    rows = graph.LabelEncoder(
        graph.CumSum(graph.Mul(windows, values[:, None]), 1),
        domain="ai.onnx.ml",
        keys_int64s=model.ngrams_.tolist(),
        values_int64s=list(range(1, 1 + len(model.ngrams_))),
        default_int64=0,
    )
    last = graph.ReduceMax(rows, [1], keepdims=0)
    sums = graph.ReduceSum(graph.look_up(vectors, last), [1], keepdims=0)
    # The least length is not 0, for a text with no known n-gram.
    length = graph.ReduceL2(graph.Gather(np.sqrt(squares[:, 0] + 1e-20), last), [1])
    scores = graph.Gemm(graph.Div(sums, length), model.head_, model.intercept_)
    return Exported(tokenizer, scores, lambda: _add_familiarity(graph, windows, rows, longest))


def _sum_prefixes(table: np.ndarray, ngrams: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = table.copy()
    for value in values[1:]:
        is_longer = ngrams >= value
        sums[1:][is_longer] += table[find_ngrams(ngrams[is_longer] % value, ngrams)]
    return sums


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
