"""The common words of a language, which a small corpus lacks but a pretrained encoder knows."""

from itertools import islice
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from sktext.encoders import fit_embedder
from sktext.encoders.choice import detect_language
from sktext.preprocessing.segmenter import common_chinese_words

_N_GENERAL = 20_000


def embed_words(
    encoder: Any, texts: list[str], own: list[str], limit: int | None, size: int
) -> tuple[list[str], np.ndarray]:
    """A corpus's `own` words and then the general ones, and a vector of length 1 for each."""
    embedder = fit_embedder(encoder, texts)
    general = general_words(embedder._get_encoder().tokenizer, texts, _N_GENERAL)
    words = list(dict.fromkeys(own + general))[:limit]
    vectors = embedder.embed(words)
    vectors -= vectors.mean(axis=0)
    # Whitened, or the few directions that tell frequent words from rare ones would rule.
    variances, axes = (each[..., ::-1][..., :size] for each in np.linalg.eigh(vectors.T @ vectors))
    vectors = normalize(vectors @ axes / np.sqrt(variances.clip(0) + 1e-3 * variances[0] + 1e-12))
    return words, np.pad(vectors, ((0, 0), (0, size - vectors.shape[1])))


def general_words(tokenizer: Any, texts: list[str], n_words: int) -> list[str]:
    """The commonest that this Hugging Face tokenizer can spell, in the language of the texts.

    A tokenizer's own words are listed by frequency. In Chinese it may have only characters.
    """
    vocabulary = tokenizer.get_vocab()
    if detect_language(texts) == "Chinese":
        words, alphabet = common_chinese_words(), set("".join(vocabulary))
    else:
        pieces = sorted(vocabulary.keys() - set(tokenizer.all_special_tokens), key=vocabulary.get)
        words = [tokenizer.convert_tokens_to_string([piece]).strip().lower() for piece in pieces]
        # Of a multilingual vocabulary, only the script of these texts.
        alphabet = set("abcdefghijklmnopqrstuvwxyz")
        alphabet |= {c for c in set("".join(texts[:1_000]).lower()) if c.isalpha()}
    usable = (word for word in dict.fromkeys(words) if word and alphabet.issuperset(word))
    return list(islice(usable, n_words))
