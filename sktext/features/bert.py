"""Texts of any length as vectors from a pretrained encoder."""

from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktext.base.inputs import check_not_empty, check_texts
from sktext.base.params import check_choice
from sktext.base.state import public
from sktext.base.transformer import TextTransformer
from sktext.features.encoder_use import ENCODER_DOCS, UsesEncoder
from sktext.system.devices import explain_out_of_memory, resolve_device


@public
class BertEmbedder(UsesEncoder, TextTransformer):
    """One vector for each text, from a frozen encoder's states in all of its chunks.

    It needs the extra ``bert``.

    Parameters
    ----------
    {encoder_parameters}pooling : {"mean", "cls"}, default="mean"
        A chunk's vector: the mean of its tokens' states, or its ``[CLS]`` state. Chunks are then
        averaged, in proportion to their lengths.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA, then MPS, then the CPU.

    Examples
    --------
    >>> from sktext import BertEmbedder
    >>> len(BertEmbedder(encoder_folder).fit_transform(["很好吃", "好吃" * 600]))
    2
    """

    __doc__ = (__doc__ or "").replace("{encoder_parameters}", ENCODER_DOCS.lstrip())

    def __init__(
        self,
        encoder: Any = "auto",
        *,
        chunker: Any = None,
        embed_encoder: bool = False,
        cache_dir: Any = None,
        cache_size: float = 10.0,
        pooling: str = "mean",
        device: Any = "auto",
    ) -> None:
        self.encoder = encoder
        self.chunker = chunker
        self.embed_encoder = embed_encoder
        self.cache_dir = cache_dir
        self.cache_size = cache_size
        self.pooling = pooling
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the encoder, and fit the chunker."""
        self._check_encoder_params()
        check_choice(self, "pooling", ("mean", "cls"))
        resolve_device(self.device)
        texts = check_texts(X)
        check_not_empty(len(texts))
        self._learn_encoder(texts)
        return self

    @explain_out_of_memory()
    def transform(self, X: Any) -> np.ndarray:
        """Return an array of shape (n_texts, the encoder's width)."""
        check_is_fitted(self, "chunker_")
        by_document = self._read_windows(check_texts(X))
        windows = list(chain.from_iterable(by_document))
        rows = np.repeat(np.arange(len(by_document)), [len(document) for document in by_document])
        states = self._open_states(windows, resolve_device(self.device, fall_back=True))
        sums = np.zeros((len(by_document), self.encoder_width_))
        for position, found in states.read(windows):
            vector = found[0] if self.pooling == "cls" else found.mean(axis=0, dtype=np.float64)
            sums[rows[position]] += vector.astype(np.float64) * len(found)
        lengths = np.array([sum(map(len, document)) for document in by_document])
        return self._indexed_like(X, (sums / lengths[:, None]).astype(np.float32))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns."""
        check_is_fitted(self, "chunker_")
        return np.array([f"bert{column}" for column in range(self.encoder_width_)], dtype=object)
