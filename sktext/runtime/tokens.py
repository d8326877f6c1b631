"""From texts to the ids of a ``tokenizer.json``."""

import json
from typing import Any


def open_tokenizer(content: bytes) -> tuple[Any, int]:
    """Return a tokenizer that doesn't pad, and the id to pad with."""
    from tokenizers import Tokenizer

    settings = json.loads(content)
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings | {"padding": None}))
    # From tokenizers 1.0 on, only a compiled one encodes.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return tokenizer, settings["padding"]["pad_id"]


def encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    encode = getattr(tokenizer, "encode_batch_fast", None) or tokenizer.encode_batch
    try:
        encodings = encode(texts)
    except (TypeError, ValueError):
        # tokenizers refuses the lone surrogates that JSON can hold.
        encodings = encode([text.encode(errors="replace").decode() for text in texts])
    return [encoding.ids for encoding in encodings]
