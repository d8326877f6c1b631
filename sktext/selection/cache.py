"""Finished trials on disk, so that a comparison resumes. Models stay out: they hold words."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import sktext
from sktext.selection.folds import Fold
from sktext.selection.trials import Trial, fingerprint
from sktext.system.files import write_atomically
from sktext.system.warning import warn


class TrialCache:
    """Without a `folder`, it keeps nothing. `corpus` is whatever identifies the data."""

    def __init__(self, folder: Any, *corpus: Any) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        if self._folder is not None:
            if self._folder.is_file():
                raise ValueError(f"The cache must be a folder, but {folder} is a file.")
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._corpus = self._folder and fingerprint(sktext.__version__, *corpus)

    def load(self, model: Any, fold: Fold) -> Trial | None:
        if (file := self._file(model, fold)) is None:
            return None
        try:
            with file.open("rb") as stream:
                saved: dict[str, Any] = dict(np.load(stream))
            figures = {name: part.tolist() for name, part in saved.items() if part.ndim < 2}
            return Trial(probabilities=saved.pop("probabilities", None), **saved | figures)
        except Exception:
            # Missing or damaged, it is only work to do again.
            return None

    def save(self, model: Any, fold: Fold, trial: Trial) -> None:
        if (file := self._file(model, fold)) is None:
            return
        parts = vars(replace(trial, model=None)).items()
        try:
            with write_atomically(file) as stream:
                Path(stream.name).chmod(0o600)
                np.savez(stream, **{name: part for name, part in parts if part is not None})
        except OSError as error:
            warn(f"A fold could not be cached ({error}). Free some space.")

    def _file(self, model: Any, fold: Fold) -> Path | None:
        key = self._corpus and fingerprint(self._corpus, tuple(fold), model, _file_versions(model))
        return self._folder / f"{key}.trial" if self._folder and key else None


def _file_versions(model: Any) -> list[tuple[int, int]]:
    """The size and time of each word list or vector file that a parameter names."""
    values = model.get_params().values() if hasattr(model, "get_params") else []
    paths = [Path(v).expanduser() for v in values if isinstance(v, str | os.PathLike)]
    return [(p.stat().st_size, p.stat().st_mtime_ns) for p in paths if os.path.isfile(p)]  # noqa: PTH113
