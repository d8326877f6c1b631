"""What `BertEmbedder` and `BertChunkClassifier` share: finding an encoder, and caching states."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import clone

from sktext.base.params import check_flags, check_numbers, refuse
from sktext.features.encoder import Encoder, encoder_from_files, load_encoder
from sktext.features.encoder_choice import check_encoder_params, locate, open_encoder, paper_encoder
from sktext.features.encoder_settings import EncoderSettings
from sktext.features.pooling import Pooling
from sktext.features.state_cache import (
    IN_MEMORY_FOR_TRAINING,
    STATES,
    VECTORS,
    Cache,
    FolderCache,
    MemoryCache,
)
from sktext.features.window_chunker import WindowChunker
from sktext.preprocessing.chunker import TextChunker, join_spans
from sktext.system.warning import warn

_PLAIN = EncoderSettings()

ENCODER_DOCS = """
    encoder : str or path, default="auto"
        A Hugging Face encoder's name or folder. "auto" is ``google-bert/bert-base-chinese`` for
        a Chinese corpus, and ``google-bert/bert-base-uncased`` for others. A saved model keeps
        the name or folder as `encoder_source_` and the hub's commit as `encoder_revision_`, and
        refuses other weights. If the encoder has moved, set this parameter on the loaded model.
    chunker : TextChunker, optional
        None fills the encoder's window with tokens, and cuts nothing off. Its chunks don't
        depend on the corpus, so every fold finds them in the cache. A given chunker counts
        characters, and is held to as many as the encoder has positions.
    lowercase : bool or "auto", default="auto"
        Whether to lower the case before the encoder's tokenizer. "auto" does where the vocabulary
        has no capitals, or a sentence-transformers model asks for it.
    prompt : str, optional
        Put before each chunk, such as E5's ``"query: "``. None is a sentence-transformers model's
        default prompt, if it has one.
    trust_remote_code : bool, default=False
        Run the Python code that some encoders come with. Without it they are refused.
    embed_encoder : bool, default=False
        Keep a copy of the encoder inside the fitted model, for use offline. It can also be set
        after the fit, before saving.
    cache_dir : path, optional
        A folder in which to keep a frozen encoder's states for other processes. Texts can be
        recovered from them, so only you can read it. None is ``$SKTEXT_CACHE`` if that is set;
        otherwise states are kept in memory, and nothing is written.
    cache_size : float, default=10.0
        The cache's limit in gigabytes; 0 stores nothing. In memory it is also held to 0.5, or to
        4.25 once a network has trained. BERT-base takes 1.5 GB for a million tokens.
    """


class UsesEncoder:
    """For estimators with these parameters."""

    encoder: Any
    chunker: Any
    lowercase: bool | str
    prompt: str | None
    trust_remote_code: bool
    pooling: str
    embed_encoder: bool
    cache_dir: Any
    cache_size: float

    def _check_encoder_params(self) -> None:
        check_encoder_params(self)
        if not isinstance(self.chunker, TextChunker | None):
            raise refuse(self, "chunker", "None or a TextChunker")
        check_flags(self, "embed_encoder")
        check_numbers(self, "cache_size")

    @property
    def chunker_(self) -> Any:
        """What cuts the texts: its ``transform`` gives chunks, and its ``locate`` their spans."""
        fitted = self.text_chunker_
        return WindowChunker(self._get_encoder()) if fitted is None else fitted

    @property
    def _settings(self) -> EncoderSettings:
        return EncoderSettings(**self.encoder_settings_)

    def _learn_encoder(self, texts: list[str], tune: bool = False) -> None:
        is_auto = self.encoder == "auto"
        source = locate(paper_encoder(texts) if is_auto else self.encoder)
        encoder = open_encoder(self, source)
        self.text_chunker_: TextChunker | None = None
        if self.chunker is not None:
            limit = min(self.chunker.max_characters, encoder.with_settings(_PLAIN).max_tokens)
            self.text_chunker_ = clone(self.chunker).set_params(max_characters=limit).fit(texts)
        self.encoder_param_, self.encoder_source_ = str(self.encoder), source
        self.encoder_revision_, self.encoder_settings_ = encoder.revision, asdict(encoder.settings)
        self.encoder_fingerprint_, self.encoder_width_ = encoder.fingerprint, encoder.width
        self.is_tuned_ = tune
        # A tuned encoder's weights are saved with the module's, so it needs only the rest.
        self.encoder_files_ = encoder.to_files(not tune) if tune or self.embed_encoder else None
        self._live_encoder = source, encoder

    def _get_encoder(self) -> Encoder:
        """The encoder of the fit. Setting `encoder` after the fit says where it has moved to."""
        stays = self.encoder_files_ or str(self.encoder) in (self.encoder_param_, "auto")
        source = self.encoder_source_ if stays else locate(self.encoder)
        if "_live_encoder" not in vars(self) or self._live_encoder[0] != source:
            encoder = self._load_again(source)
            if encoder.fingerprint != self.encoder_fingerprint_ and not self.is_tuned_:
                raise ValueError(
                    f"The encoder at {source!r} has other weights or another vocabulary than this "
                    "model was trained with. Point set_params(encoder=...) at the original, or "
                    "fit again."
                )
            self._live_encoder = source, encoder.with_settings(self._settings)
        return self._live_encoder[1]

    def _load_again(self, source: str) -> Encoder:
        if self.encoder_files_ is not None:
            return encoder_from_files(self.encoder_files_, self.trust_remote_code)
        if self.encoder_revision_ is not None:
            # A copy of the repository, or one whose history was squashed, lacks the commit.
            with suppress(OSError):
                return load_encoder(source, self.encoder_revision_, self.trust_remote_code)
        return load_encoder(source, None, self.trust_remote_code)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)  # type: ignore[misc]
        if saved_format < 2:
            # Code inside the saved model was trusted at its fit.
            has_code = any(name.endswith(".py") for name in state.get("encoder_files_") or ())
            state |= {"lowercase": False, "prompt": "", "trust_remote_code": has_code}
            if "chunker_" in state:
                state["text_chunker_"] = state.pop("chunker_")
                state |= {"encoder_revision_": None, "encoder_settings_": asdict(EncoderSettings())}

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()  # type: ignore[misc]
        if self.embed_encoder and state.get("encoder_files_", "unfitted") is None:
            state["encoder_files_"] = self._get_encoder().to_files(weights=True)
        return state

    def _read_windows(self, texts: list[str]) -> list[list[np.ndarray]]:
        """Each text's windows of token ids. An empty text has one, of markers alone."""
        encoder = self._get_encoder()
        return [
            [window for chunk in chunks or [""] for window in encoder.windows(chunk)]
            for chunks in self.chunker_.transform(texts)
        ]

    def _windows_of(self, text: str) -> list[np.ndarray]:
        """The same for one text, with no warning of what the chunker cuts off."""
        chunks = [join_spans(text, spans) for spans in self.chunker_.locate(text)] or [""]
        return [window for chunk in chunks for window in self._get_encoder().windows(chunk)]

    def _open_states(
        self, device: torch.device, bfloat16: bool = False, for_training: bool = False
    ) -> "FrozenStates":
        folder = self.cache_dir or os.environ.get("SKTEXT_CACHE") or None
        return FrozenStates(
            self._get_encoder(), device, bfloat16, folder, self.cache_size, for_training
        )


@dataclass
class FrozenStates:
    """Token states of windows: from the cache, or else from the encoder and into the cache."""

    encoder: Encoder
    device: torch.device
    bfloat16: bool
    folder: Any
    gigabytes: float
    for_training: bool

    @property
    def width(self) -> int:
        return self.encoder.width

    def reserve(self, windows: Sequence[np.ndarray]) -> None:
        """Open the cache, in which these are not dropped to make room for one another."""
        keys = map(self._key, windows)
        self._cache: Cache
        if self.folder is None:
            if self.for_training:
                STATES.limit = IN_MEMORY_FOR_TRAINING
            self._cache = MemoryCache(STATES, self.gigabytes, keys)
        else:
            self._cache = FolderCache(Path(self.folder).expanduser(), self.gigabytes, keys)

    def read(self, windows: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's position and its states (n_tokens, width), in any order."""
        had_overflowed = self._cache.has_overflowed
        yield from _through(
            self._cache,
            [self._key(window) for window in windows],
            lambda some: self.encoder.run([windows[n] for n in some], self.device, self.bfloat16),
        )
        if self._cache.has_overflowed > had_overflowed and (self.for_training or self.folder):
            remedy = "Raise cache_size" if self.folder else "Set cache_dir, to keep it on disk"
            warn(
                "The encoded corpus does not fit the cache, so part of it is encoded again each "
                f"time that it is read, which is slow. {remedy}."
            )

    def pool(
        self, windows: Sequence[np.ndarray], pool: Pooling
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The same for their pooled vectors, of which far more fit in memory."""
        keys = [self._key(window, pool) for window in windows]

        def compute(some: list[int]) -> Iterator[tuple[int, np.ndarray]]:
            self.reserve(absent := [windows[n] for n in some])
            for number, found in self.read(absent):
                states = torch.from_numpy(found.astype(np.float64))[None]
                mask = torch.ones(1, len(found), dtype=torch.bool)
                yield number, pool(states, mask)[0].numpy().astype(np.float32)

        if self.folder is not None:
            return compute(list(range(len(windows))))
        return _through(MemoryCache(VECTORS, self.gigabytes, keys), keys, compute)

    def _key(self, window: np.ndarray, pool: Pooling | None = None) -> str:
        precision = "bfloat16" if self.bfloat16 else "float32"
        recipe = f"{self.encoder.fingerprint} {precision}{pool or ''}"
        return blake2b(recipe.encode() + window.tobytes(), digest_size=16).hexdigest()


def _through(
    cache: Cache, keys: list[str], compute: Callable[[list[int]], Iterator[tuple[int, np.ndarray]]]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each key's position and array. `compute` gets one position of each absent key."""
    missing: dict[str, list[int]] = {}
    for position, key in enumerate(keys):
        if (array := cache.load(key)) is None:
            missing.setdefault(key, []).append(position)
        else:
            yield position, array
    groups = list(missing.values())
    for number, array in compute([group[0] for group in groups]) if groups else ():
        cache.store(keys[groups[number][0]], array)
        for position in groups[number]:
            yield position, array
