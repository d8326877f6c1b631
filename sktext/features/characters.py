"""Character n-grams over the ids of a ``tokenizer.json``, in sums that an ONNX graph can repeat.

An n-gram's *code* is the number whose digits are its characters' ids, the first being the lowest.
No id is 0, so no two n-grams share a code, and a longer one has a higher code.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
from scipy import sparse
from tokenizers import Regex, Tokenizer, models, normalizers

from sktext.runtime.model import encode_texts

# A space also stands at each end of a text, and pads it in a batch. No n-gram holds two spaces
# in a row, and one alone is no n-gram, so padding adds nothing.
SPACE = 1
# What the longest n-grams should tell apart: three Chinese characters, or six English letters.
_NGRAM_BITS = 24
# Memory is bounded by reading this much at a time: of several texts, or of one long one.
_CHUNK_CHARACTERS = 500_000
_MOST_CANDIDATES = 8_000_000


def build_tokenizer(texts: list[str], max_length: int | None) -> tuple[Tokenizer, int]:
    """Return a tokenizer with an id for each character, and the longest n-gram that suits them.

    It has no pre-tokenizer: cutting a text into words would take most of a prediction's time.
    """
    normalizer = normalizers.Sequence(
        [
            normalizers.NFKC(),
            # Drops invisible characters, makes all white space a space, and lower-cases.
            normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=False),
            normalizers.Replace(Regex(" {2,}"), " "),
        ]
    )
    counts: Counter[str] = Counter()
    for piece in (piece for text in texts for piece in _pieces(text[:max_length])):
        counts.update(normalizer.normalize_str(piece.encode(errors="replace").decode()))
    alphabet = ["[UNUSED]", " ", "[UNK]", *sorted(counts.keys() - {" "})]
    vocabulary = {character: number for number, character in enumerate(alphabet)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[], unk_token="[UNK]"))
    tokenizer.normalizer = normalizer
    if max_length is not None:
        tokenizer.enable_truncation(max_length)
    total = counts.total()
    entropy = sum(count / total * math.log2(total / count) for count in counts.values())
    return tokenizer, math.ceil(_NGRAM_BITS / max(entropy, 4))


def place_values(tokenizer: Tokenizer, longest: int) -> np.ndarray:
    """What each digit of a code counts for, for as many of `longest` digits as 63 bits hold."""
    base = tokenizer.get_vocab_size()
    return np.array([base**n for n in range(min(longest, 63)) if base ** (n + 1) < 2**63], np.int64)


def select_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, min_df: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest n-grams' codes in order, and how many texts hold each.

    An n-gram's prefixes are at least as common and win a tie, so they are kept with it. Of what a
    single text holds only characters are kept, since overlapping n-grams would spell it out.
    """
    codes, counts = np.zeros((2, 0), np.int64)
    for n_rows, blocks in _encode_chunks(tokenizer, texts, longest):
        held = np.zeros(0, np.int64)
        for rows, found in blocks:
            # Only a chunk of one text has several blocks.
            held, columns = np.unique(np.append(found, held), return_inverse=True)
            rows = np.pad(rows, (0, len(columns) - len(rows)))
            holders = _count(rows, columns, (n_rows, len(held))).getnnz(axis=0)
        codes, places = np.unique(np.append(codes, held), return_inverse=True)
        counts = np.bincount(places, np.append(counts, holders))
        if len(codes) > max(_MOST_CANDIDATES, 4 * limit):
            codes, counts = _commonest(codes, counts, len(codes) // 2)
    kept = (counts >= min_df) & ((counts > 1) | (codes < tokenizer.get_vocab_size()))
    return _commonest(codes[kept], counts[kept], limit)


def count_ngrams(
    tokenizer: Tokenizer, texts: list[str], longest: int, codes: np.ndarray
) -> Iterator[sparse.csr_matrix]:
    """Count n-grams, some texts at a time, in the columns that `find_ngrams` gives."""
    for n_rows, blocks in _encode_chunks(tokenizer, texts, longest):
        total = None
        for rows, found in blocks:
            # A search in order is several times as quick, as it stays in the processor's cache.
            found, places = np.unique(found, return_inverse=True)
            counts = _count(rows, find_ngrams(found, codes)[places], (n_rows, 1 + len(codes)))
            total = counts if total is None else total + counts
        yield total


def list_codes(text_ids: list[int], values: np.ndarray) -> np.ndarray:
    """The codes of one text's n-grams, among some that are no n-gram's, and so are never found."""
    ids = np.array([SPACE, *text_ids, *[SPACE] * len(values)], np.int64)
    windows = np.ndarray(
        (len(values), len(ids) - len(values) + 1), ids.dtype, ids, 0, ids.strides * 2
    )
    return (windows * values[:, None]).cumsum(axis=0).ravel()


def find_ngrams(wanted: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each one's place among `codes`, from 1, or else 0."""
    places = codes.searchsorted(wanted, "right")
    return places * (codes[places - 1] == wanted)


def _encode_chunks(
    tokenizer: Tokenizer, texts: list[str], longest: int
) -> Iterator[tuple[int, Iterator[tuple[np.ndarray, np.ndarray]]]]:
    """For some texts at a time: their number, and blocks of each n-gram's text and code."""
    values, start, size = place_values(tokenizer, longest)[:, None], 0, 0
    for end, text in enumerate([*texts, None]):
        if text is not None and (not size or size + len(text) <= _CHUNK_CHARACTERS):
            size += len(text) + 10
            continue
        if end - start == 1 and len(texts[start]) > _CHUNK_CHARACTERS:
            ids = _encode_long(tokenizer, texts[start])
            rows = np.broadcast_to(0, len(ids))
        else:
            spaced = [[SPACE, *ids, SPACE] for ids in encode_texts(tokenizer, texts[start:end])]
            ids = np.fromiter(chain(*spaced), np.int32)
            rows = np.repeat(np.arange(len(spaced)), [len(ids) for ids in spaced])
        step = _CHUNK_CHARACTERS if end - start == 1 else len(ids) + 1
        yield end - start, _code_blocks(ids, rows, values, step)
        start, size = end, len(text or "") + 10


def _pieces(text: str) -> Iterator[str]:
    """Cut before a space where there is one, so that no letter loses its accent."""
    ends = range(_CHUNK_CHARACTERS, len(text), _CHUNK_CHARACTERS)
    cuts = [max(text.rfind(" ", end - _CHUNK_CHARACTERS // 10, end), 0) or end for end in ends]
    return (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))


def _encode_long(tokenizer: Tokenizer, text: str) -> np.ndarray:
    """A piece at a time, since the tokenizer takes hundreds of bytes for each character."""
    ids = np.concatenate(
        [np.array(encode_texts(tokenizer, [p])[0], np.int32) for p in _pieces(text)]
    )
    ids = ids[(ids != SPACE) | np.append(True, ids[:-1] != SPACE)[: len(ids)]]
    max_length = (tokenizer.truncation or {}).get("max_length")
    return np.pad(ids[:max_length], 1, constant_values=SPACE)


def _code_blocks(
    ids: np.ndarray, rows: np.ndarray, values: np.ndarray, step: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    padded = np.append(ids, np.full(len(values), SPACE, np.int32))
    for start in range(0, len(ids) or 1, step):
        end = min(start + step, len(ids))
        windows = np.stack([padded[start + shift : end + shift] for shift in range(len(values))])
        is_space = windows == SPACE
        is_ngram = ~np.logical_or.accumulate(is_space[1:] & is_space[:-1])
        is_ngram = np.vstack([~is_space[0], is_ngram])
        own = np.broadcast_to(rows[start:end], is_ngram.shape)
        yield own[is_ngram], (windows * values).cumsum(axis=0)[is_ngram]


def _count(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _commonest(codes: np.ndarray, counts: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    kept = np.sort(np.argsort(-counts, kind="stable")[:limit])
    return codes[kept], counts[kept]
