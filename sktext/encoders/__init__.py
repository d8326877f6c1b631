"""Pretrained encoders, and the one way to get sentence vectors from them::

embedder = fit_embedder("auto", texts)
vectors = embedder.embed(texts)
"""

import os
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

if TYPE_CHECKING:
    from sktext.encoders.estimators import BertEmbedder


def make_embedder(encoder: Any, device: Any = "auto", **params: Any) -> "BertEmbedder":
    """`encoder` is "auto", a name or a folder, which take `params`; or an embedder to copy."""
    from sktext.encoders.estimators import BertEmbedder

    if isinstance(encoder, str | os.PathLike):
        return BertEmbedder(encoder, device=device, **params)
    if not isinstance(encoder, BertEmbedder):
        raise ValueError(
            f"encoder must be 'auto', a name, a folder or a BertEmbedder; got {encoder!r}."
        )
    return clone(encoder).set_params(device=encoder.device if device == "auto" else device)


def fit_embedder(encoder: Any, texts: list[str], verbose: int = 0, **params: Any) -> "BertEmbedder":
    """Turn a user's `encoder` into a frozen embedder, with which to compare texts like these."""
    from sktext.encoders.choice import resolve_encoder
    from sktext.system.devices import resolve_device

    embedder = make_embedder(encoder, **params)
    source = resolve_encoder(
        embedder.encoder, texts, resolve_device(embedder.device), True, verbose
    )
    return embedder.set_params(encoder=source).fit(texts)
