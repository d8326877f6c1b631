"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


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


def check_output(path: Path, inputs: Iterable[object]) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    if _is_stream(path):
        return
    target = path.resolve()
    for source in (given for given in inputs if isinstance(given, Path)):
        is_same = target.exists() and source.exists() and target.samefile(source)
        if is_same or source.resolve() in target.parents:
            raise ValueError(
                f"Writing {path} would change the input {source}. Choose another path."
            )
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


def _is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/null, must be written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _draft_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")
