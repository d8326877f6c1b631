"""Which rows are near copies, to be kept on one side of a split, and which are the same text."""

import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sktext.base.embedded import EmbeddedDocuments
from sktext.base.inputs import as_pandas, check_texts, check_titled_texts, has_titles
from sktext.base.normalize import normalize
from sktext.base.tokens import TokenIds

_PUNCTUATION = re.compile(r"\W+")
# Sentence marks and quotes, but for those inside or before a number.
_SENTENCE_MARKS = re.compile(r"""[!?;。、"'“”‘]|\.(?!\d)|(?<!\d),|,(?!\d)""")
_NEEDLESS_SPACE = re.compile(r"(?<![0-9a-z]) | (?![0-9a-z])")
# A shorter body, such as "as in the title", is shared by rows that have nothing in common.
_SHORTEST_BODY = 30
# So is a placeholder, such as "no subject": a part on more rows than both of these.
_PLACEHOLDER_SHARE, _PLACEHOLDER_ROWS = 0.02, 10


def group_duplicates(X: Any) -> np.ndarray:
    """Number the rows of any X, so that duplicates share a number.

    Documents, as texts or as tokens, are duplicates if they differ only in case, width, white
    space and punctuation, or have one long body under two titles. Rows of numbers must be equal.
    """
    if not has_titles(X := as_pandas(X)):
        return group_copies(_row_keys(X))
    titles, bodies = check_titled_texts(X)
    wholes = (f"{title}\n{body}" for title, body in zip(titles, bodies, strict=True))
    long_bodies = [body if len(body) >= _SHORTEST_BODY else "" for body in bodies]
    return merge_groups(group_copies(map(_text_key, wholes)), group_by_part(long_bodies))


def document_digests(X: Any) -> np.ndarray:
    """A 64-bit hash of each document, which its duplicates share in any file. An empty one has 0.

    Models' records are made from these, so what is hashed must not change.
    """
    titles, bodies = check_titled_texts(X) if has_titles(X) else ([""] * len(X), check_texts(X))
    return _hash(
        _text_key(body if len(body) >= _SHORTEST_BODY else f"{title}\n{body}")
        for title, body in zip(titles, bodies, strict=True)
    )


def same_text_keys(X: Any) -> np.ndarray:
    """A 64-bit hash that documents share only if they say the same, and so should share a label.

    Case, width, spacing and sentence marks make no difference. Titles do, and so do signs, emoji
    and other symbols: "C++" is not "C#". An empty document has 0.
    """

    def key(text: str) -> bytes:
        plain = normalize(text, lowercase=True)
        words = _SENTENCE_MARKS.sub(" ", plain).split() or plain.split()
        return _NEEDLESS_SPACE.sub("", " ".join(words)).encode(errors="surrogatepass")

    return _hash(map(key, check_texts(X)))


def group_by_part(parts: list[str]) -> np.ndarray:
    """Group rows by their titles, say. An empty part or a placeholder leaves its row alone."""
    groups = group_copies(map(_text_key, parts))
    most = max(_PLACEHOLDER_SHARE * len(parts), _PLACEHOLDER_ROWS)
    links = (np.bincount(groups)[groups] <= most) & np.array([bool(p.strip()) for p in parts], bool)
    return pd.factorize(np.where(links, groups, -1 - np.arange(len(parts))))[0]


def merge_groups(*groupings: np.ndarray) -> np.ndarray:
    """Join the rows that any grouping joins. Each numbers its groups from 0, without gaps."""
    n_rows = len(groupings[0])
    firsts = np.concatenate([np.unique(g, return_index=True)[1][g] for g in groupings])
    rows = np.tile(np.arange(n_rows), len(groupings))
    links = sparse.coo_matrix((np.ones(len(rows)), (rows, firsts)), shape=(n_rows, n_rows))
    return pd.factorize(connected_components(links, directed=False)[1])[0]


def _hash(keys: Iterable[bytes]) -> np.ndarray:
    digests = (blake2b(key, digest_size=8).digest() if key else bytes(8) for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")


def _row_keys(X: Any) -> Iterable[bytes]:
    if isinstance(X, EmbeddedDocuments):
        X = X.tokens
    if isinstance(X, TokenIds):
        return (_text_key(" ".join(X.words[ids])) for ids in X.split(X.ids))
    if isinstance(X, pd.DataFrame):
        X = X["text"] if "text" in X.columns else X.to_numpy()
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return row_contents(X)
    return map(_row_key, X.tolist() if hasattr(X, "tolist") else X)


def _row_key(row: Any) -> bytes:
    row = row.tolist() if isinstance(row, np.ndarray) else row
    if isinstance(row, list | tuple) and all(isinstance(token, str) for token in row):
        row = " ".join(row)
    return _text_key(row) if isinstance(row, str) else ascii(row).encode()


def _text_key(text: str) -> bytes:
    """A text of punctuation or emoji alone keeps them."""
    plain = normalize(text, lowercase=True)
    return (_PUNCTUATION.sub("", plain) or "".join(plain.split())).encode(errors="surrogatepass")


def group_copies(contents: Iterable[bytes]) -> np.ndarray:
    """Number the rows so that rows with the same content share a number."""
    groups: dict[bytes, int] = {}
    digests = (blake2b(content, digest_size=16).digest() for content in contents)
    return np.array([groups.setdefault(digest, len(groups)) for digest in digests], dtype=np.int64)


def row_contents(X: Any) -> Iterator[bytes]:
    if not sparse.issparse(X):
        return (row.tobytes() for row in X)
    X = X.tocsr()
    spans = pairwise(X.indptr.tolist())
    return (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans)
