"""A masked language model's reading of a text: the words with which it would fill a prompt.

This is a cloze question, as in PET (Schick and Schütze 2021). A word's score is linear in the
vector at the blanks, so texts and names can be compared as sentence vectors are.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sktext.encoders.encoder import apply_layers
from sktext.encoders.estimators import BertEmbedder
from sktext.encoders.loading import read_word_head
from sktext.system.devices import explain_out_of_memory, resolve_device

# What goes before and after a text. Two questions err less than one, and share a pass.
_PROMPTS = {
    "Chinese": ("这是关于__的内容：", "。关键词：__、__。"),
    "English": ("This is about _ :", " . Keywords : _ , _ ."),
}
# A text says early what it is about, and time grows with every token.
_MOST_TOKENS = 96
_CHARACTERS_PER_TOKEN = 12


@dataclass(frozen=True)
class Cloze:
    """Plain data: the token ids around a text, and the layers that turn a blank into a word."""

    language: str
    before: tuple[int, ...]
    after: tuple[int, ...]
    blanks: tuple[int, ...]  # their places, from the start or, if negative, from the end
    n_tokens: int
    layers: tuple[dict[str, Any], ...] = field(repr=False)

    @classmethod
    def of(cls, embedder: BertEmbedder, language: str) -> Self | None:
        """None unless the encoder is a masked language model, and there is a prompt to give it."""
        encoder = embedder._get_encoder()
        mask = encoder.tokenizer.mask_token
        if encoder.settings.pooling or not (mask and language in _PROMPTS):
            return None
        if (head := _head_of(embedder)) is None:
            return None
        (first, own), (last, places) = (
            encoder.tokenize(part.replace("_", mask)) for part in _PROMPTS[language]
        )
        before, after = first["input_ids"][: own[-1] + 1], last["input_ids"][places[0] :]
        ids = [*enumerate(before), *enumerate(after, -len(after))]
        n_tokens = min(_MOST_TOKENS, encoder.max_tokens - len(own) - len(places))
        blanks = tuple(place for place, token in ids if token == encoder.tokenizer.mask_token_id)
        cloze = cls(language, tuple(before), tuple(after), blanks, n_tokens, head[0])
        return cloze if n_tokens > 0 else None

    def windows(self, embedder: BertEmbedder, texts: list[str]) -> list[np.ndarray]:
        starts = (text[: self.n_tokens * _CHARACTERS_PER_TOKEN] for text in texts)
        own = (_token_ids(embedder, text)[: self.n_tokens] for text in starts)
        return [np.array([*self.before, *ids, *self.after], np.int32) for ids in own]

    @explain_out_of_memory()
    def read(self, embedder: BertEmbedder, texts: list[str]) -> list[np.ndarray]:
        """Each text's vector at the blanks, and the mean state of its own tokens."""
        windows, width = self.windows(embedder, texts), embedder.encoder_width_
        states = embedder._open_states(windows, resolve_device(embedder.device, fall_back=True))
        found = np.empty((len(texts), len(self.blanks) + 1, width), np.float32)
        for position, vectors in states.pool(windows, self):
            found[position] = vectors
        words = apply_layers(torch.from_numpy(found[:, :-1]), self.layers).mean(dim=1)
        return [words.numpy(), found[:, -1].copy()]

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        """Pool one window. An empty text has the state that follows it."""
        start = len(self.before)
        own = states[:, start : max(states.shape[1] - len(self.after), start + 1)]
        return torch.cat([states[:, list(self.blanks)], own.mean(dim=1, keepdim=True)], dim=1)


def word_vectors(embedder: BertEmbedder, names: list[str]) -> np.ndarray:
    """What `Cloze.read` would give at blanks that these names fill. Zero if no token is a word."""
    table, tokenizer = _head_of(embedder)[1], embedder._get_encoder().tokenizer
    vectors, usual = np.zeros((len(names), table.shape[1]), np.float32), table.mean(axis=0)
    for row, name in enumerate(names):
        # To some tokenizers a word is another token without the space before it.
        ids = set(_token_ids(embedder, f" {name}")) - set(tokenizer.all_special_ids)
        if words := [n for n in sorted(ids) if any(map(str.isalnum, tokenizer.decode([n])))]:
            vectors[row] = table[words].mean(axis=0) - usual
    return vectors


def _head_of(embedder: BertEmbedder) -> Any:
    source, trust = embedder.encoder_source_, embedder.trust_remote_code
    return read_word_head(source, embedder.encoder_revision_, trust, embedder.encoder_fingerprint_)


def _token_ids(embedder: BertEmbedder, text: str) -> list[int]:
    encoded, own = embedder._get_encoder().tokenize(text)
    return np.array(encoded["input_ids"], int)[own].tolist()
