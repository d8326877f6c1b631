"""Keeping to a time limit, which Ctrl-C can bring forward."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import current_thread, main_thread

from sktext.system.messages import warn

# The rest of the time is for blending.
SEARCH_SHARE = 0.96


@dataclass
class _Interruption:
    is_caught: bool = True
    has_happened: bool = False
    # Whether some search has ended with a model, and whether one that runs now could.
    has_model: bool = False
    can_end_search: Callable[[], bool] = bool

    def note(self) -> None:
        self.has_happened = True
        warn("Interrupted: finishing with the best so far. Ctrl-C again stops at once.")

    def on_ctrl_c(self, *_: object) -> None:
        """Between two searches nothing would catch it, so it is only noted."""
        if self.has_happened or not self.has_model or self.can_end_search():
            raise KeyboardInterrupt
        self.note()


_SHARED: ContextVar[_Interruption | None] = ContextVar("interruption", default=None)


@contextmanager
def shared_interruption(*, is_caught: bool = True) -> Iterator[None]:
    """Make one Ctrl-C end every search in the block, or with `is_caught` off, the block itself."""
    token = _SHARED.set(interruption := _Interruption(is_caught))
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if takes_signal := is_caught and is_usual and current_thread() is main_thread():
        signal.signal(signal.SIGINT, interruption.on_ctrl_c)
    try:
        yield
    finally:
        if takes_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _SHARED.reset(token)


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit, self._started = limit, time.perf_counter()
        self._interruption = _SHARED.get() or _Interruption()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def has_time(self) -> bool:
        return self.elapsed < self.limit

    def left(self, share: float = SEARCH_SHARE) -> float:
        """Seconds until this share of the limit has passed."""
        return 0.0 if self._interruption.has_happened else share * self.limit - self.elapsed

    @contextmanager
    def ending_at_ctrl_c(self, has_result: Callable[[], bool]) -> Iterator[None]:
        """A first Ctrl-C only leaves the block, if there is something to finish with."""
        shared = self._interruption
        shared.can_end_search = has_result
        try:
            yield
        except KeyboardInterrupt:
            if shared.has_happened or not (shared.is_caught and has_result()):
                raise
            shared.note()
        finally:
            shared.has_model, shared.can_end_search = has_result(), bool
