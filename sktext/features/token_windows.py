"""Reading texts for a tuned encoder, through a ``tokenizer.json`` that an export can carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sktext.features.encoder import Encoder

_TEXTS_AT_ONCE = 2_048


@dataclass(frozen=True)
class TokenWindows:
    """Cuts a text's first `max_length` tokens into slices of `size`, each between the markers."""

    tokenizer_json: str
    prefix: tuple[int, ...]  # the markers and the prompt
    suffix: tuple[int, ...]
    size: int
    padding_id: int
    max_length: int | None

    @classmethod
    def of(cls, encoder: Encoder, max_length: int | None) -> Self:
        from tokenizers import Tokenizer, normalizers

        try:
            tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
        except Exception as error:  # tokenizers raises nothing narrower
            raise ValueError(
                f"This encoder's {type(encoder.tokenizer).__name__} cannot be written as a "
                "tokenizer.json. Choose another encoder, or tune this one with "
                "BertChunkClassifier(tune_encoder=True)."
            ) from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        steps: list[Any] = [normalizers.Lowercase()] if encoder.settings.lowercase else []
        if encoder.settings.strip_accents:
            steps += [normalizers.NFD(), normalizers.StripAccents()]
        if steps:
            own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([*steps, *own])
        encoded, places = encoder.tokenize("a")
        ids = encoded["input_ids"]
        prefix, suffix = tuple(ids[: places[0]]), tuple(ids[places[-1] + 1 :])
        padding_id = encoder.tokenizer.pad_token_id or 0
        # GPT-2 has no markers, and an empty text's window needs a token.
        marker = () if prefix or suffix else (encoder.tokenizer.eos_token_id or 0,)
        size = encoder.max_tokens - len(marker)
        return cls(tokenizer.to_str(), prefix + marker, suffix, size, padding_id, max_length)

    @property
    def width(self) -> int:
        """Of a full window."""
        return len(self.prefix) + self.size + len(self.suffix)

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.tokenizer_json)

    def read(self, texts: Sequence[str]) -> list[list[np.ndarray]]:
        """Each text's windows of token ids. An empty text has one, of markers alone."""
        by_text = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            # The tokenizer refuses lone surrogates.
            some = texts[start : start + _TEXTS_AT_ONCE]
            batch = [text.encode(errors="replace").decode() for text in some]
            encodings = self.tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            by_text += [self._cut(encoding.ids[: self.max_length]) for encoding in encodings]
        return by_text

    def _cut(self, ids: list[int]) -> list[np.ndarray]:
        return [
            np.array([*self.prefix, *ids[start : start + self.size], *self.suffix], np.int32)
            for start in range(0, max(len(ids), 1), self.size)
        ]
