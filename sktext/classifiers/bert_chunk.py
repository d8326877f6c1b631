"""Chunked BERT with fused features."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sktext.base.inputs import check_not_empty, check_texts, object_array
from sktext.base.params import check_counts, check_flags, check_numbers
from sktext.base.spans import WeightedSpan
from sktext.base.state import public
from sktext.base.tokens import offsets_of
from sktext.classifiers.layers import check_convolutions
from sktext.features.encoder import Encoder
from sktext.features.encoder_use import ENCODER_DOCS, FrozenStates, UsesEncoder
from sktext.nn.encoders import RecurrentEncoder
from sktext.nn.hierarchy import AttentiveEncoder, ChunkedEncoder
from sktext.nn.models import Head
from sktext.nn.poolers import ConvolutionPooler
from sktext.preprocessing.chunker import join_spans
from sktext.training.batching import send
from sktext.training.network import NetworkClassifier, network
from sktext.training.parts import Parts

# A narrower encoder gains little from bfloat16, and in float32 one cache serves prediction too.
_NARROWEST_FOR_BFLOAT16 = 512

_Load = Callable[[list[np.ndarray], int], tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class _Chunks(Parts):
    windows: list[np.ndarray]
    load: _Load

    def batch(self, rows: Tensor, width: int) -> dict[str, Any]:
        plan, layout = self.group(rows)
        windows = [self.windows[part] for part in plan.order]
        groups = [partial(self.load, windows[start:stop], w) for start, stop, w in plan.spans]
        return {"groups": groups, **layout}


@public
@network
class BertChunkClassifier(UsesEncoder, NetworkClassifier):
    """A pretrained encoder over a raw text's chunks, however many (Bao et al.).

    Each chunk's ``[CLS]`` state is joined to a TextCNN over its token states. A BiLSTM,
    attention and a dense layer turn the chunks into a class. It needs the extra ``bert``.

    Parameters
    ----------
    {shared_parameters}

    Examples
    --------
    >>> from sktext import BertChunkClassifier
    >>> model = BertChunkClassifier(encoder=encoder_folder, max_epochs=2)
    >>> model.fit(["很好吃", "太难吃"], ["good", "bad"]).predict_proba(["好吃" * 600]).shape
    (1, 2)
    """

    _parameter_docs = (
        ENCODER_DOCS
        + """tune_encoder : bool, default=False
        Train the encoder too. That wants a GPU, uses no cache, and saves the encoder's weights
        in the model.
    encoder_lr : float, default=2e-5
        The learning rate of a tuned encoder.
    conv_features : bool, default=True
        False leaves out the TextCNN, and describes a chunk by ``[CLS]`` alone.
    kernel_sizes : tuple of int, default=(3, 4, 5)
        The widths of the convolutions, in tokens.
    n_filters : int, default=128
        Filters for each width.
    hidden_size : int, default=100
        LSTM units in each direction.
    dense_size : int or None, default=100
        The width of the ReLU layer before the output.
    dropout : float, default=0.5
        Dropout on the chunks' vectors, and before the output.
    """
    )

    encoder: Any = "auto"
    chunker: Any = None
    embed_encoder: bool = False
    cache_dir: Any = None
    cache_size: float = 10.0
    tune_encoder: bool = False
    encoder_lr: float = 2e-5
    conv_features: bool = True
    kernel_sizes: tuple[int, ...] = (3, 4, 5)
    n_filters: int = 128
    hidden_size: int = 100
    dense_size: int | None = 100
    dropout: float = 0.5
    lr: float = 1e-3

    def build_module(self) -> nn.Module:
        size, convolutions, tuned = self.encoder_width_, None, None
        if self.conv_features:
            convolutions = ConvolutionPooler(size, self.kernel_sizes, self.n_filters)
            size += convolutions.output_size
        if self.is_tuned_:
            tuned = copy.deepcopy(self._get_encoder().model).requires_grad_(True)
        document = AttentiveEncoder(RecurrentEncoder(size, self.hidden_size))
        head = Head(document.output_size, len(self.classes_), self.dense_size, self.dropout)
        return ChunkedEncoder(tuned, convolutions, self.dropout, document, head)

    def attention(self, X: Any) -> list[list[WeightedSpan]]:
        """Return each text's chunks with their attention weights, which sum to 1.

        Each has ``text``, ``start``, ``end`` and ``weight``, as in `HANClassifier.attention`.
        Under ``padding="repeat"`` they are the pieces of the chunks, and may recur.
        """
        self.check_is_fitted()
        texts = check_texts(X)
        inputs = self._encode(object_array(texts), self._move_to_device())
        return [
            self._attend(text, inputs.batch(torch.tensor([row]), 0))
            for row, text in enumerate(texts)
        ]

    def _attend(self, text: str, batch: dict[str, Any]) -> list[WeightedSpan]:
        with torch.no_grad():
            by_window = iter(self.module_.attention(**batch)[0].tolist())
        pieces = []
        for spans in self.chunker_.locate(text):
            windows = self._get_encoder().windows(join_spans(text, spans))
            weight = sum(next(by_window) for _ in windows) / len(spans)
            pieces += [WeightedSpan(text[start:end], start, end, weight) for start, end in spans]
        return pieces

    def _check_params(self) -> None:
        super()._check_params()
        self._check_encoder_params()
        check_convolutions(self)
        check_flags(self, "tune_encoder", "conv_features")
        check_counts(self, "hidden_size")
        check_counts(self, "dense_size", also=[None])
        check_numbers(self, "encoder_lr", positive=True)
        check_numbers(self, "dropout", below=1)

    def _read(self, X: Any, *, fitting: bool) -> np.ndarray:
        texts = check_texts(X)
        if fitting:
            check_not_empty(len(texts))
            # Before the random split, so that the same texts always give the same chunks.
            self._learn_encoder(texts, tune=self.tune_encoder)
        return object_array(texts)

    def _contents(self, documents: np.ndarray) -> Iterable[bytes]:
        return (text.encode(errors="surrogatepass") for text in documents)

    def _encode(
        self, documents: np.ndarray, device: torch.device, bfloat16: bool = False
    ) -> _Chunks:
        by_document = self._read_windows(documents.tolist())
        windows = list(chain.from_iterable(by_document))
        load: _Load
        if self.is_tuned_:
            load = partial(_load_ids, self._get_encoder(), device)
        else:
            load = partial(_load_states, self._open_states(windows, device, bfloat16), device)
        offsets = offsets_of(np.array([len(document) for document in by_document], dtype=np.int64))
        return _Chunks(
            device, offsets, np.array([len(w) for w in windows], dtype=np.int64), windows, load
        )

    def _encode_for_training(self, documents: np.ndarray, device: torch.device) -> _Chunks:
        is_worthwhile = self.encoder_width_ >= _NARROWEST_FOR_BFLOAT16
        return self._encode(documents, device, is_worthwhile and self._trains_in_bfloat16(device))

    def _parameter_groups(self) -> list[dict[str, Any]]:
        named = dict(self.module_.named_parameters())
        tuned = [named.pop(name) for name in list(named) if name.startswith("encoder.")]
        groups: list[dict[str, Any]] = [{"params": list(named.values())}]
        return [*groups, {"params": tuned, "lr": self.encoder_lr}] if tuned else groups


def _load_ids(
    encoder: Encoder, device: torch.device, windows: list[np.ndarray], width: int
) -> tuple[Tensor, Tensor]:
    return encoder.pad(windows, max(map(len, windows)), device)


def _load_states(
    states: FrozenStates, device: torch.device, windows: list[np.ndarray], width: int
) -> tuple[Tensor, Tensor]:
    padded = np.zeros((len(windows), width, states.width), np.float16)
    for row, found in states.read(windows):
        padded[row, : len(found)] = found
    mask = np.arange(width) < np.array([len(window) for window in windows])[:, None]
    return send(torch.from_numpy(padded), device).float(), send(torch.from_numpy(mask), device)
