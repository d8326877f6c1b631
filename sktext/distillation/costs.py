"""What a model costs to keep and to run."""

import pickle
import time
from typing import Any

from sktext.classifiers.contest import probabilities_of


class _ByteCounter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes


def measure_costs(model: Any, X: Any) -> dict[str, float]:
    """Its size in a file, or NaN if it cannot be saved, and its time for a text in a batch."""
    counter = _ByteCounter()
    try:
        pickle.dump(model, counter, pickle.HIGHEST_PROTOCOL)
        size = float(counter.size)
    except (pickle.PicklingError, AttributeError, TypeError):
        size = float("nan")
    probabilities_of(model, X[:1])  # A first call may load a dictionary.
    started = time.perf_counter()
    probabilities_of(model, X)
    return {"megabytes": size / 1e6, "ms_per_text": (time.perf_counter() - started) / len(X) * 1e3}
