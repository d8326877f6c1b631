"""An exported folder's ``config.json``, and the checks that the folder is whole."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sktext.base.record import make_record, migrate_record

EXPORT_FORMAT = 2
CONFIG, GRAPH, TOKENIZER, README = "config.json", "model.onnx", "tokenizer.json", "README.md"
# A new export stands here, whole, until its files have replaced the old one's.
PENDING = ".pending"
# The settings that users may edit. The graph's metadata repeats those that they must not.
EDITABLE = ("label_threshold", "min_confidence")
BUILT_IN = ("classes", "labels", "title_separator", "unknown_label", "novelty_threshold")


def _is_share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def are_classes(value: Any) -> bool:
    """Whether these are different labels, of types that JSON keeps."""
    is_plain = isinstance(value, list) and set(map(type, value)) <= {str, int, bool, float}
    return is_plain and len(set(value)) == len(value)


def _is_record(value: Any) -> bool:
    columns = value.get("columns") if isinstance(value, dict) else None
    return (
        isinstance(columns, dict)
        and value.keys() >= make_record().keys()
        and all(isinstance(value[f"{kind}_separator"], str | None) for kind in ("label", "level"))
        and all(isinstance(names, list) for names in columns.values())
        and all(isinstance(name, str) for names in columns.values() for name in names)
    )


_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "model": (lambda value: value in ("fast", "encoder"), '"fast" or "encoder"'),
    "classes": (are_classes, "a list of different labels"),
    "labels": (lambda value: value in ("single", "lists", "matrix"), "single, lists or matrix"),
    "title_separator": (lambda value: isinstance(value, str), "a string"),
    "label_threshold": (_is_share, "a number from 0 to 1"),
    "min_confidence": (lambda value: value is None or _is_share(value), "null, or from 0 to 1"),
    "record": (_is_record, "as the model's training left it"),
    "sha256": (lambda value: isinstance(value, dict), "the digest of each file"),
}


def damaged(folder: Path, cause: str) -> ValueError:
    return ValueError(f"The export {folder} is damaged: {cause}. Copy it again, or export again.")


def write_config(folder: Path, config: dict[str, Any]) -> None:
    """Write it beside the graph and the tokenizer, with their digests."""
    digests = {name: _digest((folder / name).read_bytes()) for name in (GRAPH, TOKENIZER)}
    whole = {"format": EXPORT_FORMAT, **config, "sha256": digests}
    text = json.dumps(whole, ensure_ascii=False, indent=2) + "\n"
    # A label's lone surrogate becomes the escape that JSON has for it.
    (folder / CONFIG).write_bytes(text.encode(errors="backslashreplace"))


def read_config(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}. Give the folder that sktext export wrote.")
    if not _locate(folder, CONFIG).is_file():
        raise ValueError(
            f"{folder} has no {CONFIG}. Give the whole folder that sktext export wrote."
        )
    try:
        config = json.loads(_locate(folder, CONFIG).read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{CONFIG} is not JSON ({error})") from None
    if not (isinstance(config, dict) and type(config.get("format")) is int):
        raise ValueError(
            f"The {CONFIG} in {folder} has no format number, so it is not an export's. Give the "
            "folder that sktext export wrote."
        )
    if config["format"] > EXPORT_FORMAT:
        raise ValueError(
            f"{folder} was exported by a newer sktext, in format {config['format']}, but this one "
            f"reads formats up to {EXPORT_FORMAT}. Upgrade sktext to open it."
        )
    if isinstance(layout := config.pop("data_layout", None), dict):
        config["record"] = migrate_record({"data_layout_": layout}).get("record_", make_record())
    for name, (is_valid, allowed) in _FIELDS.items():
        if name not in config or not is_valid(config[name]):
            raise damaged(folder, f'"{name}" in {CONFIG} must be {allowed}')
    # Format 1's graph doesn't repeat the classes, but those of one type were written in order.
    classes = config["classes"]
    was_sorted = config["labels"] != "matrix" and len(set(map(type, classes))) == 1
    if config["format"] == 1 and was_sorted and classes != sorted(classes):
        raise damaged(folder, f'"classes" in {CONFIG} were changed, which gives wrong labels')
    return config


def read_checked(folder: Path, name: str, config: dict[str, Any]) -> bytes:
    if not (file := _locate(folder, name)).is_file():
        raise damaged(folder, f"{name} is missing")
    content = file.read_bytes()
    if _digest(content) != config["sha256"].get(name):
        raise damaged(folder, f"{name} was cut short or changed, or is another export's")
    return content


def _locate(folder: Path, name: str) -> Path:
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
