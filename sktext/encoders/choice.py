"""Which encoder a user's `encoder` stands for. "auto" goes by the language and the device."""

import os
import re
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from sktext.preprocessing.segmenter import CHINESE
from sktext.system.extras import require_extra

if TYPE_CHECKING:
    import torch

_CHINESE = "google-bert/bert-base-chinese"
_SMALL_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_LARGE_ENGLISH = "sentence-transformers/all-mpnet-base-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MEGABYTES = {_CHINESE: 412, _SMALL_ENGLISH: 91, _LARGE_ENGLISH: 438, _MULTILINGUAL: 480}

_ENGLISH_WORD = re.compile("[A-Za-z]+")
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
# Of the texts. An English word may be another language's stop word, but few are the same one's.
_FEWEST_IN_A_LANGUAGE = 0.05
# Of the texts. A corpus with more than this outside its main language counts as mixed.
_MOST_IN_ANOTHER_LANGUAGE = 0.2


def resolve_encoder(
    encoder: Any,
    texts: list[str],
    device: "torch.device",
    similarity: bool = False,
    verbose: int = 0,
) -> str:
    """Return a name on the hub, or a folder's whole path. "auto" is named before any download.

    With `similarity`, the vectors will be compared as they are, which takes an encoder that was
    trained on pairs of sentences. Chinese BERT wasn't, but is far ahead once there are labels.
    """
    if not isinstance(encoder, str | os.PathLike):
        raise ValueError(
            f"encoder must be 'auto', a Hugging Face model's name, or a folder; got {encoder!r}."
        )
    if encoder == "auto":
        language, is_cpu = detect_language(texts), device.type == "cpu"
        if language == "English":
            encoder = _SMALL_ENGLISH if is_cpu else _LARGE_ENGLISH
        else:
            encoder = _CHINESE if language == "Chinese" and not similarity else _MULTILINGUAL
        if not (is_here := is_downloaded(encoder)) or verbose:
            purpose = f"{language} on a {'CPU' if is_cpu else 'GPU'}"
            status = ", already downloaded" if is_here else " to download"
            size = f"{_MEGABYTES[encoder]} MB{status}"
            print(f"The encoder for {purpose} is {encoder} ({size}).", file=sys.stderr)
    folder = Path(encoder).expanduser()
    return str(folder.resolve() if folder.is_dir() else encoder)


def is_downloaded(name: str) -> bool:
    require_extra("transformers", "bert", "A pretrained encoder")
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def offer_encoder(texts: list[str]) -> tuple[str, int]:
    """The name and megabytes of a sentence encoder for these texts that is quick on a CPU."""
    name = _SMALL_ENGLISH if detect_language(texts) == "English" else _MULTILINGUAL
    return name, _MEGABYTES[name]


def detect_language(texts: list[str]) -> str:
    """The word "English" or "Chinese", or else a phrase for anything else."""
    by_script = defaultdict(list)
    for text in texts[:: max(len(texts) // 1_000, 1)]:
        by_script[_script_of(text[:1_000])].append(text)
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
