"""An embedder that encodes no text twice, for estimators that are fitted again and again."""

import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sktext.base.inputs import check_texts
from sktext.encoders import fit_embedder
from sktext.encoders.estimators import BertEmbedder

# Time grows with every character, and a text says early what it is about.
_MOST_CHARACTERS, _CHARACTERS_AT_ONCE = 1_000, 10_000


class RememberingEmbedder(BertEmbedder):
    """It is fitted once, and is its own clone, so all who are given it share its vectors."""

    _live_vectors: dict[str, np.ndarray]
    _live_lock: threading.Lock

    @classmethod
    def load(cls, encoder: Any, texts: list[str]) -> Self:
        embedder = cls()
        embedder.__dict__.update(vars(fit_embedder(encoder, texts)))
        embedder._live_vectors, embedder._live_lock = {}, threading.Lock()
        return embedder.set_params(cache_size=0)

    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def embed(self, X: Any) -> np.ndarray:
        texts, known = [text[:_MOST_CHARACTERS] for text in check_texts(X)], self._live_vectors
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            # A tokenizer serves one thread at a time.
            with self._live_lock:
                known.update(zip(new, super().embed(new), strict=True))
        return np.array([known[text] for text in texts])

    def read_ahead(self, texts: list[str], report: Callable[[float], None]) -> None:
        """Encode in batches, after each of which `report` gets the share done, and may raise."""
        length = sum(min(len(text), _MOST_CHARACTERS) for text in texts)
        size = max(_CHARACTERS_AT_ONCE * len(texts) // max(length, 1), 1)
        # Texts of one length need no padding.
        texts = sorted(texts, key=len)
        for start in range(0, len(texts), size):
            self.embed(texts[start : start + size])
            report(min((start + size) / len(texts), 1))
