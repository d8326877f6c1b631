"""The incentive paper's CNN over a dense vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from sklearn.utils import InputTags, Tags
from torch import nn

from sktext.base.inputs import check_matrix
from sktext.base.params import check_choice, check_counts, check_numbers, is_count, refuse
from sktext.base.state import public
from sktext.nn.models import LeNet
from sktext.system.devices import has_room_for
from sktext.training.inputs import Vectors
from sktext.training.network import NetworkClassifier, network

_LENET_CELLS = 32 * 32
_MOST_AUTO_COPIES = 5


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
        counts = self.n_filters
        if not (
            isinstance(counts, tuple | list) and len(counts) == 2 and all(map(is_count, counts))
        ):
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags
