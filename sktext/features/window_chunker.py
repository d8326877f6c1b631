"""Cutting long texts into chunks that fill an encoder's window."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

from sktext.features.encoder import Encoder
from sktext.preprocessing.segmenter import IDEOGRAPHS
from sktext.preprocessing.sentences import Span

_CHARACTERS_PER_TOKEN = 6
_LONGEST_WORD = 40
_LETTER = re.compile(rf"[^\W{IDEOGRAPHS}]")
_LAST_WORD = re.compile(rf"(?<!{_LETTER.pattern}){_LETTER.pattern}+\Z")


@dataclass
class WindowChunker:
    """Like a fitted `TextChunker`, but it counts the encoder's tokens, and cuts between words."""

    encoder: Encoder

    def transform(self, texts: Iterable[str]) -> list[list[str]]:
        """Return a list of chunks for each text."""
        return [[text[start:end] for ((start, end),) in self.locate(text)] for text in texts]

    def locate(self, text: str) -> list[list[Span]]:
        """Return the span of `text` that makes up each of its chunks."""
        chunks, start = [], 0
        while start < len(text):
            end = self._find_end(text, start)
            chunks.append([(start, end)])
            start = end
        return chunks

    def _find_end(self, text: str, start: int) -> int:
        reach = self.encoder.max_tokens * _CHARACTERS_PER_TOKEN
        while (room := self._count_fitting(text[start : start + reach])) is None:
            if start + reach >= len(text):
                return len(text)
            reach *= 2
        end = start + max(room, 1)
        if _LETTER.match(text, end):
            word = _LAST_WORD.search(text, max(start + 1, end - _LONGEST_WORD), end)
            end = word.start() if word else end
        # To some tokenizers a space is part of the next word, and a token if it stands alone.
        return end - 1 if end - 1 > start and text[end - 1] == " " else end

    def _count_fitting(self, text: str) -> int | None:
        """How many of its characters fit in a window, or None if all do."""
        encoder = self.encoder
        # A token takes a byte or more, which spares most short texts from being read twice.
        if len(text.encode(errors="replace")) < encoder.max_tokens:
            return None
        encoded, own = encoder.tokenize(text)
        if len(own) <= encoder.max_tokens:
            return None
        if encoded.is_fast and len(encoder.prepare(text)) == len(encoder.prepare("")) + len(text):
            return encoded.token_to_chars(own[encoder.max_tokens]).start - len(encoder.prepare(""))

        # The tokenizer gives no offsets, or they are into a text of another length.
        def count(end: int) -> int:
            return len(encoder.tokenize(text[:end])[1])

        return bisect_right(range(len(text)), encoder.max_tokens, key=count) - 1
