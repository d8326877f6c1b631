"""N-grams for a small corpus in any language: words, and the letters or characters in them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from sktext.compose.nesting import transform_through
from sktext.features.tfidf import TfidfWeighter
from sktext.preprocessing.segmenter import CHINESE
from sktext.preprocessing.tokenizer import TextAnalyzer

_MOST_TERMS, _MOST_WORDS, _MOST_LETTERS = 30_000, 1_000, 2_000


def fit_ngrams(texts: list[str]) -> tuple[list[Any], sparse.csr_matrix]:
    """Return the fitted steps, for `read_ngrams`, and the texts' rows, of length 1 or 0."""
    shared: dict[str, Any] = {"sublinear_tf": True, "max_features": _MOST_TERMS}
    cutter = TextAnalyzer(limit=_MOST_WORDS)
    words = cutter.fit_transform(texts)
    counts, chains, blocks = words.word_counts(), [], []
    wanted: list[list[Any]] = [[TfidfWeighter(char_ngram_range=(1, 2), char_share=0.8, **shared)]]
    # Letters survive endings and typing mistakes. In Chinese the characters do that already.
    if 2 * counts @ [bool(CHINESE.search(word)) for word in words.words] <= counts.sum():
        letters = TextAnalyzer("letters", _MOST_LETTERS)
        wanted.append([letters, TfidfWeighter(ngram_range=(2, 5), **shared)])
    for chain in wanted:
        block = words
        try:
            for step in chain:
                block = step.fit_transform(block)
        except ValueError:  # the texts have no term that may be stored
            continue
        chains.append(chain)
        blocks.append(block)
    return [cutter, *chains], _join(blocks, len(texts))


def read_ngrams(steps: list[Any], texts: list[str]) -> sparse.csr_matrix:
    words = steps[0].transform(texts)
    return _join([transform_through(chain, words) for chain in steps[1:]], len(texts))


def _join(blocks: list[Any], n_rows: int) -> sparse.csr_matrix:
    """Letters weigh twice as much as words. An empty column gives the matrix one at least."""
    weighed = [number * block for number, block in enumerate(blocks, start=1)]
    joined = sparse.hstack([*weighed, sparse.csr_matrix((n_rows, 1))], "csr", np.float32)
    return normalize(joined, copy=False) if n_rows else joined
