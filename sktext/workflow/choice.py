"""From the options of `train_model` to an unfitted model."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import sktext
from sktext.base.abilities import Ability, can
from sktext.compose.nesting import keys_named, last_step, unwrap, wrappers
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.formats import open_table
from sktext.datasets.tables import ReadOptions, cell_text, open_text
from sktext.meta.columns import ENOUGH_ROWS, KINDS
from sktext.meta.open_set import ENOUGH_KNOWN, ENOUGH_UNKNOWN
from sktext.recipes import display_name, make_model, suggest
from sktext.system.files import named_files
from sktext.workflow.data import source_name
from sktext.workflow.models import open_model

_AUTO_OPTIONS = {
    "time_limit": "A network has clf__time_limit.",
    "max_latency": "To make another model quicker, use sktext distill.",
}
# A fold may hold a little less than its share of the rows.
_LEAST_FILLED = 0.98
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_LISTS = (*_TABLES, ".txt", ".json")
_NAMES = {"name", "名称", *(name for name, role in ROLES.items() if role == "label")}
_DESCRIPTIONS = {"description", "definition", "meaning", "描述", "说明", "定义"}


def choose_model(model: Any, like: Any, classes: Any, options: ReadOptions) -> Any:
    """The name or the classifier that one of these options stands for."""
    if isinstance(classes, str | PathLike):
        classes = read_classes(str(classes), options.encoding)
    given = {"model": None if model == "auto" else model, "like": like, "classes": classes}
    if len(named := [f"`{name}=`" for name, value in given.items() if value is not None]) > 1:
        raise ValueError(f"{' and '.join(named)} each choose the model. Give one of them.")
    if classes is not None:
        return sktext.ZeroShotClassifier(classes, multilabel=options.label_separator is not None)
    if like is None:
        return "auto" if model is None else model
    if not can_train_again(template := open_model(like)):
        raise ValueError(
            f"{source_name(like, 'That model')} is an export, or holds a fitted model that it "
            "would not train again. Give `like=` the model that was trained: for a student, its "
            "teacher."
        )
    return template


def build_model(
    chosen: Any,
    settings: Mapping[str, Any] | None = None,
    encoder: Any = None,
    descriptions: Any = None,
    **for_auto: Any,
) -> Any:
    """An unfitted model, from a name or a classifier. Options reach it inside any wrappers."""
    name, settings = display_name(chosen), settings or {}
    model = make_model(name, **settings) if isinstance(chosen, str) else _copy(chosen, settings)
    core = unwrap(model)
    for option, value in for_auto.items():
        if value is not None:
            if not can(core, Ability.SCORES_ITSELF):
                raise ValueError(f"`{option}=` is for the model auto. {_AUTO_OPTIONS[option]}")
            core.set_params(**{option: value})
    # A HAN makes its own word vectors, unless it is given an embedder.
    for key in keys_named(core, "embedder") if encoder not in (None, "none") else ():
        if core.get_params()[key] == "auto":
            core.set_params(**{key: sktext.Word2VecEmbedder()})
    if encoder == "none":
        encoder = None
        core.set_params(**dict.fromkeys(keys_named(core, "encoder")))
    for option, value in {"encoder": encoder, "descriptions": descriptions}.items():
        if value is not None:
            if not (keys := keys_named(core, option)):
                raise ValueError(
                    f"The model {name} has no use for `{option}=`. Leave it out, or choose "
                    "`model='encoder'` or `model='auto'`."
                )
            core.set_params(**dict.fromkeys(keys, value))
    return model


def _copy(original: Any, settings: Mapping[str, Any]) -> Any:
    if can(model := clone(original), Ability.ZERO_SHOT) and model.classes is None:
        if not hasattr(original, "classes_"):
            raise ValueError("A zero-shot model needs its classes. Name them with `classes=`.")
        model.set_params(classes=original.classes_.tolist())
    if can(core := unwrap(model), Ability.WRAPS):
        core.set_params(estimator=make_model("tfidf-svm"))
    for key, value in settings.items():
        # As in a new model, a setting needn't name the wrappers around its step.
        owner = model if key in model.get_params() else unwrap(model)
        if key not in (known := list(owner.get_params())):
            name = display_name(original)
            raise ValueError(f"{name} has no parameter {key!r}. {suggest(key, known)}")
        owner.set_params(**{key: value})
    return model


def add_wrappers(
    model: Any,
    reading: ReadOptions,
    extra_column: str | Sequence[str] | None,
    unknown_label: Any = None,
    known_recall: float | None = None,
) -> Any:
    """Wrap a model as these options ask, or change the settings of the wrappers that it has."""
    around, core = wrappers(model), unwrap(model)

    def existing(ability: Ability) -> Any:
        return next((part for part in [*around, core] if can(part, ability)), None)

    is_zero_shot = can(core, Ability.ZERO_SHOT)
    if is_zero_shot and (extra_column or unknown_label is not None):
        raise ValueError(
            "`extra_column=` and `unknown_label=` learn from labels, which `classes=` does "
            "without. Leave them out, or label some rows first: sktext suggest picks them."
        )
    if kinds := _parse_columns(extra_column):
        # auto weighs the columns itself, in one fit.
        if (columns := existing(Ability.COLUMNS | Ability.SCORES_ITSELF)) is None:
            around.append(columns := sktext.TextAndColumnsClassifier(random_state=0))
        columns.set_params(columns=kinds)
    if (reading.level_column or reading.level_separator) and not is_zero_shot:
        if (levels := existing(Ability.LEVELS)) is None:
            place = len(around) - any(can(part, Ability.COLUMNS) for part in around)
            around.insert(place, levels := sktext.HierarchicalClassifier())
        levels.set_params(level_separator=reading.level_separator or levels.level_separator)
    open_set = existing(Ability.OPEN_SET)
    if isinstance(unknown_label, str) and not (unknown_label := unknown_label.strip()):
        raise ValueError("`unknown_label=` is empty. Give the answer to use, such as other.")
    if unknown_label is not None:
        if open_set is None:
            around.insert(0, open_set := sktext.OpenSetClassifier(random_state=0))
        open_set.set_params(unknown_label=unknown_label)
    if known_recall is not None:
        if not 0 < known_recall < 1:
            raise ValueError("`known_recall=` must be between 0 and 1, such as 0.95.")
        if open_set is None:
            raise ValueError("`known_recall=` goes with `unknown_label=`. Add that too.")
        open_set.set_params(known_recall=known_recall)
    for wrapper in reversed(around):
        core = wrapper.set_params(estimator=core)
    return core


def can_train_again(model: Any) -> bool:
    """Whether a clone would learn everything anew."""
    if not hasattr(model, "get_params"):
        return False
    if can(model, Ability.DELEGATES) and model.get_params().get("teacher", "") is None:
        return False
    return not any(isinstance(p, FrozenEstimator) for p in [model, *model.get_params().values()])


def share_time(
    model: Any, labels: Any, has_validation: bool = False, share: float = 1.0
) -> dict[str, float]:
    """Wrappers fit auto many times, and its limit is for them all.

    Return the setting, if any, under which a fit on a `share` of these labels keeps it.
    """
    core = unwrap(model)
    is_wrapped_auto = core is not model and can(core, Ability.SCORES_ITSELF)
    if not (is_wrapped_auto and isinstance(core.time_limit, int | float)):
        return {}
    rows = labels.to_numpy().tolist()
    seconds = core.time_limit / _count_fits(model, rows, has_validation, share)
    return {min(keys_named(model, "time_limit"), key=len): seconds}


def _count_fits(model: Any, labels: list[Any], has_validation: bool, share: float) -> int:
    if not can(model, Ability.WRAPS):
        return 1

    def count_inner(part: float) -> int:
        return _count_fits(model.estimator, labels, has_validation, share * part)

    def count_folds(enough: int, n_rows: int) -> int:
        return min(model.cv, int(enough * model.cv / max(_LEAST_FILLED * share * n_rows, 1)) + 1)

    if can(model, Ability.LEVELS):
        n_levels = 1 + max(str(label).count(model.level_separator) for label in labels)
        return n_levels * count_inner(1)
    if can(model, Ability.COLUMNS):
        n_folds = count_folds(ENOUGH_ROWS, len(labels))
    elif has_validation or not can(model, Ability.OPEN_SET):
        return count_inner(1)
    else:
        n_unknown = labels.count(model.unknown_label)
        n_folds = max(
            count_folds(ENOUGH_KNOWN, len(labels) - n_unknown),
            count_folds(min(ENOUGH_UNKNOWN, n_unknown // 2), n_unknown),
        )
    return count_inner(1) + n_folds * count_inner(1 - 1 / model.cv)


def with_columns(reading: ReadOptions, extra_column: str | Sequence[str] | None) -> ReadOptions:
    """Read the extra columns too."""
    return replace(reading, extra_column=list(_parse_columns(extra_column)) or None)


def _parse_columns(given: str | Sequence[str] | None) -> dict[str, str]:
    """The kind of each column, which is named as Store or Store=category."""
    names = [given] if isinstance(given, str) else given or []
    parts = ((whole, *whole.rpartition("=")) for whole in names)
    return dict(
        (name, kind) if name and kind in KINDS else (whole, "auto")
        for whole, name, _, kind in parts
    )


def read_descriptions(given: Any, encoding: str) -> Any:
    """A dict from label to description: as it is, from a file of them, or from a fitted model."""
    if given is None or isinstance(given, Mapping):
        return given
    if isinstance(given, str | PathLike) and str(given).lower().endswith(_LISTS):
        found: Any = read_classes(str(given), encoding)
    else:
        model = last_step(unwrap(open_model(given)))
        found = getattr(model, "descriptions", None) or getattr(model, "classes", None)
    if not isinstance(found, Mapping):
        raise ValueError(
            f"{source_name(given, 'That model')} describes no class. Give `descriptions=` a file "
            "with a line of name: description for each, or a model that was trained with one."
        )
    return found


def read_classes(given: str, encoding: str) -> list[str] | dict[str, str]:
    """Names with commas between them, or a file of names and descriptions."""
    if named_files(given):
        options = ReadOptions(encoding=encoding, labelled=False, header=False)
        pairs = _read_file(Path(given), options)
    elif given.lower().endswith(_LISTS):
        raise FileNotFoundError(f"There is no file {given}, for `classes=`. Check the path.")
    else:
        pairs = [[name] for name in re.split("[,，、]", given)]
    rows = [row for pair in pairs if any(row := [*map(cell_text, pair[:2]), ""])]
    classes = {name: description for name, description, *_ in rows}
    if len(classes) < max(2, len(rows)) or "" in classes:
        raise ValueError(
            f"`classes=` needs two or more names, each once, but has {[row[0] for row in rows]}. "
            "Put commas between them, or give a file with a line of name: description for each."
        )
    return classes if any(row[1] for row in rows) else list(classes)


def _read_file(path: Path, options: ReadOptions) -> list[list[Any]]:
    if path.suffix.lower() in _TABLES:
        return _read_table(path, options)
    with open_text(path, options, newline=None) as file:
        text = file.read().removeprefix("\ufeff")
    if path.suffix.lower() != ".json":
        return [re.split("[\t:：]", line, maxsplit=1) for line in text.split("\n")]
    try:
        found = json.loads(text)
    except ValueError:
        found = None
    pairs = [*map(list, found.items())] if isinstance(found, dict) else None
    pairs = [[name] for name in found] if isinstance(found, list) else pairs
    if pairs is None or any(isinstance(cell, list | dict) for pair in pairs for cell in pair):
        raise ValueError(f'{path} must hold a list of names, or {{"name": "description", ...}}.')
    return pairs


def _read_table(path: Path, options: ReadOptions) -> list[list[Any]]:
    """The first two columns, unless the first row names them."""
    with open_table(path, options) as table:
        rows = list(table.rows)
    if bad := next((row for row in rows if row.fault), None):
        raise ValueError(
            f"{path}, {bad.place}: give each row a name and a description, and quote a "
            "description that holds a comma."
        )
    cells = [row.cells for row in rows if any(map(cell_text, row.cells))]
    keys = [column_key(cell_text(cell)) for cell in cells[0]] if cells else []
    if not set(keys) & (_NAMES | _DESCRIPTIONS):
        return cells
    name = next((column for column, key in enumerate(keys) if key in _NAMES), 0)
    others = [column for column in range(len(keys)) if column != name]
    others.sort(key=lambda column: keys[column] not in _DESCRIPTIONS)
    return [[row[column] for column in (name, *others[:1])] for row in cells[1:]]
