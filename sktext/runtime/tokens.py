"""From texts to the ids of a ``tokenizer.json``."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

Encode = Callable[[list[str]], list[list[int]]]


def open_tokenizer(content: bytes, of_characters: bool) -> tuple[Encode, int]:
    """Return a function that encodes texts without padding them, and the id to pad with."""
    from tokenizers import Tokenizer

    settings = json.loads(content)
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings | {"padding": None}))
    # From tokenizers 1.0 on, only a compiled one encodes.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    encode: Encode = partial(encode_texts, tokenizer)
    if of_characters:
        encode = _with_ascii_table(encode, (settings["truncation"] or {}).get("max_length"))
    return encode, settings["padding"]["pad_id"]


def encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    encode = getattr(tokenizer, "encode_batch_fast", None) or tokenizer.encode_batch
    try:
        encodings = encode(texts)
    except (TypeError, ValueError):
        # tokenizers refuses the lone surrogates that JSON can hold.
        encodings = encode([text.encode(errors="replace").decode() for text in texts])
    return [encoding.ids for encoding in encodings]


def _with_ascii_table(encode: Encode, max_length: int | None) -> Encode:
    """Look up ASCII texts in a table of the tokenizer's own answers, which is far quicker.

    In the tokenizer of `fast`, the only ASCII characters that affect each other are spaces in a
    row. Its alphabet is in order, so their ids fit in a byte.
    """
    found = encode([chr(number) for number in range(128)])
    table = bytes(ids[0] if ids else 0 for ids in found).ljust(256)
    dropped = bytes(number for number, ids in enumerate(found) if not ids)
    two_spaces = b"  ".translate(table)

    def look_up(text: str) -> list[int]:
        ids = text.encode().translate(table, dropped)
        while two_spaces in ids:
            ids = ids.replace(two_spaces, two_spaces[:1])
        return list(ids[:max_length])

    def encode_quickly(texts: list[str]) -> list[list[int]]:
        others = [text for text in texts if not text.isascii()]
        encoded = iter(encode(others) if others else ())
        return [look_up(text) if text.isascii() else next(encoded) for text in texts]

    return encode_quickly
