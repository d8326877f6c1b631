"""What a model costs to keep and to run."""

import time
from typing import Any

from sktext.classifiers.contest import probabilities_of
from sktext.evaluation.trials import saved_megabytes


def measure_costs(model: Any, X: Any) -> dict[str, float]:
    """Its size in a file, and its time for a text in a batch."""
    size = saved_megabytes(model)
    probabilities_of(model, X[:1])  # A first call may load a dictionary.
    started = time.perf_counter()
    probabilities_of(model, X)
    return {"megabytes": size, "ms_per_text": (time.perf_counter() - started) / len(X) * 1e3}
