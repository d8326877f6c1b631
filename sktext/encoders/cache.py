"""A frozen encoder's outputs, kept for reuse: in memory, or in a folder that the user names.

A text can be recovered from its tokens' states, so they are as private as the text is.
"""

import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import torch

from sktext.encoders.encoder import Encoder
from sktext.system.messages import warn

# Bytes. A server must stay small, but a network reads its training states in every epoch.
_IN_MEMORY, _IN_MEMORY_FOR_TRAINING = 250_000_000, 4_000_000_000
_BYTES_PER_ENTRY = 384
_LOCK = threading.RLock()
_READERS: "WeakSet[FrozenStates]" = WeakSet()

# Positions in a list of windows, each with its array, in any order.
_Found = Iterator[tuple[int, np.ndarray]]


class Store:
    """Arrays by key, in memory. Those longest unused make room, unless a reader has reserved them.

    Without that rule, each entry of a corpus that is too large would go just before it was needed.
    """

    def __init__(self, limit: float = _IN_MEMORY) -> None:
        self.limit, self.size = limit, 0
        self.arrays: dict[str, np.ndarray] = {}
        self._sizes: OrderedDict[str, int] = OrderedDict()

    def get(self, key: str) -> np.ndarray | None:
        return self.arrays.get(key)

    def touch(self, key: str) -> None:
        if key in self._sizes:
            self._sizes.move_to_end(key)

    def add(self, key: str, array: np.ndarray, limit: float) -> bool:
        """Return whether there was room."""
        needed = array.nbytes + _BYTES_PER_ENTRY
        while self.size + needed > min(limit, self.limit):
            oldest = next(iter(self._sizes), None)
            if oldest is None or any(oldest in reader.reserved for reader in _READERS):
                return False
            self._delete(oldest)
            self.size -= self._sizes.pop(oldest)
        self._write(key, array)
        self.size += needed - self._sizes.pop(key, 0)
        self._sizes[key] = needed
        return True

    def _write(self, key: str, array: np.ndarray) -> None:
        self.arrays[key] = array

    def _delete(self, key: str) -> None:
        del self.arrays[key]


class FolderStore(Store):
    """A file for each array, which only its owner can read, and which any processes can share."""

    def __init__(self, folder: Path) -> None:
        super().__init__(np.inf)
        self._folder, self._is_listed = folder / "encoder-states", False
        with suppress(OSError):
            self._folder.chmod(0o700)

    def get(self, key: str) -> np.ndarray | None:
        try:
            return np.load(self._folder / key)
        except (OSError, ValueError, EOFError):
            return None

    def touch(self, key: str) -> None:
        with suppress(OSError):
            os.utime(self._folder / key)

    def add(self, key: str, array: np.ndarray, limit: float) -> bool:
        if not self._is_listed:
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._folder.chmod(0o700)
            files = []
            for path in self._folder.iterdir():
                with suppress(FileNotFoundError):
                    if path.suffix in (".npy", ".part"):
                        files.append(((status := path.stat()).st_mtime, path.name, status.st_size))
            self._sizes.update((name, size) for _, name, size in sorted(files))
            self.size, self._is_listed = sum(self._sizes.values()), True
        return super().add(key, array, limit)

    def _write(self, key: str, array: np.ndarray) -> None:
        """A file appears by renaming, so it is whole or absent. mkstemp makes it private."""
        descriptor, draft = tempfile.mkstemp(".part", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                np.save(file, array)
            Path(draft).replace(self._folder / key)
        finally:
            Path(draft).unlink(missing_ok=True)

    def _delete(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)


# No estimator refers to these, so they are never pickled. They are apart, so that the large states
# never crowd out the small vectors.
STATES, VECTORS = Store(), Store()


class FrozenStates:
    """Reads the states of `windows` from the cache, or else from the encoder into the cache."""

    def __init__(
        self,
        encoder: Encoder,
        windows: Sequence[np.ndarray],
        device: torch.device,
        folder: Any,
        gigabytes: float,
        *,
        bfloat16: bool = False,
        for_training: bool = False,
    ) -> None:
        self._encode = partial(encoder.run, device=device, bfloat16=bfloat16)
        self._recipe = f"{encoder.fingerprint} {'bfloat16' if bfloat16 else 'float32'}"
        self.width, self._limit, self.reserved = encoder.width, gigabytes * 1e9, set[str]()
        folder = folder or os.environ.get("SKTEXT_CACHE")
        self._store = FolderStore(Path(folder).expanduser()) if folder else STATES
        # What to do about a full cache, where that is costly and has not been said.
        self._remedy = "Raise cache_size" if folder else ""
        if for_training and not folder:
            STATES.limit, self._remedy = _IN_MEMORY_FOR_TRAINING, "Set cache_dir, to use the disk"
        self._reserve(self._store, self._keys(windows))

    def read(self, windows: Sequence[np.ndarray]) -> _Found:
        """Yield each window's position and its states (n_tokens, width)."""
        return self._look_up(self._store, self._keys(windows), windows, self._encode)

    def pool(self, windows: Sequence[np.ndarray], pooling: Callable[..., Any]) -> _Found:
        """The same for their pooled vectors, of which far more fit in memory.

        `pooling` is called as a `Pooling` is, and its repr tells it from any other.
        """

        def pool(absent: Sequence[np.ndarray]) -> _Found:
            for position, found in self.read(absent):
                states = torch.from_numpy(found.astype(np.float64))[None]
                mask = torch.ones(1, len(found), dtype=torch.bool)
                yield position, pooling(states, mask)[0].numpy().astype(np.float32)

        if self._store is not STATES:
            return pool(windows)
        self._reserve(VECTORS, keys := self._keys(windows, str(pooling)))
        return self._look_up(VECTORS, keys, windows, pool)

    def _keys(self, windows: Sequence[np.ndarray], pooling: str = "") -> list[str]:
        start = (self._recipe + pooling).encode()
        return [blake2b(start + w.tobytes(), digest_size=16).hexdigest() + ".npy" for w in windows]

    def _reserve(self, store: Store, keys: list[str]) -> None:
        with _LOCK:
            _READERS.add(self)
            self.reserved.update(keys)
            for key in keys:
                store.touch(key)

    def _look_up(
        self, store: Store, keys: list[str], windows: Sequence[Any], compute: Callable[..., _Found]
    ) -> _Found:
        missing: dict[str, list[int]] = {}
        for position, key in enumerate(keys):
            if (array := store.get(key)) is None:
                missing.setdefault(key, []).append(position)
            else:
                yield position, array
        copies = list(missing.values())
        for number, array in compute([windows[each[0]] for each in copies]) if copies else ():
            self._keep(store, keys[copies[number][0]], array)
            for position in copies[number]:
                yield position, array

    def _keep(self, store: Store, key: str, array: np.ndarray) -> None:
        problem, remedy = "does not fit the cache", self._remedy
        try:
            with _LOCK:
                if not self._limit or store.add(key, array, self._limit):
                    return
        except OSError as error:
            problem, remedy = f"cannot be cached ({error})", "Free some space, or change cache_dir"
            self._limit = 0
        if remedy:
            self._remedy = ""
            warn(
                f"The encoded corpus {problem}, so part of it is encoded again each time that it "
                f"is read, which is slow. {remedy}."
            )
