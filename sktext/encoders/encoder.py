"""A loaded encoder: from text to windows of tokens, to their states, to pooled vectors."""

import copy
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn
from torch.nn import functional as F

from sktext.base.normalize import drop_unprintable
from sktext.nn.bert import run_bert
from sktext.preprocessing.segmenter import IDEOGRAPHS
from sktext.preprocessing.sentences import Span

NORMALIZE = {"kind": "normalize"}

_USUAL_WINDOW = 512
_TOKENS_PER_BATCH = {"cpu": 1_024, "cuda": 16_384}
_TEXTS_AT_ONCE = 2_048
_CHARACTERS_PER_TOKEN = 6
_LONGEST_WORD = 40
_LETTER = re.compile(rf"[^\W{IDEOGRAPHS}]")
_LAST_WORD = re.compile(rf"(?<!{_LETTER.pattern}){_LETTER.pattern}+\Z")


@dataclass(frozen=True)
class EncoderSettings:
    """Plain data, which a fitted model saves. The defaults leave the text and the states alone."""

    lowercase: bool = False
    strip_accents: bool = False
    prompt: str = ""
    max_length: int | None = None  # of a window, with its markers and prompt
    # The pooling that picks [CLS]: "lasttoken" for XLNet, and None if there is no such token.
    cls_pooling: str | None = "cls"
    # A sentence-transformers model's own, and the layers that follow it.
    pooling: tuple[str, ...] = ()
    n_unpooled: int = 0  # the tokens of a prompt that it leaves out
    layers: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Encoder:
    """A frozen model and its tokenizer. `fingerprint` changes if either does."""

    model: Any
    tokenizer: Any
    width: int
    fingerprint: str
    revision: str | None
    settings: EncoderSettings = field(default_factory=EncoderSettings)
    _copies: dict[torch.device, Any] = field(default_factory=dict, init=False)

    @cached_property
    def max_tokens(self) -> int:
        """The most tokens of text in one window, beside the markers and the prompt."""
        limit = self.settings.max_length or min(self.tokenizer.model_max_length, _USUAL_WINDOW)
        # T5 and XLNet have relative positions, and give no number of them, or -1.
        if (positions := getattr(self.model.config, "max_position_embeddings", None) or 0) > 0:
            # RoBERTa and its kin number positions from just past the padding id.
            skipped = getattr(getattr(self.model, "embeddings", None), "padding_idx", None)
            limit = min(limit, positions - (0 if skipped is None else skipped + 1))
        return limit - self.tokenizer.num_special_tokens_to_add() - self._n_prompt_tokens

    @cached_property
    def _n_prompt_tokens(self) -> int:
        # A last space belongs to the text's first word.
        return len(self.tokenizer.tokenize(self.prepare("").rstrip(" ")))

    @cached_property
    def _special_tokens(self) -> re.Pattern[str]:
        """Such as a [SEP] between two fields, which must keep its capitals."""
        tokens = self.tokenizer.all_special_tokens or ["[SEP]"]
        return re.compile(f"({'|'.join(map(re.escape, tokens))})")

    def prepare(self, text: str) -> str:
        """What the tokenizer is given."""
        text = drop_unprintable(self.settings.prompt + text)
        if self.settings.lowercase:
            parts = self._special_tokens.split(text)
            parts[::2] = [part.lower() for part in parts[::2]]
            text = "".join(parts)
        return without_accents(text) if self.settings.strip_accents else text

    def tokenize(self, text: str) -> tuple[Any, np.ndarray]:
        """Return the tokenizer's output, and where in it the text's own tokens are."""
        encoded = self.tokenizer(
            self.prepare(text), return_special_tokens_mask=True, truncation=False, verbose=False
        )
        unmarked = np.flatnonzero(np.logical_not(encoded["special_tokens_mask"]))
        return encoded, unmarked[self._n_prompt_tokens :]

    def find_chunks(self, text: str) -> list[list[Span]]:
        """Like `TextChunker.locate`, but each chunk fills a window, and ends between words."""
        chunks, start = [], 0
        while start < len(text):
            end = self._find_end(text, start)
            chunks.append([(start, end)])
            start = end
        return chunks

    def _find_end(self, text: str, start: int) -> int:
        reach = self.max_tokens * _CHARACTERS_PER_TOKEN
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
        # A token takes a byte or more, which spares most short texts from being read twice.
        if len(text.encode(errors="replace")) < self.max_tokens:
            return None
        encoded, own = self.tokenize(text)
        if len(own) <= self.max_tokens:
            return None
        if encoded.is_fast and len(self.prepare(text)) == len(self.prepare("")) + len(text):
            return encoded.token_to_chars(own[self.max_tokens]).start - len(self.prepare(""))

        # The tokenizer gives no offsets, or they are into a text of another length.
        def count(end: int) -> int:
            return len(self.tokenize(text[:end])[1])

        return bisect_right(range(len(text)), self.max_tokens, key=count) - 1

    def windows(self, chunk: str) -> list[np.ndarray]:
        """Return a chunk's token ids: one window, or more if it has too many tokens."""
        encoded, own = self.tokenize(chunk)
        # GPT-2 has no markers, and a window needs a token.
        ids = np.array(encoded["input_ids"] or [self.tokenizer.eos_token_id or 0], dtype=np.int32)
        if len(own) <= self.max_tokens:
            return [ids]
        parts = np.array_split(ids[own], -(-len(own) // self.max_tokens))
        return [np.concatenate([ids[: own[0]], part, ids[own[-1] + 1 :]]) for part in parts]

    def pad(
        self, windows: Sequence[np.ndarray], width: int, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return the windows' ids as one tensor, and its mask."""
        ids = np.full((len(windows), width), self.tokenizer.pad_token_id or 0, dtype=np.int64)
        mask = np.arange(width) < np.array([len(window) for window in windows])[:, None]
        ids[mask] = np.concatenate(windows)
        return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)

    def run(
        self, windows: Sequence[np.ndarray], device: torch.device, bfloat16: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's position and its token states, in half precision.

        A window is padded by its own length alone, so its neighbours don't change its states.
        """
        model = self._model_on(device)
        lengths = np.array(list(map(len, windows)))
        steps = np.where(lengths > 64, 16, 4)
        widths = np.minimum(-(-lengths // steps) * steps, np.maximum(self.max_tokens + 2, lengths))
        for width in np.unique(widths).tolist():
            members = np.flatnonzero(widths == width).tolist()
            size = max(_TOKENS_PER_BATCH.get(device.type, 4_096) // width, 1)
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                ids, mask = self.pad([windows[member] for member in batch], width, device)
                with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                    states = run_bert(model, ids, mask)
                halves = states.float().clamp(-65_504, 65_504).half().cpu().numpy()
                for member, row in zip(batch, halves, strict=True):
                    yield member, row[: len(windows[member])].copy()

    def _model_on(self, device: torch.device) -> Any:
        """The model itself is shared, and stays on the CPU. A copy goes when its user does."""
        if device.type != "cpu" and device not in self._copies:
            self._copies.clear()
            self._copies[device] = copy.deepcopy(self.model).to(device)
        return self._copies.get(device, self.model)


@dataclass(frozen=True)
class TokenWindows:
    """Cuts a text's first `max_length` tokens into slices of `size`, each between the markers.

    Unlike an `Encoder`'s own reading, this is plain data that an exported graph can repeat.
    """

    tokenizer_json: str
    prefix: tuple[int, ...]  # the markers and the prompt
    suffix: tuple[int, ...]
    size: int
    padding_id: int
    max_length: int | None

    @classmethod
    def of(cls, encoder: Encoder, max_length: int | None) -> Self:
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
    def tokenizer(self) -> Tokenizer:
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


@dataclass(frozen=True)
class Pooling:
    """Joins each mode's vector for states (batch, time, width), leaving out the first `skip`."""

    modes: tuple[str, ...]
    skip: int = 0

    @classmethod
    def choose(cls, settings: EncoderSettings, pooling: str, usual: Sequence[str]) -> Self:
        """`pooling` is "mean", "cls" or "auto": the model's own, or else `usual`'s modes."""
        modes: Sequence[str] = [pooling]
        if pooling == "auto":
            if settings.pooling:
                return cls(settings.pooling, settings.n_unpooled)
            modes = usual if settings.cls_pooling else ["mean"]
        cls_mode = settings.cls_pooling or "cls"
        return cls(tuple(cls_mode if mode == "cls" else mode for mode in modes))

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.skip:
            # A window that holds only the prompt keeps its last token.
            first = (mask.sum(1, keepdim=True) - 1).clamp(max=self.skip)
            mask = mask & (torch.arange(mask.shape[1], device=mask.device) >= first)

        def by(mode: str) -> Tensor:
            if mode == "max":
                return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
            weights = mask.to(states.dtype)
            if mode in ("cls", "lasttoken"):
                place = weights.argmax(1) + (0 if mode == "cls" else mask.sum(1) - 1)
                # An export's trace would take `len` for a constant.
                return states[torch.arange(states.shape[0], device=states.device), place]
            if mode == "weightedmean":
                weights = weights * torch.arange(1, mask.shape[1] + 1, device=mask.device)
            total = weights.sum(1, keepdim=True)
            sums = (states * weights[..., None]).sum(1)
            return sums / (total.sqrt() if "sqrt" in mode else total)

        return torch.cat([by(mode) for mode in self.modes], dim=1)


def apply_layers(vectors: Tensor, layers: Sequence[dict[str, Any]]) -> Tensor:
    """Run the dense layers and the normalisation that follow a model's pooling."""
    for layer in layers:
        weights = [torch.tensor(layer[k]).to(vectors) for k in ("weight", "bias") if k in layer]
        if layer["kind"] == "normalize":
            vectors = F.normalize(vectors, dim=1)
        elif layer["kind"] == "layer_norm":
            vectors = F.layer_norm(vectors, vectors.shape[-1:]) * weights[0] + sum(weights[1:])
        else:
            vectors = getattr(nn, layer["activation"])()(F.linear(vectors, *weights))
    return vectors


def without_accents(text: str) -> str:
    """As BERT's own tokenizer strips them."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFD", text)
    return text.translate({ord(c): None for c in set(text) if unicodedata.category(c) == "Mn"})
