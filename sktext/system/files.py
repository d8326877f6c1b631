"""Writing a file so that it is either whole or untouched, and an object's size and hash in one."""

import os
import pickle
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Literal

Kind = Literal["table", "model", "report"]
# What pickle raises for a lambda or a local class.
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError)


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once everything is on the disk."""
    if _is_stream(path):
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    draft = _draft_path(path)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class OccupiedError(FileExistsError):
    """Only `overwrite` lets a file be replaced. Its argument is the file."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is there already, and what it holds would be lost. Choose another "
            "path, or add `overwrite=True`."
        )


def named_files(*values: object) -> list[Any]:
    """Those of some options' values that are the names of files."""
    # Path.is_file would raise on a value that is too long for a name.
    return [v for v in values if isinstance(v, str | os.PathLike) and os.path.isfile(v)]  # noqa: PTH113


def is_inside(path: str | os.PathLike[str], source: object) -> bool:
    """Whether writing to `path` would change `source`, if that is a path."""
    if not isinstance(source, str | os.PathLike):
        return False
    target, source = Path(path).resolve(), Path(source).resolve()
    return target.is_relative_to(source) or (
        target.exists() and source.exists() and target.samefile(source)
    )


def check_output(path: Any, inputs: Iterable[object], kind: Kind, overwrite: bool) -> None:
    """Refuse, before any work is done, a path that cannot be written or holds someone's work.

    A model replaces a model, and a report a report. Any table may have had labels typed into it.
    """
    if path is None or _is_stream(Path(path)):
        return
    listed = (given if isinstance(given, list | tuple) else [given] for given in inputs)
    for source in chain.from_iterable(listed):
        if is_inside(path, source):
            raise ValueError(
                f"Writing {path} would change the input {source}. Choose another path."
            )
    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file to write.")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"{path} is read-only. Choose another path.")
    draft = _draft_path(target)
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise ValueError(
            f"{path} cannot be written ({error.strerror}). Create its folder, or choose another."
        ) from None
    draft.unlink()
    if not overwrite and target.exists() and target.stat().st_size and _kind_of(target) != kind:
        raise OccupiedError(path)


def _kind_of(path: Path) -> Kind | None:
    with path.open("rb") as file:
        start = file.read(512)
    # A pickle opens by naming its object's class.
    if start.startswith(b"\x80") and (b"sktext" in start[:32] or b"sklearn." in start[:32]):
        return "model"
    return "report" if b"default-src 'none'; style-src" in start else None


def _is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/null, must be written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _draft_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


def stable_hash(*objects: Any) -> str | None:
    """A hash that is the same in every process, or None if the objects cannot be pickled."""
    import joblib

    try:
        return joblib.hash(objects)
    except _UNPICKLABLE:
        return None


class _ByteCounter:
    size = 0

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes


def saved_megabytes(model: Any) -> float:
    """Its size in a file, or NaN if it cannot be saved."""
    try:
        pickle.dump(model, counter := _ByteCounter(), pickle.HIGHEST_PROTOCOL)
    except _UNPICKLABLE:
        return float("nan")
    return counter.size / 1e6
