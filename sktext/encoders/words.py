"""The common words of a language, which a small corpus lacks but a pretrained encoder knows."""

from itertools import islice
from typing import Any

from sktext.encoders.choice import detect_language
from sktext.preprocessing.segmenter import common_chinese_words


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
