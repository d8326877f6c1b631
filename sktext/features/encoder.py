"""A pretrained encoder: from text to windows of tokens, and from those to states."""

import copy
import json
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sktext.features.encoder_settings import EncoderSettings, without_accents
from sktext.features.pretrained import latest_revision, load_pretrained, quietly
from sktext.preprocessing.normalize import drop_unprintable

_USUAL_WINDOW = 512
_TOKENS_PER_BATCH = {"cpu": 1_024, "cuda": 16_384}
_LOADING = threading.Lock()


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

    def with_settings(self, settings: EncoderSettings) -> "Encoder":
        return replace(self, settings=settings)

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
        widths = np.array(
            [min(-(-len(w) // 16) * 16, max(self.max_tokens + 2, len(w))) for w in windows]
        )
        for width in np.unique(widths).tolist():
            members = np.flatnonzero(widths == width).tolist()
            size = max(_TOKENS_PER_BATCH.get(device.type, 4_096) // width, 1)
            for start in range(0, len(members), size):
                batch = members[start : start + size]
                ids, mask = self.pad([windows[member] for member in batch], width, device)
                with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                    states = model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
                halves = states.float().clamp(-65_504, 65_504).half().cpu().numpy()
                for member, row in zip(batch, halves, strict=True):
                    yield member, row[: len(windows[member])].copy()

    def _model_on(self, device: torch.device) -> Any:
        """The model itself is shared, and stays on the CPU. A copy goes when its user does."""
        if device.type != "cpu" and device not in self._copies:
            self._copies.clear()
            self._copies[device] = copy.deepcopy(self.model).to(device)
        return self._copies.get(device, self.model)

    def to_files(self, weights: bool) -> dict[str, np.ndarray]:
        """The encoder in Hugging Face's own format, as the bytes of each file."""
        with tempfile.TemporaryDirectory() as folder, quietly():
            (self.model if weights else self.model.config).save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
            return {file.name: np.fromfile(file, np.uint8) for file in Path(folder).iterdir()}


def load_encoder(
    source: str, revision: str | None = None, trust_remote_code: bool = False
) -> Encoder:
    """Load by name or from a folder, once a process unless the folder changes.

    It has the default settings: `read_settings` finds its own.
    """
    is_folder = Path(source).is_dir()
    files = sorted(Path(source).iterdir()) if is_folder else []
    stamps = tuple((f.name, f.stat().st_mtime_ns, f.stat().st_size) for f in files)
    with _LOADING:
        revision = None if is_folder else revision or latest_revision(source)
        # Each caller shares the weights, but holds its own copies on other devices.
        return replace(_load_once(source, revision, trust_remote_code, stamps))


def encoder_from_files(files: dict[str, np.ndarray], trust_remote_code: bool = False) -> Encoder:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, _LOADING:
        for name, content in files.items():
            content.tofile(Path(folder) / Path(name).name)
        has_weights = any(name.endswith(".safetensors") for name in files)
        return _load(folder, None, trust_remote_code, has_weights)


@lru_cache(maxsize=2)
def _load_once(source: str, revision: str | None, trust: bool, stamps: object) -> Encoder:
    return _load(source, revision, trust)


def _load(source: str, revision: str | None, trust: bool, weights: bool = True) -> Encoder:
    model, tokenizer, width = load_pretrained(source, revision, trust, weights)
    digest = blake2b(json.dumps(sorted(tokenizer.get_vocab().items())).encode(), digest_size=16)
    digest.update(repr(tokenizer("Café 汉字 ABC")["input_ids"]).encode())
    for name, parameter in model.named_parameters():
        if not name.startswith("pooler."):
            digest.update(parameter.detach().contiguous().numpy().data)
    return Encoder(model, tokenizer, width, digest.hexdigest(), revision)
