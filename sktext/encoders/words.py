"""The common words of a language, which a small corpus lacks but a pretrained encoder knows."""

from itertools import islice
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from sktext.base.abilities import Ability
from sktext.compose.nesting import find
from sktext.encoders import fit_embedder
from sktext.encoders.choice import detect_language
from sktext.preprocessing.segmenter import common_chinese_words
from sktext.preprocessing.tokenizer import fit_tokenizer, read_tokens

_N_GENERAL = 20_000
_MOST_TEXTS, _ENOUGH_TO_LEARN = 50_000, 5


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


def missing_words(model: Any, texts: list[str], n_words: int) -> list[str]:
    """Common words that these texts hardly hold, if the model has an encoder that knows them."""
    parts = find(model, Ability.EMBEDS)
    users = [user for part in parts for user in getattr(part, "embedders_", [part])]
    if not users:
        return []
    tokens = read_tokens(texts[:_MOST_TEXTS], fit_tokenizer(None, texts))
    seen = set(tokens.words[tokens.word_counts() >= _ENOUGH_TO_LEARN])
    general = general_words(users[0]._get_encoder().tokenizer, texts, n_words + len(seen))
    return [word for word in general if word not in seen][:n_words]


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
