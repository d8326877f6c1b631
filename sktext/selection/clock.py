"""Keeping to a time limit, which Ctrl-C can bring forward."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from sktext.system.warning import warn

# The rest of the time is for blending.
SEARCH_SHARE = 0.96


@dataclass
class _Interruption:
    is_caught: bool = True
    has_happened: bool = False


_SHARED: ContextVar[_Interruption | None] = ContextVar("interruption", default=None)


@contextmanager
def shared_interruption(*, is_caught: bool = True) -> Iterator[None]:
    """Make one Ctrl-C end every search in the block, or with `is_caught` off, the block itself."""
    token = _SHARED.set(_Interruption(is_caught))
    try:
        yield
    finally:
        _SHARED.reset(token)


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit, self._started = limit, time.perf_counter()
        self._interruption = _SHARED.get() or _Interruption()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def was_interrupted(self) -> bool:
        return self._interruption.has_happened

    def has_time(self) -> bool:
        return self.elapsed < self.limit

    def left(self, share: float = SEARCH_SHARE) -> float:
        """Seconds until this share of the limit has passed."""
        return 0.0 if self.was_interrupted else share * self.limit - self.elapsed

    @contextmanager
    def ending_at_ctrl_c(self, has_result: Callable[[], bool]) -> Iterator[None]:
        """A first Ctrl-C only leaves the block, if there is something to finish with."""
        try:
            yield
        except KeyboardInterrupt:
            if self.was_interrupted or not (self._interruption.is_caught and has_result()):
                raise
            self._interruption.has_happened = True
            warn("Interrupted: finishing with the best so far. Ctrl-C again stops at once.")
