"""From the options of `train_model` to an unfitted model."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import sktext
from sktext.base.abilities import Ability, can
from sktext.compose.nesting import keys_named, unwrap, wrappers
from sktext.datasets.columns import ROLES, column_key
from sktext.datasets.reading import open_table
from sktext.datasets.tables import ReadOptions, cell_text, open_text
from sktext.meta.column_features import KINDS
from sktext.meta.columns import ENOUGH_ROWS
from sktext.meta.open_set import ENOUGH_KNOWN, ENOUGH_UNKNOWN
from sktext.recipes import display_name, make_model, name_of, suggest
from sktext.workflow.data import source_name
from sktext.workflow.models import open_model

_AUTO_OPTIONS = {
    "time_limit": "A network has clf__time_limit.",
    "max_latency": "To make another model quicker, use sktext distill.",
}
# A fold may hold a little less than its share of the rows.
_LEAST_FILLED = 0.98
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
_NAMES = {"name", "名称", *(name for name, role in ROLES.items() if role == "label")}
_DESCRIPTIONS = {"description", "definition", "meaning", "描述", "说明", "定义"}


@dataclass(frozen=True)
class ModelChoice:
    """Each field is the option of that name. `reading` has the levels."""

    model: Any = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    time_limit: float | None = None
    encoder: Any = None
    like: Any = None
    classes: Any = None
    unknown_label: str | None = None
    known_recall: float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    extra_column: str | Sequence[str] | None = None
    max_latency: float | None = None

    def __post_init__(self) -> None:
        named = None if isinstance(self.model, str) and self.model == "auto" else self.model
        options = {"`model=`": named, "`like=`": self.like, "`classes=`": self.classes}
        if len(given := [name for name, value in options.items() if value is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the model. Give one of them.")
        if self.known_recall is not None and not 0 < self.known_recall < 1:
            raise ValueError("`known_recall=` must be between 0 and 1, such as 0.95.")
        if self.unknown_label is not None and not self.unknown_label.strip():
            raise ValueError("`unknown_label=` is empty. Give the answer to use, such as other.")

    @cached_property
    def template(self) -> Any:
        """The fitted model that `like` names, or None."""
        if (template := open_model(self.like)) is not None and not can_train_again(template):
            raise ValueError(
                f"{source_name(self.like, 'That model')} is an export, or holds a fitted model "
                "that it would not train again. Give `like=` the model that was trained: for a "
                "student, its teacher."
            )
        return template

    @property
    def recipe(self) -> str | None:
        if self.classes is not None:
            return None
        if self.like is None and isinstance(self.model, str):
            return self.model
        return name_of(self.model if self.like is None else self.template)

    @property
    def name(self) -> str:
        if self.classes is not None:
            return "ZeroShotClassifier"
        return self.recipe or display_name(self.model if self.like is None else self.template)

    def files(self) -> list[Path]:
        """What the options name that is a file to read."""
        names = [self.like, self.classes, *self.settings.values()]
        return [Path(n) for n in names if isinstance(n, str | Path) and isfile(n)]  # noqa: PTH113

    def sets(self, name: str) -> bool:
        return any(key.rpartition("__")[2] == name for key in self.settings)

    def build(self) -> Any:
        around, core = wrappers(model := self._make()), unwrap(model)
        self._choose_wrappers(around, core)
        for name, remedy in _AUTO_OPTIONS.items():
            if (value := getattr(self, name)) is not None:
                if not can(core, Ability.SCORES_ITSELF):
                    raise ValueError(f"`{name}=` is for the model auto. {remedy}")
                core.set_params(**{name: value})
        if self.encoder is not None:
            if not (keys := keys_named(core, "encoder")):
                raise ValueError(
                    f"The model {self.name} has no use for `encoder=`. Leave it out, or choose "
                    "`model='encoder'` or `model='auto'`."
                )
            core.set_params(**dict.fromkeys(keys, self.encoder))
        for wrapper in reversed(around):
            core = wrapper.set_params(estimator=core)
        return core

    def _make(self) -> Any:
        if self.classes is not None:
            is_listed = not isinstance(self.classes, str | PathLike)
            named = (
                self.classes
                if is_listed
                else read_classes(str(self.classes), self.reading.encoding)
            )
            model = sktext.ZeroShotClassifier(named)
        elif self.like is None and isinstance(self.model, str):
            return make_model(self.model, **self.settings)
        else:
            model = clone(self.model if self.like is None else self.template)
        if can(model, Ability.ZERO_SHOT) and model.classes is None:
            if self.like is None:
                raise ValueError("A zero-shot model needs its classes. Name them with `classes=`.")
            model.set_params(classes=self.template.classes_.tolist())
        if can(core := unwrap(model), Ability.WRAPS):
            core.set_params(estimator=make_model("tfidf-svm"))
        for key, value in self.settings.items():
            # As in a new model, a setting needn't name the wrappers around its step.
            owner = model if key in model.get_params() else unwrap(model)
            if key not in (known := list(owner.get_params())):
                raise ValueError(f"{self.name} has no parameter {key!r}. {suggest(key, known)}")
            owner.set_params(**{key: value})
        return model

    def _choose_wrappers(self, around: list[Any], core: Any) -> None:
        """Add to those that a template came with, or change their settings."""

        def wrapper(ability: Ability) -> Any:
            return next((part for part in around if can(part, ability)), None)

        reading, is_zero_shot = self.reading, can(core, Ability.ZERO_SHOT)
        if is_zero_shot and (self.extra_column or self.unknown_label):
            raise ValueError(
                "`extra_column=` and `unknown_label=` learn from labels, which `classes=` does "
                "without. Leave them out, or label some rows first: sktext suggest picks them."
            )
        if kinds := _parse_columns(self.extra_column):
            # auto weighs the columns itself, in one fit.
            columns = wrapper(Ability.COLUMNS) or (
                core if can(core, Ability.SCORES_ITSELF) else None
            )
            if columns is None:
                around.append(columns := sktext.TextAndColumnsClassifier(random_state=0))
            columns.set_params(columns=kinds)
        if (reading.level_column or reading.level_separator) and not is_zero_shot:
            if (levels := wrapper(Ability.LEVELS)) is None:
                place = len(around) - (wrapper(Ability.COLUMNS) is not None)
                around.insert(place, levels := sktext.HierarchicalClassifier())
            levels.set_params(level_separator=reading.level_separator or levels.level_separator)
        open_set = wrapper(Ability.OPEN_SET)
        if self.unknown_label is not None:
            if open_set is None:
                around.insert(0, open_set := sktext.OpenSetClassifier(random_state=0))
            open_set.set_params(unknown_label=self.unknown_label.strip())
        if self.known_recall is not None:
            if open_set is None:
                raise ValueError("`known_recall=` goes with `unknown_label=`. Add that too.")
            open_set.set_params(known_recall=self.known_recall)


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
    elif has_validation:
        n_folds = 0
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


def spell_columns(model: Any, roles: dict[str, list[str]]) -> list[str]:
    """The value of `extra_column` for a model's columns, with any kinds that it was told."""
    keys = keys_named(model, "columns") if hasattr(model, "get_params") else []
    told = (model.get_params()[key] for key in keys)
    kinds = next((value for value in told if isinstance(value, dict)), {})
    return [
        name if kinds.get(name, "auto") == "auto" else f"{name}={kinds[name]}"
        for name in roles.get("extra", [])
    ]


def _parse_columns(given: str | Sequence[str] | None) -> dict[str, str]:
    """The kind of each column, which is named as Store or Store=category."""
    names = [given] if isinstance(given, str) else given or []
    parts = ((whole, *whole.rpartition("=")) for whole in names)
    return dict(
        (name, kind) if name and kind in KINDS else (whole, "auto")
        for whole, name, _, kind in parts
    )


def read_classes(given: str, encoding: str) -> list[str] | dict[str, str]:
    """Names with commas between them, or a file of names and descriptions."""
    # A long list is too long for a file's name, on which Path.is_file would raise.
    if isfile(given):  # noqa: PTH113
        pairs = _read_file(
            Path(given), ReadOptions(encoding=encoding, labelled=False, header=False)
        )
    elif given.lower().endswith((*_TABLES, ".txt", ".json")):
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
