"""`EncoderClassifier` as a graph. torch traces the encoder, but for a BERT's layers."""

import copy
import io
import json
import warnings
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from tokenizers import Tokenizer
from torch import nn

from sktext.encoders.encoder import TokenWindows
from sktext.export.bert import add_layers
from sktext.export.folder import make_up_texts
from sktext.export.graph import FLOAT, INPUT, INT64, OPSET, Exported, Graph
from sktext.nn.bert import embed, is_stock_bert
from sktext.nn.fast import use_fast_variants

# Protocol buffers hold 2 GiB, and the encoder is traced in float32 even for int8.
_MOST_WEIGHTS = 520_000_000


def add_encoder(graph: Graph, model: Any) -> Exported:
    """The graph cuts windows and adds their markers, so that its callers only tokenize."""
    reader = model.reader_
    if (size := sum(p.numel() for p in model.module_.parameters())) > _MOST_WEIGHTS:
        raise ValueError(
            f"This encoder has {size / 1e6:,.0f} million weights, more than one ONNX file holds. "
            "Teach a fast model with `sktext distill`, and export that."
        )
    module = copy.deepcopy(model.module_).cpu().eval()
    use_fast_variants(module, False)
    tokenizer = Tokenizer.from_str(
        json.dumps(json.loads(reader.tokenizer_json) | {"post_processor": None})
    )
    if reader.max_length is not None:
        tokenizer.enable_truncation(reader.max_length)
    # No text has this id, as one that holds "[PAD]" has the encoder's own.
    padding = max(tokenizer.get_vocab().values()) + 1
    tokenizer.enable_padding(pad_id=padding)

    ids, mask, is_own = _cut_windows(graph, reader, padding)
    bert = module.encoder.model
    if model.accelerate and is_stock_bert(bert) and bert.config.hidden_act == "gelu":
        examples = _make_up_windows(reader, 3, 5)
        first = _trace(bert.embeddings, partial(embed, bert), ids=examples[0])
        lengths = graph.ReduceSum(graph.Cast(mask, to=INT64), [1], keepdims=0)
        trial = partial(_run_trial, module, reader, model.classes_)
        states = add_layers(graph, bert, graph.include(first, ids=ids), lengths, trial)
        last = _trace(
            nn.Module(),
            module.pool,
            states=torch.ones(3, 5, model.encoder_width_),
            mask=examples[1],
        )
        vectors = graph.include(last, states=states, mask=mask)
    else:
        vectors = graph.include(_trace_whole(module, reader), ids=ids, mask=mask)
    weights = graph.Mul(is_own, graph.ReduceSum(graph.Cast(mask, to=FLOAT), [1], keepdims=0))
    mean = graph.Div(graph.MatMul(weights, vectors), graph.ReduceSum(weights, [1]))
    centred = graph.Sub(mean, module.centre.numpy())
    unit = graph.Div(centred, graph.Max(graph.ReduceL2(centred, [1]), 1e-12))
    weight, bias = (module.head.scale * p.detach().numpy() for p in module.head.parameters())
    return Exported(tokenizer, graph.Gemm(unit, weight.T, bias), lambda: unit)


def _cut_windows(graph: Graph, reader: TokenWindows, padding: int) -> tuple[str, str, str]:
    """Return the windows' ids and mask, and a 0/1 matrix of which text each belongs to."""
    g, n_before, n_after = graph, len(reader.prefix), len(reader.suffix)
    n_texts, n_tokens = g.Shape(INPUT, end=1), g.Shape(INPUT, start=1)
    width = g.Clip(n_tokens, 1, reader.size)
    n_each = g.Max(g.Div(g.Add(n_tokens, reader.size - 1), reader.size), 1)
    shortfall = g.Sub(g.Mul(n_each, width), n_tokens)
    padded = g.Pad(INPUT, g.Concat([0, 0, 0], shortfall, axis=0), padding)
    windows = g.Reshape(padded, g.Concat([-1], width, axis=0))
    lengths = g.ReduceSum(g.Cast(g.Less(windows, padding), to=INT64), [1], keepdims=0)

    def count_to(size: str) -> str:
        return g.Range(0, g.Squeeze(size), 1)

    # Windows of padding alone are dropped, but for an empty text's one.
    numbers = count_to(g.Mul(n_texts, n_each))
    is_kept = g.Or(g.Greater(lengths, 0), g.Equal(g.Mod(numbers, n_each), 0))
    windows, lengths, numbers = (
        g.Compress(x, is_kept, axis=0) for x in (windows, lengths, numbers)
    )
    is_own = g.Equal(g.Unsqueeze(count_to(n_texts), [1]), g.Div(numbers, n_each))

    places = g.Sub(count_to(g.Add(width, n_before + n_after)), n_before)
    past_end = g.Sub(places, g.Unsqueeze(lengths, [1]))
    ends = g.Gather([*reader.suffix, reader.padding_id], g.Clip(past_end, 0, n_after))
    ids = g.Where(g.Less(past_end, 0), g.Pad(windows, [0, n_before, 0, n_after]), ends)
    starts = g.Gather([*reader.prefix, 0], g.Min(g.Add(places, n_before), n_before))
    return g.Add(ids, starts), g.Less(past_end, n_after), g.Cast(is_own, to=FLOAT)


def _trace(owner: nn.Module, function: Any, **examples: torch.Tensor) -> onnx.ModelProto:
    """Trace a function that uses the owner's weights."""
    holder, file = nn.ModuleList([owner]), io.BytesIO()
    holder.forward = function
    # Its warnings are of branches that a trace may miss, and the checks find those.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            holder.eval(),
            tuple(examples.values()),
            file,  # type: ignore[arg-type]
            input_names=list(examples),
            dynamic_axes={key: {0: "windows", 1: "places"} for key in examples},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _run_trial(module: Any, reader: TokenWindows, classes: np.ndarray) -> None:
    """Texts that show how large the encoder's states get. A model keeps none of its own."""
    texts = make_up_texts(reader.tokenizer, classes.tolist())
    rng, words = np.random.default_rng(0), [str(label) for label in classes]
    texts += [" ".join(rng.choice(words, size)) for size in range(2, 12)]
    for [window, *_] in reader.read(texts):
        ids = torch.from_numpy(window[None].astype(np.int64))
        module.encode(ids, torch.ones(ids.shape, dtype=torch.bool))


def _trace_whole(module: Any, reader: TokenWindows) -> onnx.ModelProto:
    try:
        ids, mask = _make_up_windows(reader, 3, 5)
        traced = _trace(module, module.encode, ids=ids, mask=mask)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            _check_other_sizes(traced.SerializeToString(), module, reader)
    except MemoryError:
        raise
    except Exception as error:  # torch and onnxruntime share nothing narrower
        kind, cause = type(module.encoder.model).__name__, str(error).partition("\n")[0]
        raise ValueError(
            f"This encoder, a {kind}, cannot be written as ONNX, so nothing was written. Teach a "
            "fast model with `sktext distill`, and export that; or tune another encoder, such as "
            f"a BERT. ({cause})"
        ) from error
    return traced


def _make_up_windows(reader: TokenWindows, n: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """With padding, so that no shortcut for a full mask is recorded."""
    mask = torch.from_numpy(np.tri(n, width, width - n, dtype=bool))
    return torch.full(mask.shape, reader.padding_id), mask


def _check_other_sizes(trace: bytes, module: Any, reader: TokenWindows) -> None:
    """A trace records one path through the code, and some encoders choose theirs by the sizes."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a failure is raised, so it needn't be logged too
    session = onnxruntime.InferenceSession(trace, options, providers=["CPUExecutionProvider"])
    for n, width in [(1, 3), (2, min(reader.width, 512))]:
        ids, mask = _make_up_windows(reader, n, width)
        try:
            found = session.run(None, {"ids": ids.numpy(), "mask": mask.numpy()})[0]
            np.testing.assert_allclose(found, module.encode(ids, mask), rtol=0.01, atol=0.01)
        except Exception as error:
            raise ValueError("Its trace holds only for texts of one length.") from error
