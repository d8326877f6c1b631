"""Reading pretrained word vectors."""

import io
import os
from itertools import chain, islice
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
    try:
        if binary:
            return KeyedVectors.load_word2vec_format(
                str(path), binary=True, limit=limit, unicode_errors="replace"
            )
        with io.TextIOWrapper(
            open_compressed(str(path), "rb"), "utf-8-sig", "replace", "\n"
        ) as file:
            words, vectors = _parse_text(file, limit)
        loaded = KeyedVectors(vectors.shape[1])
        loaded.add_vectors(words, vectors)
        return loaded
    except (ValueError, EOFError, NotImplementedError) as error:
        raise ValueError(
            f"{path} is not a whole {'binary' if binary else 'text'} file of word vectors "
            f"({str(error)[:80]!r}). If it is in the other format, set binary={not binary}."
        ) from error


def _parse_text(file: io.TextIOBase, limit: int | None) -> tuple[list[str], np.ndarray]:
    """Read word2vec's or GloVe's text, where gensim would refuse a word that holds a space."""
    lines = (line.rstrip() for line in file if line.strip())
    first = next(lines, "")
    fields = first.split(" ")
    has_header = len(fields) == 2 and all(field.isdecimal() for field in fields)
    n_words, width = map(int, fields) if has_header else (0, len(fields) - 1)
    vectors: dict[str, np.ndarray] = {}
    n_read = 0
    for line in islice(lines if has_header else chain([first], lines), limit):
        word, *numbers = line.rsplit(" ", width)
        vectors.setdefault(word, np.array(numbers, dtype=np.float32))
        n_read += 1
    if n_read < min(n_words, limit or n_words) or not width:
        raise ValueError(f"it ends after {n_read} words")
    return list(vectors), np.stack(list(vectors.values()))
