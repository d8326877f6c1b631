"""Writing an ONNX graph as plain calls, and the graphs of `fast` and of an open set."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper
from tokenizers import Tokenizer

from sktext.features.characters import SPACE, find_ngrams, place_values
from sktext.meta.open_set import FLOOR, SHARPNESS

# These stay low, so that old releases of onnxruntime open an export.
OPSET, _ML_OPSET, _IR_VERSION = 18, 2, 8
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
INPUT = "input_ids"
# The attribute of ONNX Runtime's own operators.
FUSED = {"domain": "com.microsoft"}
_MOST_LOG_ODDS = float(np.log((1 - FLOOR) / FLOOR))


class Graph:
    """``graph.Add(a, b)`` adds that operator, and returns the name of its output.

    An argument is such a name, or else a constant. Floats become float32.
    """

    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*arguments: Any, **attributes: Any) -> str:
            inputs = [a if isinstance(a, str) else self.constant(a) for a in arguments]
            output = f"{operator}.{next(self._numbers)}"
            self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
            return output

        return add

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if not isinstance(value, np.ndarray) and array.dtype.kind == "i":
            array = array.astype(np.int64)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant.{next(self._numbers)}"))
        return self.constants[-1].name

    def look_up(self, table: np.ndarray, rows: str) -> str:
        """The rows of a table of floats. With int8, only those rows are made floats again."""
        if not self.int8:
            return self.Gather(table, rows)
        numbers, scales = quantize(table, axis=1)
        return self.Mul(self.Cast(self.Gather(numbers, rows), to=FLOAT), self.Gather(scales, rows))

    def include(self, model: onnx.ModelProto, **inputs: str) -> str:
        """Add another graph, on these inputs, and return its output."""
        prefix = f"part{next(self._numbers)}."
        compose.add_prefix(model, prefix, inplace=True)
        self.nodes += [helper.make_node("Identity", [v], [prefix + k]) for k, v in inputs.items()]
        matrices = {}
        for constant in model.graph.initializer:
            if self.int8 and constant.data_type == FLOAT and len(constant.dims) == 2:
                matrices[constant.name] = numpy_helper.to_array(constant)
            else:
                self.constants.append(constant)
        for node in model.graph.node:
            is_table = node.op_type == "Gather" and node.input[0] in matrices
            if is_table and not any(attribute.i for attribute in node.attribute):
                rows = self.look_up(matrices[node.input[0]], node.input[1])
                self.nodes.append(helper.make_node("Identity", [rows], node.output))
                continue
            for place, name in enumerate(node.input):
                if name in matrices:
                    # onnxruntime multiplies these out as it loads.
                    numbers, scales = quantize(matrices[name], axis=0)
                    node.input[place] = self.Mul(self.Cast(numbers, to=FLOAT), scales)
            self.nodes.append(node)
        return model.graph.output[0].name

    def finish(self, outputs: dict[str, tuple[str, list[int]]]) -> onnx.ModelProto:
        """`outputs` gives each name its value, and the shape of one text's part of it."""
        for name, (value, _) in outputs.items():
            self.nodes.append(helper.make_node("Identity", [value], [name]))
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self.nodes,
            "sktext",
            [describe(INPUT, INT64, ["texts", "tokens"])],
            [describe(name, FLOAT, ["texts", *shape]) for name, (_, shape) in outputs.items()],
            self.constants,
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)]
        if any(node.domain == FUSED["domain"] for node in self.nodes):
            opsets.append(helper.make_opsetid(FUSED["domain"], 1))
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="sktext"
        )


class Exported(NamedTuple):
    """A classifier's tokenizer, and the names of what its part of the graph computes."""

    tokenizer: Any
    scores: str
    # Adds the classifier's `familiarity`, as a column, or else its `embed`.
    describe: Callable[[], str]


def quantize(weights: np.ndarray, axis: int, largest: int = 127) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 numbers, and the scales to multiply them by, which are shared along `axis`."""
    scales = np.maximum(abs(weights).max(axis=axis, keepdims=True) / largest, 1e-30)
    return np.rint(weights / scales).astype(np.int8), scales


def add_open_set(graph: Graph, model: Any, inner: Exported) -> tuple[str, str]:
    """Return the scores of the model's classes, and novelty."""
    g, own, classes = graph, model.classes_.tolist(), model.estimator_.classes_.tolist()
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
