"""Checks of estimators' parameters. Errors name the parameter, the value and what is allowed."""

import math
import os
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import cpu_count

from sktext.system.messages import warn


def refuse(estimator: object, name: str, allowed: str) -> ValueError:
    """Return the error for a parameter whose value is not `allowed`."""
    value = getattr(estimator, name)
    return ValueError(f"{type(estimator).__name__}: {name} must be {allowed}; got {value!r}.")


def _is_among(value: object, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def _or_else(options: Collection[str | None]) -> str:
    return "".join(f", or {option!r}" for option in options)


def check_choice(estimator: object, name: str, options: Collection[str | None]) -> None:
    if not _is_among(getattr(estimator, name), options):
        raise refuse(estimator, name, "one of " + ", ".join(map(repr, options)))


def check_flags(estimator: object, *names: str, also: Collection[str | None] = ()) -> None:
    for name in names:
        value = getattr(estimator, name)
        if not (isinstance(value, bool | np.bool_) or _is_among(value, also)):
            raise refuse(estimator, name, f"True or False{_or_else(also)}")


def is_count(value: object, minimum: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def check_counts(
    estimator: object, *names: str, minimum: int = 1, also: Collection[str | None] = ()
) -> None:
    for name in names:
        value = getattr(estimator, name)
        if not (is_count(value, minimum) or _is_among(value, also)):
            raise refuse(estimator, name, f"an integer of at least {minimum}{_or_else(also)}")


def check_numbers(
    estimator: object,
    *names: str,
    positive: bool = False,
    below: float = math.inf,
    also: Collection[str | None] = (),
) -> None:
    """Require finite numbers from 0 (or above it, if `positive`) up to `below`. NaN fails."""
    allowed = "a number above 0" if positive else "a number of at least 0"
    if below < math.inf:
        allowed += f" and below {below:g}"
    for name in names:
        value = getattr(estimator, name)
        if _is_among(value, also):
            continue
        if not (isinstance(value, Real) and 0 <= float(value) < below) or (positive and not value):
            raise refuse(estimator, name, allowed + _or_else(also))


def check_ngram_ranges(estimator: Any) -> None:
    for name in ["ngram_range", *["char_ngram_range"] * (estimator.char_ngram_range is not None)]:
        sizes = getattr(estimator, name)
        is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
        if not (is_pair and is_count(sizes[0]) and is_count(sizes[1], minimum=sizes[0])):
            raise refuse(estimator, name, "a pair (shortest, longest), such as (1, 2)")


def check_nested_params(estimator: object, params: dict[str, Any]) -> None:
    """A default of None or "auto" stands for an estimator, but has no parameters to set."""
    for key in params:
        name, is_nested, _ = key.partition("__")
        value = params.get(name, getattr(estimator, name, ""))
        if is_nested and _is_among(value, (None, "auto")):
            unset = "None" if value is None else "None or 'auto'"
            raise ValueError(
                f"{type(estimator).__name__}: {key} cannot be set while {name} is {unset}. Set "
                f"{name} to an estimator too."
            )


def count_workers(estimator: Any, default: int | None = None) -> int:
    """Translate ``n_jobs`` as scikit-learn does, into a count of at least one.

    In a worker of a parallel search, "all cores" means that worker's share of them.
    """
    n_jobs: Any = default if estimator.n_jobs is None else estimator.n_jobs
    if n_jobs is not None and not (is_count(n_jobs, minimum=-(2**31)) and n_jobs):
        raise refuse(estimator, "n_jobs", "None or an integer other than 0 (-1 for all cores)")
    if n_jobs is None or n_jobs > 0:
        return int(n_jobs or 1)
    # joblib and Dask tell their workers their share in this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    n_cores = min(cpu_count(), int(share)) if share.isdecimal() else cpu_count()
    return max(n_cores + 1 + int(n_jobs), 1)


def draw_seed(random_state: Any) -> int:
    """Turn ``random_state`` into a seed, leaving NumPy's global generator alone."""
    from sklearn.utils import check_random_state

    source = np.random.RandomState() if random_state is None else check_random_state(random_state)
    return int(source.randint(2**31 - 1))


def warn_no_effect(estimator: object, name: str, reason: str) -> None:
    warn(f"{type(estimator).__name__}: {name}={getattr(estimator, name)!r} has no effect {reason}.")


def warn_if_set(estimator: object, names: Collection[str], reason: str) -> None:
    """Of these parameters, warn of each that is not at its default."""
    for name in names:
        if "__" in name or getattr(estimator, name) != getattr(type(estimator), name):
            warn_no_effect(estimator, name, reason)
