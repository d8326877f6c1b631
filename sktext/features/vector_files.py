"""Reading pretrained word vectors."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np


def read_vectors(
    source: Any, binary: bool | None, limit: int | None
) -> tuple[list[str], np.ndarray]:
    """Return the first `limit` words and vectors of a file or of gensim's `KeyedVectors`."""
    if isinstance(source, str | os.PathLike):
        source = _load(Path(source), binary, limit)
    source = getattr(source, "wv", source)
    if not hasattr(source, "index_to_key"):
        raise ValueError(
            "pretrained must be the path of a word2vec, GloVe or .kv file, or gensim's "
            f"KeyedVectors; got {type(source).__name__}."
        )
    # gensim leaves a gap for each word that a file repeats.
    rows = [row for row, word in enumerate(source.index_to_key[:limit]) if word is not None]
    vectors = np.asarray(source.vectors[rows], dtype=np.float32)
    if not (vectors.size and np.isfinite(vectors).all()):
        raise ValueError("The pretrained vectors are empty, or hold NaN. Check their file.")
    return [str(source.index_to_key[row]) for row in rows], vectors


def _load(path: Path, binary: bool | None, limit: int | None) -> Any:
    from gensim.models import KeyedVectors
    from gensim.utils import open as open_compressed

    if not path.is_file():
        raise ValueError(f"pretrained={str(path)!r} is not a file. Check the path.")
    if path.suffix == ".kv":
        return KeyedVectors.load(str(path))
    if binary is None:
        binary = ".bin" in path.suffixes
    with open_compressed(str(path), "rb") as file:
        first_line = file.readline().split()
    has_header = len(first_line) == 2 and all(field.isdigit() for field in first_line)
    try:
        # Without a header gensim reopens the file, and leaves its closing to the garbage collector.
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):
            return KeyedVectors.load_word2vec_format(
                str(path),
                binary=binary,
                no_header=not has_header,
                limit=limit,
                unicode_errors="replace",
            )
    except (ValueError, EOFError, NotImplementedError) as error:
        raise ValueError(
            f"{path} is not a whole {'binary' if binary else 'text'} file of word vectors "
            f"({str(error)[:80]!r}). If it is in the other format, set binary={not binary}."
        ) from error
