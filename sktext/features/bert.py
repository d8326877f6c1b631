"""Texts of any length as vectors from a pretrained encoder."""

from inspect import cleandoc
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from sktext.base.inputs import check_not_empty, check_texts
from sktext.base.params import check_flags
from sktext.base.state import public
from sktext.base.transformer import TextTransformer
from sktext.features.encoder_settings import NORMALIZE
from sktext.features.encoder_use import ENCODER_DOCS, UsesEncoder
from sktext.features.pooling import Pooling, apply_layers
from sktext.system.devices import explain_out_of_memory, resolve_device


@public
class BertEmbedder(UsesEncoder, TextTransformer):
    """One vector for each text, from a frozen encoder's states in all of its chunks.

    It needs the extra ``bert``.

    Parameters
    ----------
    {encoder_parameters}
    pooling : {"auto", "mean", "cls"}, default="auto"
        A chunk's vector: the mean of its tokens' states, or its ``[CLS]`` state. Chunks are then
        averaged, in proportion to their lengths. "auto" is the mean, or a sentence-transformers
        model's own pooling, with its dense layers after the average.
    normalize : bool or "auto", default="auto"
        Whether to give each vector length 1. "auto" does if `pooling` is a sentence-transformers
        model's own, and that model does. A linear model on such vectors needs a larger ``C``.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA, then MPS, then the CPU.

    Attributes
    ----------
    encoder_source_ : str
        The name or the folder of the encoder that was taken.
    encoder_width_ : int
        The width of its states.

    See Also
    --------
    EncoderClassifier : Tunes the encoder too.
    BertChunkClassifier : Learns which chunks matter.

    Examples
    --------
    >>> from sktext import BertEmbedder
    >>> len(BertEmbedder(encoder_folder).fit_transform(["很好吃", "好吃" * 600]))
    2
    """

    __doc__ = cleandoc(__doc__ or "").replace("{encoder_parameters}", cleandoc(ENCODER_DOCS))

    def __init__(
        self,
        encoder: Any = "auto",
        *,
        chunker: Any = None,
        lowercase: bool | str = "auto",
        prompt: str | None = None,
        trust_remote_code: bool = False,
        embed_encoder: bool = False,
        cache_dir: Any = None,
        cache_size: float = 10.0,
        pooling: str = "auto",
        normalize: bool | str = "auto",
        device: Any = "auto",
    ) -> None:
        self.encoder = encoder
        self.chunker = chunker
        self.lowercase = lowercase
        self.prompt = prompt
        self.trust_remote_code = trust_remote_code
        self.embed_encoder = embed_encoder
        self.cache_dir = cache_dir
        self.cache_size = cache_size
        self.pooling = pooling
        self.normalize = normalize
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the encoder, and fit the chunker."""
        self._check_encoder_params()
        check_flags(self, "normalize", also=["auto"])
        resolve_device(self.device)
        texts = check_texts(X)
        check_not_empty(len(texts))
        self._learn_encoder(texts)
        return self

    @explain_out_of_memory()
    def transform(self, X: Any) -> np.ndarray:
        """Return an array with a row for each text."""
        check_is_fitted(self, "encoder_width_")
        by_document = self._read_windows(check_texts(X))
        windows = list(chain.from_iterable(by_document))
        rows = np.repeat(np.arange(len(by_document)), [len(document) for document in by_document])
        states = self._open_states(resolve_device(self.device, fall_back=True))
        pool = self._choose_pooling()
        sums = np.zeros((len(by_document), len(pool.modes) * self.encoder_width_))
        for position, vector in states.pool(windows, pool):
            sums[rows[position]] += vector.astype(float) * len(windows[position])
        lengths = np.array([sum(map(len, document)) for document in by_document])
        return self._indexed_like(X, self._finish(sums / lengths[:, None]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns."""
        check_is_fitted(self, "encoder_width_")
        pooled = np.zeros((0, len(self._choose_pooling().modes) * self.encoder_width_))
        return np.array([f"bert{n}" for n in range(self._finish(pooled).shape[1])], dtype=object)

    def _choose_pooling(self) -> Pooling:
        return Pooling.choose(self._settings, self.pooling, usual=["mean"])

    def _finish(self, pooled: np.ndarray) -> np.ndarray:
        layers = self._settings.layers if self.pooling == "auto" else ()
        if self.normalize != "auto":
            layers = layers[:-1] if layers[-1:] == (NORMALIZE,) else layers
            layers += (NORMALIZE,) if self.normalize else ()
        return apply_layers(torch.from_numpy(pooled), layers).float().numpy()

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            state["normalize"] = "auto"
