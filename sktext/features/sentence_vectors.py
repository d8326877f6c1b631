"""The frozen encoder with which texts are compared, where there are no labels to tune it on."""

import os
from typing import Any

from sklearn.base import clone

from sktext.features.bert import BertEmbedder
from sktext.features.encoder_choice import choose_encoder
from sktext.system.devices import resolve_device


def is_encoder(value: object) -> bool:
    return isinstance(value, str | os.PathLike | BertEmbedder)


def fit_sentence_embedder(
    encoder: Any, texts: list[str], device: Any = "auto", verbose: int = 0, **params: Any
) -> BertEmbedder:
    """`encoder` is "auto", a name or a folder; or a `BertEmbedder`, which takes only `device`."""
    if isinstance(encoder, BertEmbedder):
        placed = {} if device == "auto" else {"device": device}
        return clone(encoder).set_params(normalize=True, **placed).fit(texts)
    if encoder == "auto":
        encoder = choose_encoder(texts, resolve_device(device), tuned=False, verbose=verbose)
    return BertEmbedder(str(encoder), normalize=True, device=device, **params).fit(texts)
