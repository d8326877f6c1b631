"""Commands for the user to run next, spelt out so that they work as they stand."""

import re
import shlex
from dataclasses import fields, replace
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path
from typing import Any

from sktext.cli.terminal import note
from sktext.compose.nesting import keys_named
from sktext.datasets.tables import ReadOptions

# An encoder's lead over the linear models is wide up to here. See docs/benchmarks.md.
_FEW_ROWS, _FEW_A_CLASS = 2_000, 50
_GOOD_ENOUGH = 0.95


def spell_command(*words: object, reading: ReadOptions | None = None, **options: Any) -> str:
    return shlex.join(["sktext", *map(str, words)]) + spell_options(reading, **options)


def spell_options(reading: ReadOptions | None = None, **options: Any) -> str:
    """Each follows a space. One that is None is left out, and one that is a list is repeated."""
    spelt, usual = list[str](), ReadOptions()
    for name in (field.name for field in fields(usual) if reading is not None):
        is_internal = name in ("labelled", "partly_labelled", "remembered")
        if not is_internal and getattr(reading, name) != getattr(usual, name):
            options[name] = getattr(reading, name)
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            spelt.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                spelt += [f"--{flag}", str(each)]
    return "".join(f" {shlex.quote(word)}" for word in spelt)


def name_columns(reading: ReadOptions, roles: dict[str, list[str]]) -> ReadOptions:
    """The options that take these columns, with no model to remember them."""
    named: dict[str, Any] = {f"{r}_column": of for r, of in roles.items() if of and r != "all"}
    return replace(reading, **named)


def spell_columns(estimator: Any, roles: dict[str, list[str]]) -> list[str]:
    """The values of --extra-column for a model's columns, with any kinds that it was told."""
    keys = keys_named(estimator, "columns") if hasattr(estimator, "get_params") else []
    told = (estimator.get_params()[key] for key in keys)
    kinds = next((value for value in told if isinstance(value, dict)), {})
    return [
        name if kinds.get(name, "auto") == "auto" else f"{name}={kinds[name]}"
        for name in roles.get("extra", [])
    ]


def recommend_encoder(estimator: Any, corpus: Any, outcomes: Any, command: str) -> None:
    """Say what an encoder would add, if the labels are few and the model has none."""
    params, n_classes = estimator.get_params(), corpus["label"].explode().nunique()
    has_encoder = any(params[key] is not None for key in keys_named(estimator, "encoder"))
    accuracy = None if outcomes is None else outcomes.score("accuracy")
    is_few = len(corpus) <= max(_FEW_ROWS, _FEW_A_CLASS * n_classes)
    if has_encoder or not is_few or (accuracy or 0) >= _GOOD_ENOUGH:
        return
    extra = "" if find_spec("transformers") else " Install sktext[bert] first."
    note(
        f"hint: With only {len(corpus):,} labels for {n_classes:,} classes, a pretrained encoder "
        f"is likely to do better. It is downloaded once, and is slower.{extra} To measure it:"
    )
    note(f"  {command}")


def free_name(path: Path) -> Path:
    """The path, or if it is taken the next of name-2, name-3 and so on that is not."""
    stem, dot, suffixes = path.name.partition(".")
    found = re.fullmatch(r"(.*-)(\d{1,3})", stem)
    stem, start = (found[1], int(found[2]) + 1) if found else (f"{stem}-", 2)
    numbered = (path.with_name(f"{stem}{number}{dot}{suffixes}") for number in count(start))
    return next(each for each in chain([path], numbered) if not each.exists())
