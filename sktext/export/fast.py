"""`FastClassifier` as a graph."""

from typing import Any

from tokenizers import Tokenizer

from sktext.export.graph import INPUT, Exported, Graph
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
    return Exported(tokenizer, graph.Gemm(graph.Squeeze(sums, [1]), model.head_, model.intercept_))
