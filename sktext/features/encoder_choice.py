"""Which pretrained encoder an estimator takes, and opening it with the estimator's settings."""

import os
import re
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from sktext.base.params import check_choice, check_flags, refuse
from sktext.features.encoder import Encoder, load_encoder
from sktext.features.encoder_settings import read_settings
from sktext.features.pretrained import is_downloaded
from sktext.preprocessing.segmenter import CHINESE

_CHINESE = "google-bert/bert-base-chinese"
_ENGLISH_BERT = "google-bert/bert-base-uncased"
_SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_LARGE_ENGLISH = "sentence-transformers/all-mpnet-base-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MEGABYTES = {
    _CHINESE: 412,
    _ENGLISH_BERT: 440,
    _SMALL_ENGLISH: 91,
    _LARGE_ENGLISH: 438,
    _MULTILINGUAL: 480,
}

_ENGLISH_WORD = re.compile("[A-Za-z]+")
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
# Of the texts. An English word may be another language's stop word, but few are the same one's.
_FEWEST_IN_A_LANGUAGE = 0.05
# Of the texts. A corpus with more than this outside its main language counts as mixed.
_MOST_IN_ANOTHER_LANGUAGE = 0.2


def choose_encoder(texts: list[str], device: torch.device, tuned: bool, verbose: int) -> str:
    """What ``encoder="auto"`` is. It says so if asked to, and before any download.

    Frozen, only an encoder that was trained on pairs of sentences puts like texts together. Tuned,
    Chinese BERT is far ahead of the multilingual one.
    """
    kind = _language_of_corpus(texts)
    if kind == "English":
        name = _SMALL_ENGLISH if device.type == "cpu" else _LARGE_ENGLISH
    else:
        name = _CHINESE if tuned and kind == "Chinese" else _MULTILINGUAL
    _announce(name, f"{kind} on a {'CPU' if device.type == 'cpu' else 'GPU'}", verbose)
    return name


def paper_encoder(texts: list[str]) -> str:
    """BERT-base in the corpus's language, or else the multilingual encoder."""
    kind = _language_of_corpus(texts)
    name = {"Chinese": _CHINESE, "English": _ENGLISH_BERT}.get(kind, _MULTILINGUAL)
    _announce(name, kind, verbose=0)
    return name


def check_encoder_params(estimator: Any) -> None:
    if not isinstance(estimator.encoder, str | os.PathLike):
        raise refuse(estimator, "encoder", "'auto', a Hugging Face model's name, or a folder")
    check_flags(estimator, "lowercase", also=["auto"])
    if not isinstance(estimator.prompt, str | None):
        raise refuse(estimator, "prompt", "None or a text")
    check_choice(estimator, "pooling", ("auto", "mean", "cls"))
    check_flags(estimator, "trust_remote_code")


def open_encoder(estimator: Any, source: str) -> Encoder:
    plain = load_encoder(source, None, estimator.trust_remote_code)
    n_tokens = max(plain.tokenizer.get_vocab().values()) + 1
    if n_tokens > (n_embeddings := getattr(plain.model.config, "vocab_size", None) or n_tokens):
        raise OSError(
            f"The encoder {source!r} has {n_tokens:,} tokens in its tokenizer, but embeddings for "
            f"only {n_embeddings:,}. Save it with the tokenizer that it was trained with; or, if "
            "tokens were added, call model.resize_token_embeddings(len(tokenizer)) before saving."
        )
    settings = read_settings(
        source, plain.revision, plain.tokenizer, estimator.lowercase, estimator.prompt
    )
    encoder = plain.with_settings(settings)
    if encoder.max_tokens < 1:
        raise refuse(estimator, "prompt", "short enough to leave room in the encoder's window")
    return encoder


def locate(encoder: Any) -> str:
    folder = Path(encoder).expanduser()
    return str(folder.resolve()) if folder.is_dir() else str(encoder)


def _announce(name: str, purpose: str, verbose: int) -> None:
    is_here = is_downloaded(name)
    if verbose or not is_here:
        size = f"{_MEGABYTES[name]} MB" + (", already downloaded" if is_here else " to download")
        print(f"The encoder for {purpose} is {name} ({size}).", file=sys.stderr)


def _sample(texts: list[str]) -> list[str]:
    return [text[:1_000] for text in texts[:: max(len(texts) // 1_000, 1)]]


def _language_of_corpus(texts: list[str]) -> str:
    by_script = defaultdict(list)
    for text in _sample(texts):
        by_script[_script_of(text)].append(text)
    enough = (1 - _MOST_IN_ANOTHER_LANGUAGE) * sum(len(by_script[s]) for s in by_script if s)
    if len(by_script["Latin"]) - _count_foreign(by_script["Latin"]) >= enough:
        return "English"
    return "Chinese" if len(by_script["Chinese"]) >= enough else "other or mixed languages"


def _count_foreign(texts: list[str]) -> int:
    """How many have more of another language's stop words, and accented words, than of English."""
    languages, signs = _read_stop_words()
    doubtful = []
    for words in (_WORD.findall(text[:300].lower()) for text in texts):
        if odd := [word for word in words if word in signs or not word.isascii()]:
            doubtful.append((odd, [word for word in words if word in ENGLISH_STOP_WORDS]))
    ranked = [word for word, _ in Counter(w for odd, _ in doubtful for w in odd).most_common()]
    accented = [word for word in ranked if not word.isascii()]
    foreign: set[int] = set()
    for own in languages:
        # One word proves nothing: "car" is French, and also what a corpus may be about.
        found = {*[word for word in ranked if word in own][1:], *accented[1:]}
        rows = {
            row
            for row, (odd, english) in enumerate(doubtful)
            if (n := sum(word in found for word in odd))
            # A word of both languages, such as "no", is half a sign of English.
            and n > sum(0.5 if word in own else 1 for word in english)
        }
        if len(rows) >= _FEWEST_IN_A_LANGUAGE * len(texts):
            foreign |= rows
    return len(foreign)


@cache
def _read_stop_words() -> tuple[list[set[str]], set[str]]:
    """Each other language's, and those of them all that are not common in English too."""
    import stopwordsiso

    # The short entries of this English list are mostly country codes, such as "la" and "et".
    english = {word for word in stopwordsiso.stopwords("en") if len(word) > 2} | ENGLISH_STOP_WORDS
    languages = [stopwordsiso.stopwords(code) for code in stopwordsiso.langs() - {"en"}]
    return languages, {word for word in set().union(*languages) - english if len(word) > 1}


def _script_of(text: str) -> str | None:
    n_chinese, n_english = len(CHINESE.findall(text)), len(_ENGLISH_WORD.findall(text))
    n_other = sum(c.isalpha() and not c.isascii() for c in text) - n_chinese
    if not (n_chinese or n_english or n_other):
        return None
    if n_other > (n_chinese + n_english) / 4:
        return "other"
    return "Chinese" if n_chinese >= n_english / 2 else "Latin"
