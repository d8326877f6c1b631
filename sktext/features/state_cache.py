"""An encoder's outputs on disk, in half precision."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import numpy as np

from sktext.system.warning import warn

_STALE_DRAFT_SECONDS = 3_600
_OPEN_CACHES: "WeakSet[StateCache]" = WeakSet()


def default_cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("SKTEXT_CACHE") or Path(base) / "sktext")


class StateCache:
    """A file for each array, under a size limit, which any number of processes can share.

    A file appears by renaming, so it is whole or absent, and any that is lost is computed again.
    Room is made by deleting the files longest unused, but never those that an open cache in this
    process has used: in a corpus too large for it, each would go just before it was needed.
    """

    def __init__(self, folder: Path, gigabytes: float) -> None:
        self._folder = folder / "encoder-states"
        self._limit = int(gigabytes * 1e9)
        self._used: set[str] = set()
        self._size: int | None = None
        self._unchecked = 0
        self._is_full = not gigabytes
        _OPEN_CACHES.add(self)

    def reserve(self, key: str) -> None:
        """Mark `key` as in use, so that it isn't deleted to make room."""
        self._used.add(key)
        with suppress(OSError):
            os.utime(self._path(key))

    def load(self, key: str) -> np.ndarray | None:
        self._used.add(key)
        try:
            return np.load(self._path(key))
        except (OSError, ValueError, EOFError):
            return None

    def store(self, key: str, states: np.ndarray) -> None:
        if self._is_full:
            return
        draft = self._folder / f"{key}.{secrets.token_hex(4)}.part"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._make_room(states.nbytes + 128):
                self._give_up(
                    f"does not fit the cache's {self._limit / 1e9:g} GB", "Raise cache_size"
                )
                return
            with draft.open("wb") as file:
                np.save(file, states)
            draft.replace(self._path(key))
            self._used.add(key)
        except OSError as error:
            self._give_up(f"cannot be cached ({error})", "Free some space, or set cache_dir")
        finally:
            with suppress(OSError):
                draft.unlink()

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.npy"

    def _give_up(self, problem: str, remedy: str) -> None:
        self._is_full = True
        warn(
            f"The encoded corpus {problem}, so part of it is encoded again each time that it is "
            f"read, which is slow. {remedy}."
        )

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
            used = set().union(*(cache._used for cache in list(_OPEN_CACHES)))
            # A tenth more than is needed, so that the next file doesn't start another search.
            for _, file_size, path in sorted(files):
                if size + needed > 0.9 * self._limit and path.stem not in used:
                    path.unlink(missing_ok=True)
                    size -= file_size
        return size
