"""The parameters that several networks share, and the layers that they make."""

from typing import Any, ClassVar

from torch import nn

from sktext.base.params import check_choice, check_counts, is_count, refuse
from sktext.nn.layers import RecurrentEncoder
from sktext.nn.poolers import AttentionPooler, FinalStatePooler, MaxPooler, MeanPooler
from sktext.training.network import network
from sktext.training.sequence_network import SequenceClassifier


def check_convolutions(estimator: Any) -> None:
    check_counts(estimator, "n_filters")
    sizes = estimator.kernel_sizes
    if not (isinstance(sizes, tuple | list) and sizes and all(map(is_count, sizes))):
        raise refuse(estimator, "kernel_sizes", "a tuple of widths, such as (2, 3, 4) or (3,)")


@network
class Convolutional(SequenceClassifier):
    _parameter_docs: ClassVar[str] = """
    kernel_sizes : tuple of int
        The widths of the convolutions, in tokens.
    n_filters : int
        Filters for each width.
    """

    kernel_sizes: tuple[int, ...] = (2, 3, 4)
    n_filters: int = 128

    def _check_params(self) -> None:
        super()._check_params()
        check_convolutions(self)


@network
class Recurrent(SequenceClassifier):
    _parameter_docs: ClassVar[str] = """
    hidden_size : int
        Recurrent units in each direction.
    n_layers : int, default=1
        Stacked recurrent layers.
    """

    _cell: ClassVar[type[nn.LSTM] | type[nn.GRU]] = nn.LSTM
    _bidirectional: ClassVar[bool] = True

    hidden_size: int = 128
    n_layers: int = 1

    def _check_params(self) -> None:
        super()._check_params()
        check_counts(self, "hidden_size", "n_layers")

    def _recurrent_encoder(self, input_size: int) -> RecurrentEncoder:
        return RecurrentEncoder(
            input_size,
            self.hidden_size,
            cell=self._cell,
            bidirectional=self._bidirectional,
            n_layers=self.n_layers,
            dropout=self.dropout,
        )


@network
class PooledRecurrent(Recurrent):
    _parameter_docs: ClassVar[str] = """
    pooling : {"max", "last", "mean", "attention"}, default="max"
        How the states become one vector. "last" takes each direction's final state, as the
        papers do; "max" learns faster, above all on long documents.
    """

    pooling: str = "max"

    def _check_params(self) -> None:
        super()._check_params()
        check_choice(self, "pooling", ("max", "last", "mean", "attention"))

    def build_layers(self, input_size: int) -> list[nn.Module]:
        encoder = self._recurrent_encoder(input_size)
        if self.pooling == "last":
            return [encoder, FinalStatePooler(encoder.output_size, self._bidirectional)]
        pooler = {"max": MaxPooler, "mean": MeanPooler, "attention": AttentionPooler}[self.pooling]
        return [encoder, pooler(encoder.output_size)]
