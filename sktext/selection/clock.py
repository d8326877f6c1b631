"""Keeping to a time limit, with work that cannot be interrupted."""

import time
from collections.abc import Callable

# A trial that takes under this share of the time left may be repeated.
_CHEAP_SHARE = 0.02


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit, self._started = limit, time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def left(self, share: float = 0.96) -> float:
        """Seconds until this share of the limit has passed. The default leaves time to blend."""
        return share * self.limit - self.elapsed

    def time(self, trial: Callable[[], object]) -> float:
        """Time a small trial: twice if that is cheap, since a first call pays for warming up."""
        seconds = self._time_once(trial)
        return self._time_once(trial) if seconds < _CHEAP_SHARE * self.left() else seconds

    def _time_once(self, trial: Callable[[], object]) -> float:
        started = self.elapsed
        trial()
        return self.elapsed - started
