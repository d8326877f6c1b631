"""Loading a Hugging Face encoder, and knowing it again."""

import copy
import json
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sktext.preprocessing.normalize import drop_unprintable
from sktext.system.extras import require_extra

_LONGEST_WINDOW = 512
_TOKENS_PER_BATCH = {"cpu": 1_024, "cuda": 16_384}
_LOADING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Encoder:
    """A frozen model and its tokenizer. `fingerprint` changes if either does."""

    model: Any
    tokenizer: Any
    fingerprint: str
    _copies: dict[torch.device, Any] = field(default_factory=dict, init=False)

    @property
    def width(self) -> int:
        return self.model.config.hidden_size

    @property
    def max_tokens(self) -> int:
        """The most tokens of text in one window, beside the markers."""
        positions = getattr(self.model.config, "max_position_embeddings", _LONGEST_WINDOW)
        # RoBERTa and its kin number positions from just past the padding id.
        skipped = getattr(getattr(self.model, "embeddings", None), "padding_idx", None)
        positions -= 0 if skipped is None else skipped + 1
        limit = min(positions, self.tokenizer.model_max_length, _LONGEST_WINDOW)
        return limit - self.tokenizer.num_special_tokens_to_add()

    def windows(self, chunk: str) -> list[np.ndarray]:
        """Return a chunk's token ids: one window, or more if characters make several tokens."""
        encoded = self.tokenizer(
            drop_unprintable(chunk),
            return_special_tokens_mask=True,
            truncation=False,
            verbose=False,
        )
        ids = np.array(encoded["input_ids"], dtype=np.int32)
        own = np.flatnonzero(np.logical_not(encoded["special_tokens_mask"]))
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
                    states = model(input_ids=ids, attention_mask=mask).last_hidden_state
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
        with tempfile.TemporaryDirectory() as folder, _quietly():
            (self.model if weights else self.model.config).save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
            return {file.name: np.fromfile(file, np.uint8) for file in Path(folder).iterdir()}


def load_encoder(source: str) -> Encoder:
    """Load by name or from a folder, once a process unless the folder changes."""
    files = sorted(Path(source).iterdir()) if Path(source).is_dir() else []
    stamps = tuple((f.name, f.stat().st_mtime_ns, f.stat().st_size) for f in files)
    with _LOADING:
        # Each caller shares the weights, but holds its own copies on other devices.
        return replace(_load_once(source, stamps))


def encoder_from_files(files: dict[str, np.ndarray]) -> Encoder:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, _LOADING:
        for name, content in files.items():
            content.tofile(Path(folder) / Path(name).name)
        return _load(folder, weights=any(name.endswith(".safetensors") for name in files))


@lru_cache(maxsize=2)
def _load_once(source: str, stamps: object) -> Encoder:
    return _load(source)


def _load(source: str, weights: bool = True) -> Encoder:
    require_extra("transformers", "bert", "A pretrained encoder")
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    try:
        # A checkpoint may lack the unused pooler, which is then drawn at random.
        with _quietly(), torch.random.fork_rng(devices=[]):
            missing = []
            if weights:
                model, report = AutoModel.from_pretrained(source, output_loading_info=True)
                missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
            else:
                model = AutoModel.from_config(AutoConfig.from_pretrained(source))
            model = model.float().eval().requires_grad_(False)
            tokenizer = AutoTokenizer.from_pretrained(source)
        # transformers would go on with random weights, or with every token unknown.
        if missing:
            raise ValueError(f"It lacks {len(missing)} weights, such as {min(missing)}.")
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("It has no tokenizer files.")
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise OSError(
            f"The encoder {source!r} could not be loaded. Set encoder= to a model's name on "
            f"huggingface.co, or to a folder that holds one. ({str(error).splitlines()[0]})"
        ) from error
    digest = blake2b(json.dumps(sorted(tokenizer.get_vocab().items())).encode(), digest_size=16)
    digest.update(repr(tokenizer("Café 汉字 ABC")["input_ids"]).encode())
    for name, parameter in model.named_parameters():
        if not name.startswith("pooler."):
            digest.update(parameter.detach().contiguous().numpy().data)
    return Encoder(model, tokenizer, digest.hexdigest())


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the report on unused pretraining heads, then put transformers' settings back."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    previous = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(previous)
