"""Networks that are both recurrent and convolutional."""

from torch import nn

from sktext.base.state import public
from sktext.classifiers.layers import Convolutional, PooledRecurrent, Recurrent
from sktext.nn.layers import Convolutions
from sktext.nn.poolers import ConvolutionPooler
from sktext.training.network import network


@public
@network
class BiLSTMCNNClassifier(Convolutional, Recurrent):
    """A BiLSTM, a TextCNN over its output at every position, and a dense layer.

    From "Neural Network Models for Text Classification", Computer Systems & Applications
    28(7), 2019.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    BiLSTMClassifier : Its first half.
    TextCNNClassifier : Its second half.
    CNNLSTMClassifier : The other order.

    Examples
    --------
    >>> from sktext import BiLSTMCNNClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> BiLSTMCNNClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    n_filters: int = 64
    dense_size: int | None = 128
    dropout: float = 0.3

    def build_layers(self, input_size: int) -> list[nn.Module]:
        encoder = self._recurrent_encoder(input_size)
        return [encoder, ConvolutionPooler(encoder.output_size, self.kernel_sizes, self.n_filters)]


@public
@network
class CNNLSTMClassifier(Convolutional, PooledRecurrent):
    """Convolutions first, then an LSTM over their output.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    BiLSTMCNNClassifier : The other order.

    Examples
    --------
    >>> from sktext import CNNLSTMClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> CNNLSTMClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    _bidirectional = False

    def build_layers(self, input_size: int) -> list[nn.Module]:
        convolutions = Convolutions(input_size, self.kernel_sizes, self.n_filters)
        return [convolutions, *super().build_layers(convolutions.output_size)]
