"""Commands for the user to run next, spelt out so that they work as they stand."""

import re
import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path
from typing import Any

from sktext.base.abilities import Ability, can
from sktext.base.record import fingerprint_of
from sktext.compose.nesting import find, keys_named, learns_from_unlabelled
from sktext.datasets.tables import ReadOptions
from sktext.system.messages import spell_options
from sktext.workflow.choice import can_train_again

# An encoder's lead over the linear models is wide up to here. See docs/benchmarks.md.
_FEW_ROWS, _FEW_A_CLASS, _GOOD_ENOUGH = 2_000, 50, 0.95
_FORMAT_OPTIONS = {"header", "sheet", "encoding", "errors", "skip_bad_rows", "delimiter"}


def encoder_hint(trained: Any, data: Path, given: dict[str, Any]) -> list[str]:
    """If the labels are few, how to measure an encoder, `given` the options of this training."""
    model, record, out = trained.model, trained.model.record_, given["out"]
    is_few = record["rows"] <= max(_FEW_ROWS, _FEW_A_CLASS * len(model.classes_))
    if not is_few or find(model, Ability.EMBEDS) or (trained.score or 0) >= _GOOD_ENOUGH:
        return []
    kept = {"validation", "unlabelled", "known_recall", *vars(ReadOptions())}
    options = {name: value for name, value in given.items() if name in kept}
    if given["like"]:
        options |= column_options(record["columns"])
        options |= {name: record[name] for name in ("label_separator", "level_separator")}
    options["extra_column"] = spell_columns(model, record["columns"])
    for open_set in find(model, Ability.OPEN_SET, main_only=True):
        options["unknown_label"] = open_set.unknown_label
    options["out"] = free_name(out.with_stem(f"{out.stem}-encoder"))
    extra = "" if find_spec("transformers") else " Install sktext[bert] first."
    return [
        f"hint: With only {record['rows']:,} labels for {len(model.classes_):,} classes, a "
        f"pretrained encoder is likely to do better. It is a download, and is slower.{extra} To "
        "measure it:",
        f"  {spell_command('train', data, encoder='auto', **options)}",
    ]


def next_round(
    sheet: Any, model: Any, model_file: Any, pool: Path, out: Path, given: dict[str, Any]
) -> list[str]:
    """Train on the sheet in `out` and ask again, with the model or else the encoder in use."""
    trained = free_name(out.with_name(f"{out.name.partition('.')[0]}.joblib"))
    again = given | {"model": trained, "labelled": out, "out": free_name(out)}
    if fingerprint_of(model) and can_train_again(model):
        train, takes_pool = {"like": model_file}, learns_from_unlabelled(model)
    else:
        encoder = again.pop("encoder") or (model.encoder if can(model, Ability.EMBEDS) else None)
        train, takes_pool = {"encoder": encoder}, bool(encoder)
        if isinstance(getattr(model, "classes", None), Mapping):
            train["descriptions"] = model_file
    # train reads all its files with the options of the sheet, whose columns have names.
    if takes_pool and sheet.attrs["has_names"] and not _FORMAT_OPTIONS & given.keys():
        train["unlabelled"] = pool
    return [
        "Then train on it, and ask for more:",
        f"  {spell_command('train', out, **sheet.attrs['reading'], **train, out=trained)}",
        f"  {spell_command('suggest', pool, **again)}",
    ]


def spell_command(*words: object, **options: Any) -> str:
    return shlex.join(["sktext", *map(str, words)]) + spell_options(options)


def column_options(roles: dict[str, list[str]]) -> dict[str, Any]:
    """The options that take these columns, with no model to remember them."""
    return {f"{role}_column": names for role, names in roles.items() if names and role != "all"}


def spell_columns(model: Any, roles: dict[str, list[str]]) -> list[str]:
    """The value of `extra_column` for a model's columns, with any kinds that it was told."""
    keys = keys_named(model, "columns") if hasattr(model, "get_params") else []
    told = (model.get_params()[key] for key in keys)
    kinds = next((value for value in told if isinstance(value, dict)), {})
    return [
        name if kinds.get(name, "auto") == "auto" else f"{name}={kinds[name]}"
        for name in roles.get("extra", [])
    ]


def free_name(path: Path) -> Path:
    """The path, or if it is taken the next of name-2, name-3 and so on that is not."""
    stem, dot, suffixes = path.name.partition(".")
    found = re.fullmatch(r"(.*-)(\d{1,3})", stem)
    stem, start = (found[1], int(found[2]) + 1) if found else (f"{stem}-", 2)
    numbered = (path.with_name(f"{stem}{number}{dot}{suffixes}") for number in count(start))
    return next(each for each in chain([path], numbered) if not each.exists())
