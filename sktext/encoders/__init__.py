"""Pretrained encoders, and the one way to get sentence vectors from them::

embedder = fit_embedder("auto", texts)
vectors = embedder.embed(texts)
"""

import os
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

if TYPE_CHECKING:
    from sktext.encoders.estimators import BertEmbedder


def fit_embedder(
    encoder: Any, texts: list[str], *, device: Any = "auto", verbose: int = 0, **params: Any
) -> "BertEmbedder":
    """Turn a user's `encoder` into a frozen embedder, with which to compare texts like these.

    It is "auto", a name or a folder, which also takes `params`; or a `BertEmbedder` to copy.
    """
    from sktext.encoders.choice import resolve_encoder
    from sktext.encoders.estimators import BertEmbedder
    from sktext.system.devices import resolve_device

    if isinstance(encoder, str | os.PathLike):
        embedder = BertEmbedder(encoder, **params)
    elif isinstance(encoder, BertEmbedder):
        embedder = clone(encoder)
    else:
        raise ValueError(
            f"encoder must be 'auto', a name, a folder or a BertEmbedder; got {encoder!r}."
        )
    device = embedder.device if device == "auto" else device
    source = resolve_encoder(embedder.encoder, texts, resolve_device(device), True, verbose)
    return embedder.set_params(encoder=source, device=device).fit(texts)
