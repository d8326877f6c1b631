"""A frozen encoder's outputs, kept for reuse: in memory, or in a folder that the user names.

A text can be recovered from its tokens' states, so they are as private as the text is.
"""

import os
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import numpy as np

from sktext.system.warning import warn

_STALE_DRAFT_SECONDS = 3_600
# Bytes that an entry takes beside its numbers.
_OVERHEAD = 256
# A server must stay small, but a network reads its training states in every epoch.
_IN_MEMORY, IN_MEMORY_FOR_TRAINING = 250_000_000, 4_000_000_000
_LOCK = threading.RLock()
_OPEN_CACHES: "WeakSet[Cache]" = WeakSet()


class _Memory:
    """Arrays by key, the longest unused first."""

    def __init__(self) -> None:
        self.arrays: OrderedDict[str, np.ndarray] = OrderedDict()
        self.size, self.limit = 0, _IN_MEMORY


# Apart, so that the large states never crowd out the small vectors.
STATES, VECTORS = _Memory(), _Memory()


class Cache:
    """One caller's use of a store that others share. Whatever is lost is computed again.

    Room is made by dropping what is longest unused, but never what an open cache has reserved: in
    a corpus too large for it, each entry would go just before it was needed.
    """

    def __init__(self, gigabytes: float, keys: Iterable[str]) -> None:
        self._limit = int(gigabytes * 1e9)
        self.reserved = set(keys)
        self.has_overflowed = False
        with _LOCK:
            _OPEN_CACHES.add(self)

    def load(self, key: str) -> np.ndarray | None:
        raise NotImplementedError

    def store(self, key: str, array: np.ndarray) -> None:
        raise NotImplementedError

    def _is_reserved(self, key: str) -> bool:
        with _LOCK:
            return any(key in cache.reserved for cache in _OPEN_CACHES)


class MemoryCache(Cache):
    """It lasts as long as the process, and no estimator refers to it, so it is never pickled."""

    def __init__(self, memory: _Memory, gigabytes: float, keys: Iterable[str]) -> None:
        super().__init__(gigabytes, keys)
        self._memory = memory
        for key in self.reserved:
            self.load(key)

    def load(self, key: str) -> np.ndarray | None:
        with _LOCK:
            if (array := self._memory.arrays.get(key)) is not None:
                self._memory.arrays.move_to_end(key)
            return array

    def store(self, key: str, array: np.ndarray) -> None:
        memory, needed = self._memory, array.nbytes + _OVERHEAD
        with _LOCK:
            if not self._limit or key in memory.arrays:
                return
            limit = min(self._limit, memory.limit)
            while memory.size + needed > limit:
                if not memory.arrays or self._is_reserved(next(iter(memory.arrays))):
                    self.has_overflowed = True
                    return
                memory.size -= memory.arrays.popitem(last=False)[1].nbytes + _OVERHEAD
            memory.arrays[key] = array
            memory.size += needed


class FolderCache(Cache):
    """A file for each array, which only its owner can read, and which any processes can share."""

    def __init__(self, folder: Path, gigabytes: float, keys: Iterable[str]) -> None:
        super().__init__(gigabytes, keys)
        self._folder = folder / "encoder-states"
        self._size: int | None = None
        self._unchecked = 0
        with suppress(OSError):
            self._folder.chmod(0o700)
        for key in self.reserved:
            with suppress(OSError):
                os.utime(self._path(key))

    def load(self, key: str) -> np.ndarray | None:
        try:
            return np.load(self._path(key))
        except (OSError, ValueError, EOFError):
            return None

    def store(self, key: str, array: np.ndarray) -> None:
        if self.has_overflowed or not self._limit:
            return
        try:
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._folder.chmod(0o700)
            if self._make_room(array.nbytes + _OVERHEAD):
                self._write(key, array)
            else:
                self.has_overflowed = True
        except OSError as error:
            self._limit = 0
            warn(
                f"The encoded corpus cannot be cached ({error}), so it is encoded again each time "
                "that it is read, which is slow. Free some space, or set another cache_dir."
            )

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.npy"

    def _write(self, key: str, array: np.ndarray) -> None:
        """A file appears by renaming, so it is whole or absent. mkstemp makes it private."""
        descriptor, draft = tempfile.mkstemp(".part", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                np.save(file, array)
            Path(draft).replace(self._path(key))
        finally:
            Path(draft).unlink(missing_ok=True)

    def _make_room(self, needed: int) -> bool:
        # Other processes write too, so the folder is measured again now and then.
        is_stale = self._unchecked > self._limit // 50
        if self._size is None or is_stale or self._size + needed > self._limit:
            self._size, self._unchecked = self._evict(needed), 0
        if self._size + needed > self._limit:
            return False
        self._size += needed
        self._unchecked += needed
        return True

    def _evict(self, needed: int) -> int:
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix == ".npy":
                    files.append((status.st_mtime, status.st_size, path))
                elif (
                    path.suffix == ".part" and status.st_mtime < time.time() - _STALE_DRAFT_SECONDS
                ):
                    path.unlink()
        size = sum(size for _, size, _ in files)
        if size + needed > self._limit:
            # A tenth more than is needed, so that the next file doesn't start another search.
            for _, file_size, path in sorted(files):
                if size + needed > 0.9 * self._limit and not self._is_reserved(path.stem):
                    path.unlink(missing_ok=True)
                    size -= file_size
        return size
