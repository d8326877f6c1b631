"""TextCNN."""

from torch import nn

from sktext.base.state import public
from sktext.classifiers.layers import Convolutional
from sktext.nn.poolers import ConvolutionPooler
from sktext.training.network import network


@public
@network
class TextCNNClassifier(Convolutional):
    """Convolutions of several widths, each pooled by its maximum over time (Kim 2014).

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    Word2VecEmbedder : Gives it vectors to start from.
    BiLSTMCNNClassifier : Puts a BiLSTM before it.

    Examples
    --------
    >>> from sktext import TextCNNClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> TextCNNClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    _longest_auto_length = 4_096

    n_filters: int = 256
    dropout: float = 0.3
    embedding_dropout: float = 0.2
    token_dropout: float | str = "auto"

    def build_layers(self, input_size: int) -> list[nn.Module]:
        return [ConvolutionPooler(input_size, self.kernel_sizes, self.n_filters)]
