"""Chunked BERT with fused features."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from sktext.base.abilities import Ability
from sktext.base.inputs import check_not_empty, check_texts, object_array
from sktext.base.params import check_counts, check_flags, check_numbers
from sktext.base.state import public
from sktext.base.tokens import WeightedSpan
from sktext.classifiers.networks import check_convolutions
from sktext.encoders.encoder import Pooling
from sktext.encoders.estimators import ReadsChunks
from sktext.nn.layers import RecurrentEncoder
from sktext.nn.models import AttentiveEncoder, ChunkedEncoder, Head, Standardizer
from sktext.nn.poolers import ConvolutionPooler
from sktext.preprocessing.sentences import join_spans
from sktext.system.devices import full_float32
from sktext.training.batching import Chunks, EncodedDataset
from sktext.training.network import Labelled, NetworkClassifier, network

# A narrower encoder gains little from bfloat16, and in float32 one cache serves prediction too.
_NARROWEST_FOR_BFLOAT16 = 512
_CHUNKS_TO_MEASURE = 256


@public
@network
class BertChunkClassifier(ReadsChunks, NetworkClassifier):
    """A pretrained encoder over a raw text's chunks, however many (Bao et al.).

    Each chunk's ``[CLS]`` and mean states are joined to a TextCNN over its tokens'. A BiLSTM,
    attention and a dense layer turn the chunks into a class. It needs the extra ``bert``.

    Parameters
    ----------
    encoder, chunker, lowercase, prompt, trust_remote_code, embed_encoder, cache_dir, cache_size
        As in `BertEmbedder`.
    tune_encoder : bool, default=False
        Train the encoder too. That wants a GPU, uses no cache, and saves the encoder's weights
        in the model.
    encoder_lr : float, default=2e-5
        The learning rate of a tuned encoder.
    pooling : {"auto", "mean", "cls"}, default="auto"
        What sums a chunk up, beside the TextCNN. "auto" is a sentence-transformers model's own
        pooling, or else the mean state and any ``[CLS]`` state. The paper has "cls".
    standardize : bool, default=True
        Centre and scale the token states and the chunks' vectors, as measured on some training
        rows before the first step, and layer-normalise the TextCNN's features. The paper doesn't,
        and learns far more slowly.
    conv_features : bool, default=True
        False leaves out the TextCNN, and describes a chunk by `pooling` alone.
    kernel_sizes, n_filters
        As in `TextCNNClassifier`.
    hidden_size : int, default=100
        LSTM units in each direction.
    dense_size : int or None, default=100
        The width of the ReLU layer before the output.
    dropout : float, default=0.5
        Dropout on the chunks' vectors, and before the output.
    {shared_parameters}

    Attributes
    ----------
    encoder_source_ : str
        The name or the folder of the encoder that was taken.
    {shared_attributes}

    See Also
    --------
    EncoderClassifier : Tunes the encoder, under a linear head.
    HANClassifier : Reads long texts with no pretrained model.
    TextChunker : The paper's way of cutting chunks.

    Examples
    --------
    >>> from sktext import BertChunkClassifier
    >>> model = BertChunkClassifier(encoder=encoder_folder, max_epochs=2)
    >>> model.fit(["很好吃", "太难吃"], ["good", "bad"]).predict_proba(["好吃" * 600]).shape
    (1, 2)
    """

    _abilities = NetworkClassifier._abilities | Ability.ATTENTION

    _params_read_at_each_fit = (
        *("encoder", "trust_remote_code", "embed_encoder"),
        *("cache_dir", "cache_size", "encoder_lr"),
    )

    tune_encoder: bool = False
    encoder_lr: float = 2e-5
    standardize: bool = True
    conv_features: bool = True
    kernel_sizes: tuple[int, ...] = (3, 4, 5)
    n_filters: int = 128
    hidden_size: int = 100
    dense_size: int | None = 100
    dropout: float = 0.5
    lr: float = 1e-3

    def build_module(self) -> nn.Module:
        pool = Pooling.choose(self._settings, self.pooling, usual=["cls", "mean"])
        size, convolutions, tuned = len(pool.modes) * self.encoder_width_, None, None
        if self.conv_features:
            convolutions = ConvolutionPooler(self.encoder_width_, self.kernel_sizes, self.n_filters)
            size += convolutions.output_size
        if self.is_tuned_:
            tuned = self._model_to_tune().requires_grad_(True)
        document = AttentiveEncoder(RecurrentEncoder(size, self.hidden_size))
        head = Head(document.output_size, len(self.classes_), self.dense_size, self.dropout)
        scalers = (
            (Standardizer(self.encoder_width_), Standardizer(size)) if self.standardize else None
        )
        return ChunkedEncoder(tuned, pool, convolutions, scalers, self.dropout, document, head)

    def attention(self, X: Any) -> list[list[WeightedSpan]]:
        """Return each text's chunks with their attention weights, which sum to 1.

        Each has ``text``, ``start``, ``end`` and ``weight``, as in `HANClassifier.attention`.
        Under ``padding="repeat"`` they are the pieces of the chunks, and may recur.
        """
        self.check_is_fitted()
        texts = check_texts(X)
        inputs = self._encode(object_array(texts), self._move_to_device())
        return [self._attend(text, inputs, row) for row, text in enumerate(texts)]

    def _attend(self, text: str, inputs: Chunks, row: int) -> list[WeightedSpan]:
        batch = inputs.as_groups(np.array([row]))
        with torch.no_grad(), full_float32(self.device_):
            by_window = iter(self.module_.attention(**batch)[0].tolist())
        pieces = []
        for spans in self._find_chunks(text):
            windows = self._get_encoder().windows(join_spans(text, spans))
            weight = sum(next(by_window) for _ in windows) / len(spans)
            pieces += [WeightedSpan(text[start:end], start, end, weight) for start, end in spans]
        return pieces

    def _check_params(self) -> None:
        super()._check_params()
        self._check_encoder_params()
        check_convolutions(self)
        check_flags(self, "tune_encoder", "standardize", "conv_features")
        check_counts(self, "hidden_size")
        check_counts(self, "dense_size", also=[None])
        check_numbers(self, "encoder_lr", positive=True)
        check_numbers(self, "dropout", below=1)

    def _read(self, X: Any, *, fitting: bool) -> np.ndarray:
        texts = check_texts(X)
        if fitting:
            check_not_empty(len(texts))
            # Before the random split, so that the same texts always give the same chunks.
            self._learn_encoder(texts, self.tune_encoder, self.verbose)
        return object_array(texts)

    def _init_weights(self, rows: Labelled, train: EncodedDataset) -> None:
        """Measure the standardizers on some of the training rows' chunks."""
        if not (self.standardize and isinstance(self.module_, ChunkedEncoder)):
            return
        windows = list(chain.from_iterable(self._read_windows(_sample(rows[0]), warn=False)))
        chunks = self._load([_sample(windows)], self.device_, for_training=True)
        self.module_.eval().measure(chunks.as_groups(np.array([0]))["groups"])

    def _encode(self, documents: np.ndarray, device: torch.device) -> Chunks:
        return self._load(self._read_windows(documents.tolist()), device, for_training=False)

    def _encode_for_training(self, documents: np.ndarray, device: torch.device) -> Chunks:
        return self._load(self._read_windows(documents.tolist()), device, for_training=True)

    def _load(
        self, by_document: list[list[np.ndarray]], device: torch.device, for_training: bool
    ) -> Chunks:
        if self.is_tuned_:
            return Chunks.of_ids(by_document, self._get_encoder(), device)
        is_worthwhile = for_training and self.encoder_width_ >= _NARROWEST_FOR_BFLOAT16
        bfloat16 = is_worthwhile and self._trains_in_bfloat16(device)
        windows = list(chain.from_iterable(by_document))
        states = self._open_states(windows, device, bfloat16=bfloat16, for_training=for_training)
        return Chunks.of_states(by_document, states, device, keep=for_training)

    def _own_param_groups(self) -> list[tuple[str, dict[str, Any]]]:
        return [("encoder.*", {"lr": self.encoder_lr})] if self.is_tuned_ else []

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            for params in (state, state.get("module_params_", {})):
                params.update(pooling="cls", standardize=False)


def _sample(items: Any) -> list[Any]:
    return [items[n] for n in np.random.default_rng(0).permutation(len(items))[:_CHUNKS_TO_MEASURE]]
