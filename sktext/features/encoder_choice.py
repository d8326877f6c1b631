"""Which pretrained encoder an estimator takes, and opening it with the estimator's settings."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import torch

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
# Of the texts. A corpus with more than this outside its main language counts as mixed.
_MOST_IN_ANOTHER_LANGUAGE = 0.2


def choose_encoder(texts: list[str], device: torch.device, tuned: bool, verbose: int) -> str:
    """What ``encoder="auto"`` is. It says so if asked to, and before any download.

    Frozen, only an encoder that was trained on pairs of sentences puts like texts together. Tuned,
    Chinese BERT is far ahead of the multilingual one.
    """
    languages = [language for text in _sample(texts) if (language := _language_of(text))]
    enough = (1 - _MOST_IN_ANOTHER_LANGUAGE) * len(languages)
    if languages.count("English") >= enough:
        name, kind = _SMALL_ENGLISH if device.type == "cpu" else _LARGE_ENGLISH, "English"
    elif languages.count("Chinese") >= enough:
        name, kind = _CHINESE if tuned else _MULTILINGUAL, "Chinese"
    else:
        name, kind = _MULTILINGUAL, "several languages"
    _announce(name, f"{kind} on a {'CPU' if device.type == 'cpu' else 'GPU'}", verbose)
    return name


def paper_encoder(texts: list[str]) -> str:
    """BERT-base in the corpus's language."""
    sample = " ".join(_sample(texts))
    is_chinese = len(CHINESE.findall(sample)) >= len(_ENGLISH_WORD.findall(sample)) / 2
    name, kind = (_CHINESE, "Chinese") if is_chinese else (_ENGLISH_BERT, "English")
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


def _language_of(text: str) -> str | None:
    """By its script. Other languages in plain Latin letters pass for English."""
    n_chinese, n_english = len(CHINESE.findall(text)), len(_ENGLISH_WORD.findall(text))
    n_other = sum(c.isalpha() and not c.isascii() for c in text) - n_chinese
    if not (n_chinese or n_english or n_other):
        return None
    if n_other > (n_chinese + n_english) / 4:
        return "other"
    return "Chinese" if n_chinese >= n_english / 2 else "English"
