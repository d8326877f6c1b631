"""The networks over one sequence of tokens, and LeNet over one dense vector."""

from collections.abc import Iterable
from inspect import cleandoc
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import InputTags
from torch import nn

from sktext.base.inputs import check_matrix
from sktext.base.params import check_choice, check_counts, check_numbers, is_count, refuse
from sktext.base.state import public
from sktext.nn.layers import Convolutions, RecurrentEncoder
from sktext.nn.models import LeNet
from sktext.nn.poolers import (
    AttentionPooler,
    ConvolutionPooler,
    FinalStatePooler,
    MaxPooler,
    MeanPooler,
)
from sktext.system.devices import has_room_for
from sktext.training.batching import Vectors
from sktext.training.network import NetworkClassifier, network
from sktext.training.sequence_network import SequenceClassifier

_CONVOLUTION_DOCS = """
    kernel_sizes : tuple of int
        The widths of the convolutions, in tokens.
    n_filters : int
        Filters for each width."""
_RECURRENT_DOCS = """
    hidden_size : int
        Recurrent units in each direction.
    n_layers : int, default=1
        Stacked recurrent layers."""
_POOLING_DOCS = """
    pooling : {"max", "last", "mean", "attention"}, default="max"
        How the states become one vector. "last" takes each direction's final state, as the
        papers do; "max" learns faster, above all on long documents."""
_SECTIONS = """Parameters
----------
{{shared_parameters}}

Attributes
----------
{{shared_attributes}}

See Also{see_also}

Examples
--------
>>> from sktext import {name}
>>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
>>> {name}(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
['good']"""
_LENET_CELLS = 32 * 32
_MOST_AUTO_COPIES = 5


def _with_shared_sections(cls: Any) -> Any:
    """Complete a docstring that has only a summary and a See Also."""
    summary, _, see_also = cleandoc(cls.__doc__ or "").partition("See Also")
    cls.__doc__ = summary + _SECTIONS.format(see_also=see_also, name=cls.__name__)
    return cls


@public
@network
@_with_shared_sections
class BPNNClassifier(SequenceClassifier):
    """Two fully connected layers over the mean of a document's token vectors.

    See Also
    --------
    TextCNNClassifier : Also sees the order of neighbouring tokens.
    """

    dense_size: int | None = 256
    dropout: float = 0.3

    def build_layers(self, input_size: int) -> list[nn.Module]:
        return [MeanPooler(input_size)]


@public
@network
@_with_shared_sections
class TextCNNClassifier(SequenceClassifier):
    """Convolutions of several widths, each pooled by its maximum over time (Kim 2014).

    See Also
    --------
    Word2VecEmbedder : Gives it vectors to start from.
    BiLSTMCNNClassifier : Puts a BiLSTM before it.
    """

    _parameter_docs = _CONVOLUTION_DOCS
    _longest_auto_length = 4_096

    kernel_sizes: tuple[int, ...] = (2, 3, 4)
    n_filters: int = 256
    dropout: float = 0.3
    embedding_dropout: float = 0.2
    token_dropout: float | str = "auto"

    def build_layers(self, input_size: int) -> list[nn.Module]:
        return [ConvolutionPooler(input_size, self.kernel_sizes, self.n_filters)]

    def _check_params(self) -> None:
        super()._check_params()
        check_convolutions(self)


@network
class RecurrentClassifier(SequenceClassifier):
    """Recurrent layers, and a pooler over their states."""

    _parameter_docs = _POOLING_DOCS + _RECURRENT_DOCS
    _cell: ClassVar[type[nn.LSTM] | type[nn.GRU]] = nn.LSTM
    _bidirectional: ClassVar[bool] = True

    hidden_size: int = 128
    n_layers: int = 1
    pooling: str = "max"

    def build_layers(self, input_size: int) -> list[nn.Module]:
        encoder = _recurrent_encoder(self, input_size, self._cell, self._bidirectional)
        if self.pooling == "last":
            return [encoder, FinalStatePooler(encoder.output_size, self._bidirectional)]
        pooler = {"max": MaxPooler, "mean": MeanPooler, "attention": AttentionPooler}[self.pooling]
        return [encoder, pooler(encoder.output_size)]

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "hidden_size", "n_layers")
        check_choice(self, "pooling", ("max", "last", "mean", "attention"))


@public
@network
@_with_shared_sections
class LSTMClassifier(RecurrentClassifier):
    """An LSTM that reads from left to right.

    See Also
    --------
    BiLSTMClassifier : Reads in both directions.
    """

    _bidirectional = False


@public
@network
@_with_shared_sections
class BiLSTMClassifier(RecurrentClassifier):
    """An LSTM in each direction.

    See Also
    --------
    LSTMClassifier : One direction only.
    BiLSTMCNNClassifier : Adds a TextCNN over its output.
    """


@public
@network
@_with_shared_sections
class BiGRUClassifier(RecurrentClassifier):
    """A GRU in each direction.

    See Also
    --------
    BiLSTMClassifier : The same with LSTM cells.
    HANClassifier : GRUs over words and then sentences, for long texts.
    """

    _cell = nn.GRU


@public
@network
@_with_shared_sections
class BiLSTMCNNClassifier(SequenceClassifier):
    """A BiLSTM, a TextCNN over its output at every position, and a dense layer.

    From "Neural Network Models for Text Classification", Computer Systems & Applications
    28(7), 2019.

    See Also
    --------
    BiLSTMClassifier : Its first half.
    TextCNNClassifier : Its second half.
    CNNLSTMClassifier : The other order.
    """

    _parameter_docs = _CONVOLUTION_DOCS + _RECURRENT_DOCS

    hidden_size: int = 128
    n_layers: int = 1
    kernel_sizes: tuple[int, ...] = (2, 3, 4)
    n_filters: int = 64
    dense_size: int | None = 128
    dropout: float = 0.3

    def build_layers(self, input_size: int) -> list[nn.Module]:
        encoder = _recurrent_encoder(self, input_size, nn.LSTM, bidirectional=True)
        return [encoder, ConvolutionPooler(encoder.output_size, self.kernel_sizes, self.n_filters)]

    def _check_params(self) -> None:
        super()._check_params()
        check_convolutions(self)
        check_counts(self, "hidden_size", "n_layers")


@public
@network
@_with_shared_sections
class CNNLSTMClassifier(RecurrentClassifier):
    """Convolutions first, then an LSTM over their output.

    See Also
    --------
    BiLSTMCNNClassifier : The other order.
    """

    _parameter_docs = _CONVOLUTION_DOCS
    _bidirectional = False

    kernel_sizes: tuple[int, ...] = (2, 3, 4)
    n_filters: int = 128

    def build_layers(self, input_size: int) -> list[nn.Module]:
        convolutions = Convolutions(input_size, self.kernel_sizes, self.n_filters)
        return [convolutions, *super().build_layers(convolutions.output_size)]

    def _check_params(self) -> None:
        super()._check_params()
        check_convolutions(self)


def check_convolutions(estimator: Any) -> None:
    check_counts(estimator, "n_filters")
    sizes = estimator.kernel_sizes
    if not (isinstance(sizes, tuple | list) and sizes and all(map(is_count, sizes))):
        raise refuse(estimator, "kernel_sizes", "a tuple of widths, such as (2, 3, 4) or (3,)")


def _recurrent_encoder(
    net: Any, input_size: int, cell: Any, bidirectional: bool
) -> RecurrentEncoder:
    options = {"n_layers": net.n_layers, "dropout": net.dropout, "bidirectional": bidirectional}
    return RecurrentEncoder(input_size, net.hidden_size, cell=cell, **options)


@public
@network
class LeNetClassifier(NetworkClassifier):
    """A CNN of LeNet-5's shape over a dense vector, such as a paragraph vector.

    The vector is standardised and fills a square grid row by row. Two stages of convolution and
    2 x 2 pooling lead to dense layers of 120 and 84 units. It overfits quickly, so its `lr` is
    0.0005.

    Parameters
    ----------
    n_filters : (int, int), default=(6, 16)
        Filters in each stage.
    kernel_size : int, default=5
        The side of a filter, an odd number.
    pooling : {"mean", "max"}, default="mean"
        LeNet-5 averages. Neighbours in the grid are unrelated, so a maximum loses more of them.
    activation : {"tanh", "relu"}, default="tanh"
        LeNet-5 has tanh, which keeps a coordinate's sign and starts out nearly linear.
    n_copies : int or "auto", default="auto"
        How often the vector stands in the grid, each time in another order, so that pooling loses
        less of it. "auto" is as many as fit LeNet-5's 32 x 32 cells, from 1 to 5.
    dropout : float, default=0.5
        Dropout before the output.
    input_dropout : float, default=0.3
        Dropout on the vector, before it is copied.
    {shared_parameters}

    Attributes
    ----------
    mean_, spread_ : ndarray of shape (n_features,)
        What standardises a vector.
    {shared_attributes}

    See Also
    --------
    Doc2VecIncentive : Makes paragraph vectors.

    Examples
    --------
    >>> from sktext import LeNetClassifier
    >>> model = LeNetClassifier(random_state=0).fit([[1, 0, 0], [0, 1, 1]], ["a", "b"])
    >>> model.predict([[0, 1, 1]]).tolist()
    ['b']
    """

    _input_tags = InputTags()

    n_filters: tuple[int, int] = (6, 16)
    kernel_size: int = 5
    pooling: str = "mean"
    activation: str = "tanh"
    n_copies: int | str = "auto"
    dropout: float = 0.5
    input_dropout: float = 0.3
    lr: float = 5e-4

    def build_module(self) -> nn.Module:
        size, n_copies = len(self.mean_), self.n_copies
        if n_copies == "auto":
            n_copies = np.clip(_LENET_CELLS // size, 1, _MOST_AUTO_COPIES)
        layers = self.n_filters, self.kernel_size, self.dropout, self.pooling, self.activation
        return LeNet(size, len(self.classes_), *layers, int(n_copies), self.input_dropout)

    def _check_params(self) -> None:
        super()._check_params()
        check_numbers(self, "dropout", "input_dropout", below=1)
        check_choice(self, "pooling", ("mean", "max"))
        check_choice(self, "activation", ("tanh", "relu"))
        check_counts(self, "n_copies", also=["auto"])
        is_pair = isinstance(self.n_filters, tuple | list) and len(self.n_filters) == 2
        if not (is_pair and all(map(is_count, self.n_filters))):
            raise refuse(self, "n_filters", "a pair of counts, such as (6, 16)")
        if not (is_count(self.kernel_size) and self.kernel_size % 2):
            raise refuse(self, "kernel_size", "an odd number")

    def _read(self, X: Any, *, fitting: bool) -> np.ndarray:
        return check_matrix(self, X, fitting=fitting, dtype=np.float32)

    def _contents(self, documents: np.ndarray) -> Iterable[bytes]:
        return (row.tobytes() for row in documents)

    def _learn_inputs(self, documents: np.ndarray) -> None:
        spread = documents.std(axis=0)
        self.mean_, self.spread_ = documents.mean(axis=0), np.where(spread > 1e-8, spread, 1)

    def _encode(self, documents: np.ndarray, device: torch.device) -> Vectors:
        home = device if has_room_for(documents.nbytes, device) else torch.device("cpu")
        return Vectors(torch.tensor((documents - self.mean_) / self.spread_, device=home), device)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            for params in (state, state.get("module_params_", {})):
                params.update(pooling="max", activation="relu", n_copies=1, input_dropout=0.0)
