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

    windows = _add_windows(graph, longest)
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


def _add_windows(graph: Graph, longest: int) -> str:
    """The ids from each place on, as (texts, longest, places), in as few operators as can be.

    Copies of a text stand end to end, with two spaces before each, which no n-gram crosses. Cut
    into rows one id longer than a copy, each row starts a place later than the one above.
    """
    copies = graph.Tile(graph.Pad(INPUT, [0, 2, 0, 0], SPACE), [1, longest])
    return graph.Reshape(graph.Pad(copies, [0, 0, 0, longest], SPACE), [0, longest, -1])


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
