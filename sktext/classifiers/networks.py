"""The networks that read one sequence of tokens: feed-forward, convolutional and recurrent."""

from inspect import cleandoc
from typing import Any, ClassVar

from torch import nn

from sktext.base.params import check_choice, check_counts, is_count, refuse
from sktext.base.state import public
from sktext.nn.layers import Convolutions, RecurrentEncoder
from sktext.nn.poolers import (
    AttentionPooler,
    ConvolutionPooler,
    FinalStatePooler,
    MaxPooler,
    MeanPooler,
)
from sktext.training.network import network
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
