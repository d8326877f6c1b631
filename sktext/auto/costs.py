"""What a fit would cost, by trials on samples, and how a model could cost less."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from sktext.base.abilities import Ability, can
from sktext.compose.nesting import all_steps, keys_named
from sktext.preprocessing.analyzer import TextAnalyzer
from sktext.preprocessing.segmenter import CHINESE
from sktext.system.clock import Clock

_FIRST_TRIAL_ROWS, _MOST_GROWTH = 8, 16
# Of the time left, for one trial.
_TRIAL_SHARE = 0.025
# A trial on this share of the rows is a fair guide. A smaller one must show time to spare.
_FAIR_SAMPLE, _MARGIN = 0.05, 10
# A network that its time limit cuts off has learnt something after this many epochs.
_FEWEST_EPOCHS = 1.5
_LETTERS_IN_A_TOKEN = 4


class Setting(NamedTuple):
    """Parameters for an estimator's last step, and their cost as a multiple of a trial's."""

    params: dict[str, Any]
    multiple: float = 1.0


# The parameters to time an estimator with, and its settings from the best to the cheapest.
Options = tuple[dict[str, Any], list[Setting]]


def with_params(estimator: Any, params: dict[str, Any]) -> Any:
    copy = clone(estimator)
    if params:
        all_steps(copy)[-1].set_params(**params)
    return copy


def is_network(estimator: Any) -> bool:
    return can(all_steps(estimator)[-1], Ability.NETWORK)


def list_settings(estimator: Any, texts: list[str], n_rows: int, n_classes: int) -> Options:
    """`texts` are a sample of the `n_rows`. Most estimators can only be fitted as they are."""
    last = all_steps(estimator)[-1]
    if can(last, Ability.TUNES_ENCODER):
        return _tuning_settings(last, texts, n_rows, n_classes)
    if is_network(last):
        trial = {"max_epochs": 1, "early_stopping": False, "batch_size": 64, "checkpoint": None}
        return trial, [Setting({}, _FEWEST_EPOCHS)]
    is_embedder = can(last, Ability.LEARNS_VECTORS) and can(last, Ability.UNSUPERVISED)
    if is_embedder and isinstance(last.epochs, int):
        fewer = [Setting({"epochs": n}, n) for n in (15, 10, 7, 5, 3, 2, 1) if n < last.epochs]
        return {"epochs": 1, "min_count": 1}, [Setting({}, last.epochs), *fewer]
    if isinstance(last, TextAnalyzer) and last.unit == "texts" and last.limit is None:
        lengths, limits = np.array(list(map(len, texts))), (4_000, 2_000, 1_000, 500, 250, 120)
        return {"limit": 120}, _read_less("limit", limits, lengths)
    # In a small sample, few terms would occur twice.
    return {"min_df": 1} if keys_named(last, "min_df") else {}, [Setting({})]


def _tuning_settings(model: Any, texts: list[str], n_rows: int, n_classes: int) -> Options:
    """Read less of each text, then take fewer epochs, and at last tune only the top layers."""
    from sktext.classifiers.encoder import usual_epochs

    n_chinese = np.array([len(CHINESE.findall(text)) for text in texts])
    lengths = n_chinese + (np.array(list(map(len, texts))) - n_chinese) / _LETTERS_IN_A_TOKEN
    most = model.max_length or math.inf
    limits = [limit for limit in (512, 256, 128) if limit < most] + [min(most, 64)]
    readings = _read_less("max_length", limits, lengths.clip(0, most))
    n_epochs = usual_epochs(n_rows, n_classes) if model.max_epochs == "auto" else model.max_epochs
    settings = [Setting(params, multiple * n_epochs) for params, multiple in readings]
    shortest, epoch = readings[-1]
    settings += [Setting(shortest | {"max_epochs": n}, n * epoch) for n in range(1, n_epochs)[::-1]]
    if model.n_tuned_layers is None:
        settings.append(Setting(settings[-1].params | {"n_tuned_layers": 3}, epoch * 2 / 3))
    trial = {"max_epochs": 1, "max_length": limits[-1], "batch_size": 32, "checkpoint": None}
    return trial, settings


def _read_less(name: str, limits: Any, lengths: np.ndarray) -> list[Setting]:
    """No limit, and then each that cuts some text. A trial has the last."""

    def multiple(limit: int | None) -> float:
        return (lengths.clip(0, limit) + 2).sum() / (lengths.clip(0, limits[-1]) + 2).sum()

    cuts = [Setting({name: limit}, multiple(limit)) for limit in limits if limit < lengths.max()]
    return [Setting({}, multiple(None)), *cuts]


def estimate_seconds(
    trial: Callable[[int], float], n_rows: int, enough: float, clock: Clock
) -> float:
    """Time trials on ever more rows, until one shows that all of them take under `enough`.

    `trial` fits about that many rows, and returns how many times as much work they all are. Fixed
    costs make a small trial overestimate, so it grows for as long as that is cheap. If no trial
    works, the estimate is 0, and the fit itself will say why.
    """
    size, estimate, is_first = min(_FIRST_TRIAL_ROWS, n_rows), 0.0, True
    while True:
        started, multiple = clock.elapsed, 0.0
        # A model may refuse a few rows, or warn of them, and still suit the whole.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            multiple = trial(size)
        seconds = max(clock.elapsed - started, 1e-9)
        estimate = seconds * multiple or estimate
        is_fair = size >= _FAIR_SAMPLE * n_rows
        if size == n_rows or (multiple and estimate * (1 if is_fair else _MARGIN) < enough):
            return estimate
        growth = min(_TRIAL_SHARE * clock.left() / seconds, _MOST_GROWTH)
        # A first call may have paid for an import or a load, so a second is worth more time.
        if growth < 2 and not (is_first and seconds < 4 * _TRIAL_SHARE * clock.left()):
            return estimate
        size, is_first = min(int(size * max(growth, 2)), n_rows), False
