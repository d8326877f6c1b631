"""From texts to the ids of a ``tokenizer.json``."""

from typing import Any


def encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    try:
        encodings = tokenizer.encode_batch_fast(texts)
    except (TypeError, UnicodeError):
        # tokenizers refuses the lone surrogates that JSON can hold.
        encodings = tokenizer.encode_batch_fast(
            [t.encode(errors="replace").decode() for t in texts]
        )
    return [encoding.ids for encoding in encodings]
