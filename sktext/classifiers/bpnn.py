"""The feed-forward baseline."""

from torch import nn

from sktext.base.state import public
from sktext.nn.poolers import MeanPooler
from sktext.training.network import network
from sktext.training.sequence_network import SequenceClassifier


@public
@network
class BPNNClassifier(SequenceClassifier):
    """Two fully connected layers over the mean of a document's token vectors.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    TextCNNClassifier : Also sees the order of neighbouring tokens.

    Examples
    --------
    >>> from sktext import BPNNClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> BPNNClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    dense_size: int | None = 256
    dropout: float = 0.3

    def build_layers(self, input_size: int) -> list[nn.Module]:
        return [MeanPooler(input_size)]
