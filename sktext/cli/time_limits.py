"""In a command, auto's time limit is for the whole model, though wrappers fit it many times."""

from typing import Any

from sktext import AutoTextClassifier, HierarchicalClassifier, OpenSetClassifier
from sktext.cli.estimators import core_of
from sktext.compose.nesting import keys_named
from sktext.meta.columns import ENOUGH_ROWS
from sktext.meta.open_set import ENOUGH_KNOWN, ENOUGH_UNKNOWN
from sktext.meta.wrapper import WrapperClassifier

# A fold may hold a little less than its share of the rows.
_LEAST_FILLED = 0.98


def share_time(
    estimator: Any, labels: Any, has_validation: bool = False, share: float = 1.0
) -> dict[str, float]:
    """The setting, if any, under which a fit on a `share` of these labels keeps the limit."""
    core = core_of(estimator)
    is_wrapped_auto = core is not estimator and isinstance(core, AutoTextClassifier)
    if not (is_wrapped_auto and isinstance(core.time_limit, int | float)):
        return {}
    seconds = core.time_limit / _count_fits(estimator, list(labels), has_validation, share)
    return {min(keys_named(estimator, "time_limit"), key=len): seconds}


def _count_fits(model: Any, labels: list[Any], has_validation: bool, share: float) -> int:
    if not isinstance(model, WrapperClassifier):
        return 1

    def count_inner(part: float) -> int:
        return _count_fits(model.estimator, labels, has_validation, share * part)

    def count_folds(enough: int, n_rows: int) -> int:
        return min(model.cv, int(enough * model.cv / max(_LEAST_FILLED * share * n_rows, 1)) + 1)

    if isinstance(model, HierarchicalClassifier):
        n_levels = 1 + max(str(label).count(model.level_separator) for label in labels)
        return n_levels * count_inner(1)
    if not isinstance(model, OpenSetClassifier):
        n_folds = count_folds(ENOUGH_ROWS, len(labels))
    elif has_validation:
        n_folds = 0
    else:
        n_unknown = labels.count(model.unknown_label)
        n_folds = max(
            count_folds(ENOUGH_KNOWN, len(labels) - n_unknown),
            count_folds(min(ENOUGH_UNKNOWN, n_unknown // 2), n_unknown),
        )
    return count_inner(1) + n_folds * count_inner(1 - 1 / model.cv)
