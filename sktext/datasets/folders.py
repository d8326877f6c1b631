"""A folder with a file for each document, in a folder for each class."""

from collections.abc import Iterator
from pathlib import Path

from sktext.datasets.tables import MAX_RECORD_LENGTH, ReadOptions, Row, Table, open_text
from sktext.system.warning import warn

_CLUTTER = frozenset(["thumbs.db", "desktop.ini", "__macosx", "__pycache__"])
_SPLITS = frozenset(["train", "training", "test", "testing", "dev", "val", "valid", "validation"])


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
