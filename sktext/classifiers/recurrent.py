"""Plain recurrent networks."""

from torch import nn

from sktext.base.state import public
from sktext.classifiers.layers import PooledRecurrent
from sktext.training.network import network


@public
@network
class LSTMClassifier(PooledRecurrent):
    """An LSTM that reads from left to right.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    BiLSTMClassifier : Reads in both directions.

    Examples
    --------
    >>> from sktext import LSTMClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> LSTMClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    _bidirectional = False


@public
@network
class BiLSTMClassifier(PooledRecurrent):
    """An LSTM in each direction.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    LSTMClassifier : One direction only.
    BiLSTMCNNClassifier : Adds a TextCNN over its output.

    Examples
    --------
    >>> from sktext import BiLSTMClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> BiLSTMClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """


@public
@network
class BiGRUClassifier(PooledRecurrent):
    """A GRU in each direction.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    BiLSTMClassifier : The same with LSTM cells.
    HANClassifier : GRUs over words and then sentences, for long texts.

    Examples
    --------
    >>> from sktext import BiGRUClassifier
    >>> texts, labels = ["很好吃", "太难吃了", "tasty", "awful"], ["good", "bad", "good", "bad"]
    >>> BiGRUClassifier(random_state=0).fit(texts, labels).predict(["很好吃"]).tolist()
    ['good']
    """

    _cell = nn.GRU
