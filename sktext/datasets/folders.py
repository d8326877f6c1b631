"""A folder: of one table's shards, or with a folder for each class and a file for each document."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from sktext.datasets.formats import TABLE_SUFFIXES, suffix_of
from sktext.datasets.tables import MAX_RECORD_LENGTH, ReadOptions, Row, Table, open_text
from sktext.system.messages import warn

_CLUTTER = frozenset(["thumbs.db", "desktop.ini", "__macosx", "__pycache__"])
_SPLITS = frozenset(["train", "training", "test", "testing", "dev", "val", "valid", "validation"])
# What programs leave beside the shards that they write.
_NOTES = re.compile(r"(?i)_.*|(readme|licen[cs]e)(\.\w+)?|(dataset_(infos?|dict)|state)\.json")


def find_shards(folder: Path, options: ReadOptions) -> tuple[dict[str, Path], str | None]:
    """The files by name, if all are tables; and `sheet`, unless it was used to choose a split."""
    files = {
        f.relative_to(folder).as_posix(): f for f in _files(folder) if not _NOTES.fullmatch(f.name)
    }
    # In a class's folder, a JSON file is one document.
    others = [
        name
        for name, file in files.items()
        if suffix_of(file) not in TABLE_SUFFIXES or (suffix_of(file) == ".json" and "/" in name)
    ]
    if 2 * len(others) > len(files):
        return {}, None
    if others:
        raise ValueError(
            f"{folder} holds tables, but also {others[0]}. Give one of its files, or move out "
            "those that are not shards of one table."
        )
    splits = {name: _SPLITS.intersection(re.split("[^a-z]+", name.lower())) for name in files}
    found = sorted(frozenset().union(*splits.values()))
    if options.sheet in found:
        return {name: file for name, file in files.items() if options.sheet in splits[name]}, None
    if len(set(splits.values())) > 1:
        raise ValueError(
            f"{folder} holds splits ({', '.join(found)}), which must not be mixed. Give one of its "
            "files, or choose a split with `sheet=`."
        )
    # part-2 comes before part-10.
    order = sorted(files, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(12), name))
    return {name: files[name] for name in order}, options.sheet


def read_partitions(name: str) -> dict[str, str]:
    """A folder such as label=spam in a shard's path holds a column that the shard leaves out."""
    found = re.findall(r"([^/=]+)=([^/]*)/", name.replace("__HIVE_DEFAULT_PARTITION__", ""))
    return {unquote(column): unquote(value) for column, value in found}


def read_folder(folder: Path, options: ReadOptions) -> Table:
    files = list(_files(folder))
    loose = [file for file in files if file.parent == folder]
    tops = {file.relative_to(folder).parts[0].lower() for file in files if file.parent != folder}
    if options.labelled and len(tops) > 1 and tops <= _SPLITS:
        raise ValueError(
            f"The folders in {folder} are splits ({', '.join(sorted(tops))}), not classes. Give "
            "one of them."
        )
    if options.labelled and loose:
        if loose == files:
            raise ValueError(
                f"{folder} has no folder for each class. Give one of its files, or sort the "
                "documents into folders named after their classes."
            )
        warn(
            f"{len(loose)} files in {folder} are in no class's folder, and are left out: "
            f"{', '.join(file.name for file in loose[:5])}."
        )
        files = [file for file in files if file.parent != folder]
    columns = ["file", "text", "label"] if tops or options.labelled else ["file", "text"]

    def rows() -> Iterator[Row]:
        for file in files:
            inner = file.relative_to(folder)
            try:
                with open_text(file, options, newline=None) as stream:
                    text = stream.read(MAX_RECORD_LENGTH).removeprefix("\ufeff")
            except ValueError:
                if not options.skip_bad_rows:
                    raise
                yield Row(inner.as_posix(), [], f"it is not valid {options.encoding}")
                continue
            label = "" if file.parent == folder else inner.parts[0]
            yield Row(inner.as_posix(), [inner.as_posix(), text, label][: len(columns)])

    return Table(columns, rows())


def _files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
            continue
        yield from _files(entry) if entry.is_dir() else [entry]
