"""From raw Chinese and English text to tokens, and from those to the units that a model reads."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import Stemmer
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.estimator import TextPreprocessor, check_fitted
from sktext.base.inputs import (
    check_documents,
    check_texts,
    check_titled_texts,
    has_titles,
    holds_tokens,
    object_array,
)
from sktext.base.normalize import locate_words, normalize
from sktext.base.params import check_choice, check_flags, count_workers, is_count, refuse
from sktext.base.state import SavedState, public
from sktext.base.tokens import TITLE_END, TokenIds, offsets_of, ragged_positions
from sktext.compose.nesting import all_steps
from sktext.preprocessing.segmenter import (
    CHINESE,
    IDEOGRAPHS,
    UserWord,
    cut_characters,
    get_segmenter,
    part_of_speech,
)

_PARTS = re.compile(rf"[{IDEOGRAPHS}]|[^\s{IDEOGRAPHS}]+")
_CHARACTERS_TO_SHARE = 2_000_000
_NUMBER = re.compile(r"\d[\d.,]*")
_DICTIONARY_LINE = re.compile(r"(.+?)(?:[ \t]+(\d+)(?:[ \t]+([a-z]+))?|[ \t]+([a-z]+))?")

# jieba's parts of speech. Only these end a dictionary line, so "machine learning" is one word.
_POS_TAGS = frozenset(
    """a ad ag an b c d df dg e eng f g h i j k l m mg mq n ng nr nrfg nrt ns nt nz o p q r rg rr
    rz s t tg u ud ug uj ul uv uz v vd vg vi vn vq w x y z zg""".split()  # noqa: SIM905
)

# Public stop lists drop negations and verdicts, which are what a review's label hangs on.
_NEGATION = re.compile(r"[不没无非未别莫勿否甭毋]|n't$")
_MEANINGFUL = frozenset(
    """no not never none nor neither nobody nothing nowhere noone no-one cannot without hardly
    barely scarcely against aint arent cant couldnt darent didnt doesnt dont hadnt hasnt havent
    isnt maynt mightnt mustnt neednt oughtnt shant shouldnt wasnt werent wont wouldnt
    good goods better best great greater greatest well like likely interesting important useful
    unfortunately awfully sorry problem problems 好 大 小 多 少 快 难""".split()  # noqa: SIM905
)

_SPELLINGS = {
    "letters": lambda word: [" "] if word == TITLE_END else [*word, " "],
    "mixed": lambda word: [word, *_chinese_parts(word)],
}


@public
@dataclass(eq=False, repr=False)
class JiebaTokenizer(TextPreprocessor):
    """Cut Chinese, English or a mix of them into tokens. No language has to be set.

    Text is first normalised (NFKC), and loses its white space and control characters. Words in
    an alphabet, numbers and emoji sequences stay whole under every `unit`.

    Parameters
    ----------
    unit : {"word", "char", "mixed"}, default="word"
        How Chinese is cut: into words, into characters, or into each word followed by its
        characters.
    user_words : list of str or path, optional
        Words to keep whole, or a UTF-8 jieba dictionary (``word [frequency] [tag]`` a line).
        A Chinese word joins the dictionary, and yields only to a likelier word that overlaps
        it; any other word matches wherever it stands. Frequency 0 deletes a word.
    stop_words : "builtin", list of str or path, optional
        Words to drop, in any letter case. The built-in Chinese and English list is stopwords-iso
        without its negations and verdicts (不, not, good).
    drop_punctuation : bool, default=False
        Drop punctuation marks. Emoji and currency signs stay.
    drop_digits : bool, default=False
        Drop tokens that are numbers.
    drop_pos : list of str, optional
        jieba's parts of speech to drop, such as ``["d", "e"]`` for adverbs and interjections.
        A tag covers its subtypes: "n" drops "nr" too.
    keep_spaces : bool, default=False
        Make a token of a space beside Chinese, where it acts as punctuation.
    lowercase : bool, default=True
        Turn letters into lower case.
    stem : bool, default=False
        Reduce English words to their Porter stems.
    titles : {"join", "apart"}, default="join"
        For a DataFrame with `title` and `text`: "apart" ends the title with the token
        ``</title>``, from which `TfidfWeighter` gives titles features of their own.
    engine : {"rjieba", "jieba"}, default="rjieba"
        What cuts Chinese. They agree, and rjieba is many times faster. Parts of speech always
        come from jieba.
    n_jobs : int, optional
        Processes to share a large corpus between; -1 is all cores. Starting them takes seconds,
        so under two million characters are always cut in this one.

    Attributes
    ----------
    user_words_ : tuple of (word, frequency, tag)
    stop_words_ : tuple of str
        The words as read at fit, so that a fitted tokenizer needs no file.

    See Also
    --------
    TextCleaner : Removes HTML and addresses first.

    Notes
    -----
    ``Pipeline(memory=...)`` knows a file by its path, and doesn't notice when it is edited.
    Under a cache, pass the words themselves.

    Examples
    --------
    >>> from sktext import JiebaTokenizer
    >>> JiebaTokenizer().fit_transform(["这件T恤不错, I don't regret it"])[0]
    ['这件', 't恤', '不错', ',', 'i', "don't", 'regret', 'it']
    >>> JiebaTokenizer(unit="mixed").fit_transform(["服务不好"])[0]
    ['服务', '服', '务', '不好', '不', '好']
    """

    _abilities = Ability.UNSUPERVISED | Ability.STATELESS

    unit: str = "word"
    _: KW_ONLY
    user_words: Any = None
    stop_words: Any = None
    drop_punctuation: bool = False
    drop_digits: bool = False
    drop_pos: Iterable[str] | None = None
    keep_spaces: bool = False
    lowercase: bool = True
    stem: bool = False
    titles: str = "join"
    engine: str = "rjieba"
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and read the word lists. Nothing is learnt from X."""
        check_choice(self, "unit", ("word", "char", "mixed"))
        check_choice(self, "titles", ("join", "apart"))
        check_choice(self, "engine", ("rjieba", "jieba"))
        check_flags(self, "drop_punctuation", "drop_digits", "keep_spaces", "lowercase", "stem")
        count_workers(self)
        if self.drop_pos is not None and not (
            isinstance(self.drop_pos, list | tuple | set | frozenset)
            and _POS_TAGS.issuperset(self.drop_pos)
        ):
            tags = " ".join(sorted(_POS_TAGS))
            raise refuse(self, "drop_pos", f"a list of jieba's tags ({tags})")
        stop_words = tuple(sorted(_read_stop_words(self.stop_words)))
        self.user_words_ = _read_user_words(self.user_words, self.lowercase)
        self.stop_words_ = stop_words
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a 1-D array with a list of tokens for each text."""
        check_fitted(self)
        if not (self.titles == "apart" and has_titles(X)):
            return self._indexed_like(X, object_array(self._share_out(check_texts(X))))
        pairs = zip(*map(self._share_out, check_titled_texts(X)), strict=True)
        return self._indexed_like(X, object_array([[*a, TITLE_END, *b] for a, b in pairs]))

    def locate(self, text: str) -> list[tuple[str, int, int]]:
        """Return the tokens of one text, each with its start and end in that text."""
        check_fitted(self)
        words, tokens_of = self._cutter()(normalize(text, self.lowercase)), _WordTokens(self)
        located = []
        for word, spans in zip(words, locate_words(text, words, self.lowercase), strict=True):
            position = 0
            for token in tokens_of[word]:
                first, last = 0, len(word) - 1
                if token != word and CHINESE.search(word):
                    first = word.index(token, position)
                    last = first + len(token) - 1
                    position = last + 1
                located.append((token, spans[first][0], spans[last][1]))
        return located

    def _cutter(self) -> Callable[[str], list[str]]:
        needs_words = self.unit != "char" or self.user_words_ or self.stop_words_ or self.drop_pos
        cut = get_segmenter(self.engine, self.user_words_).cut if needs_words else cut_characters
        return partial(cut, keep_spaces=self.keep_spaces)

    def _share_out(self, texts: list[str]) -> list[list[str]]:
        n_workers = count_workers(self)
        if n_workers == 1 or sum(map(len, texts)) < _CHARACTERS_TO_SHARE:
            return self._tokenize(texts)
        size = -(-len(texts) // n_workers)
        shares = (texts[start : start + size] for start in range(0, len(texts), size))
        return list(chain.from_iterable(Parallel(n_workers)(map(delayed(self._tokenize), shares))))

    def _tokenize(self, texts: list[str]) -> list[list[str]]:
        cut = self._cutter()
        words = (cut(normalize(text, self.lowercase)) for text in texts)
        drops = self.stop_words_ or self.drop_punctuation or self.drop_digits or self.drop_pos
        if self.unit == "word" and not (drops or self.stem):
            share: Any = {}.setdefault
            return [list(map(share, row, row)) for row in words]
        tokens_of = _WordTokens(self).__getitem__
        return [list(chain.from_iterable(map(tokens_of, row))) for row in words]


class _WordTokens(dict[str, tuple[str, ...]]):
    """What each word becomes, worked out once. Equal tokens thereby share one string."""

    def __init__(self, tokenizer: JiebaTokenizer) -> None:
        self._options = tokenizer
        self._stop_words = frozenset(tokenizer.stop_words_)
        self._user_tags = {word: tag for word, count, tag in tokenizer.user_words_ if count != 0}
        self._stem = Stemmer.Stemmer("porter").stemWord if tokenizer.stem else None

    def __missing__(self, word: str) -> tuple[str, ...]:
        self[word] = tokens = () if self._is_dropped(word) else self._spell_out(word)
        return tokens

    def _is_dropped(self, word: str) -> bool:
        options = self._options
        if tags := options.drop_pos:
            tag = self._user_tags.get(word) or part_of_speech(word)
            # English words are tagged "eng", which is no subtype of the interjection "e".
            if tag in tags or (tag != "eng" and tag[0] in tags):
                return True
        return bool(
            word.lower() in self._stop_words
            or (options.drop_punctuation and _is_punctuation(word))
            or (options.drop_digits and _NUMBER.fullmatch(word))
        )

    def _spell_out(self, word: str) -> tuple[str, ...]:
        unit, is_user_word = self._options.unit, word in self._user_tags
        if self._stem and word.isascii() and not is_user_word:
            # Porter's rules would leave nothing of "s", and turn "is" into "i".
            return (self._stem(word.removesuffix("'s")) or word if len(word) > 2 else word,)
        if unit == "word" or not (parts := _chinese_parts(word)):
            return (word,)
        if unit == "mixed":
            return (word, *parts)
        return (word,) if is_user_word else tuple(parts)


def _chinese_parts(word: str) -> list[str]:
    """The characters of a Chinese word that has several, and for any other word nothing."""
    return _PARTS.findall(word) if len(word) > 1 and CHINESE.search(word) else []


def _is_punctuation(word: str) -> bool:
    return all(unicodedata.category(c)[0] == "P" or c in " +<=>^`|~" for c in word)


def fit_tokenizer(tokenizer: Any, X: Any) -> Any:
    """Return a fitted copy of a step's ``tokenizer`` parameter, or of the default one."""
    if tokenizer is None:
        return JiebaTokenizer().fit(X)
    if not hasattr(tokenizer, "transform"):
        raise ValueError(
            "tokenizer must be None or a transformer of texts into tokens, such as "
            f"JiebaTokenizer(unit='char'); got {tokenizer!r}."
        )
    is_cut = isinstance(X, EmbeddedDocuments | TokenIds) or holds_tokens(X)
    return clone(tokenizer).fit([""] if is_cut else _texts_for(tokenizer, X))


def read_tokens(X: Any, tokenizer: Any) -> TokenIds:
    """Return the tokens of any form of documents, using the fitted `tokenizer` on raw texts."""
    if isinstance(X, EmbeddedDocuments):
        return X.tokens
    return X if isinstance(X, TokenIds) else TokenIds.from_tokens(read_token_lists(X, tokenizer))


def read_token_lists(X: Any, tokenizer: Any) -> Any:
    """Return a list of tokens for each text, or for each list of tokens."""
    rows = _texts_for(tokenizer, X)
    if not len(rows) or holds_tokens(rows):
        return rows
    tokens = tokenizer.transform(rows)
    if not isinstance(tokenizer, JiebaTokenizer):
        if not holds_tokens(tokens) or len(tokens) != len(rows):
            raise ValueError(f"tokenizer={tokenizer!r} must return a list of tokens for each text.")
        tokens = check_documents(tokens)
    return tokens


def _texts_for(tokenizer: Any, X: Any) -> Any:
    """Only sktext's own steps know what to do with a table of titles and texts."""
    keeps_titles = has_titles(X) and isinstance(all_steps(tokenizer)[0], SavedState)
    return X if keeps_titles else check_documents(X)


def _read_user_words(source: Any, lowercase: bool) -> tuple[UserWord, ...]:
    """Return ``(word, frequency, tag)`` for words, or for the lines of a jieba dictionary."""
    if source is None:
        return ()
    is_file, lines = isinstance(source, str | os.PathLike), _read_words(source, "user_words")
    entries = [_parse_entry(line) if is_file else (line, None, None) for line in lines]
    by_word = {_tidy(word, lowercase): rest for word, *rest in entries}
    return tuple((word, *by_word[word]) for word in sorted(by_word) if word)  # type: ignore[misc]


def _read_stop_words(source: Any) -> frozenset[str]:
    """Return stop words in lower case, which is how tokens are compared with them."""
    if source is None:
        return frozenset()
    if isinstance(source, str) and source == "builtin":
        return _builtin_stop_words()
    return frozenset(_tidy(word, lowercase=True) for word in _read_words(source, "stop_words"))


@cache
def _builtin_stop_words() -> frozenset[str]:
    import stopwordsiso

    words = (_tidy(word, lowercase=True) for word in stopwordsiso.stopwords(["zh", "en"]))
    return frozenset(word for word in words if not _NEGATION.search(word)) - _MEANINGFUL


def _tidy(word: str, lowercase: bool) -> str:
    return " ".join(normalize(word, lowercase).split())


def _parse_entry(line: str) -> UserWord:
    match = _DICTIONARY_LINE.fullmatch(line)
    assert match is not None
    word, frequency, tag, lone_tag = match.groups()
    if lone_tag and lone_tag not in _POS_TAGS:
        return line, None, None
    return word, None if frequency is None else int(frequency), tag or lone_tag


def _read_words(source: Any, parameter: str) -> list[str]:
    """A list's words, or a file's lines."""
    if not isinstance(source, str | os.PathLike):
        words = list(source) if isinstance(source, Iterable) else [source]
        if odd := [word for word in words if not isinstance(word, str)]:
            raise ValueError(f"{parameter} must be a file or a list of strings; found {odd[0]!r}.")
        return words
    path = Path(source)
    if not path.is_file():
        builtin = ", 'builtin'" if parameter == "stop_words" else ""
        raise ValueError(
            f"{parameter}={str(source)!r} is not a file. Give a list of words{builtin}, "
            "or the path of a file with one word a line."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(
            f"{parameter}: {path} is not UTF-8. Save it as UTF-8, or pass the words as a list."
        ) from None
    return [line.strip() for line in lines if line.strip()]


@public
@dataclass(eq=False, repr=False)
class TextAnalyzer(TextPreprocessor):
    """Choose the units that a featurizer reads, and how many of them.

    Tokens come out as flat arrays of ids, which sktext's featurizers read without a copy. So one
    analyzer can cut the texts once, for several others that each start from its words.

    Parameters
    ----------
    unit : {"words", "letters", "mixed", "texts"}, default="words"
        "letters" spells each word out, with a space after it. "mixed" follows each word by its
        Chinese characters. "texts" leaves the texts uncut, for an encoder.
    limit : int, optional
        Keep this many units of each document: its first, or if negative its last. A text's units
        are characters. `EmbeddedDocuments` keep their vectors, and take no negative limit.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`.

    Attributes
    ----------
    tokenizer_ : fitted transformer

    See Also
    --------
    JiebaTokenizer : Gives lists of tokens, which other libraries can read too.

    Examples
    --------
    >>> from sktext import TextAnalyzer
    >>> TextAnalyzer(limit=-2).fit_transform(["slow start, great ending"]).to_tokens()
    [['great', 'ending']]
    """

    _abilities = Ability.UNSUPERVISED

    unit: str = "words"
    limit: int | None = None
    _: KW_ONLY
    tokenizer: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and fit the tokenizer."""
        check_choice(self, "unit", ("words", *_SPELLINGS, "texts"))
        if self.limit is not None and not (is_count(self.limit, minimum=-(2**31)) and self.limit):
            raise refuse(self, "limit", "None or an integer other than 0")
        self.tokenizer_ = fit_tokenizer(self.tokenizer, X)
        return self

    def transform(self, X: Any) -> TokenIds | EmbeddedDocuments | list[str]:
        """Return the documents in these units."""
        check_is_fitted(self)
        limit = self.limit
        if self.unit == "texts":
            part = slice(limit) if limit is None or limit > 0 else slice(limit, None)
            return [text[part] for text in check_texts(X)]
        if isinstance(X, EmbeddedDocuments):
            if self.unit != "words" or (limit or 0) < 0:
                raise ValueError(
                    "After an embedder, TextAnalyzer can only keep the first words. Put it before."
                )
            return X.take_rows(np.arange(len(X)), limit)
        tokens = read_tokens(X, self.tokenizer_)
        if spell := _SPELLINGS.get(self.unit):
            spelt, _ = TokenIds.from_tokens(list(map(spell, tokens.words))).take(tokens.ids)
            tokens = TokenIds(spelt.ids, spelt.offsets[tokens.offsets], spelt.words)
        if limit is None:
            return tokens
        lengths = np.minimum(tokens.lengths, abs(limit))
        starts = tokens.offsets[:-1] if limit > 0 else tokens.offsets[1:] - lengths
        positions = ragged_positions(starts, lengths)
        return TokenIds(tokens.ids[positions], offsets_of(lengths), tokens.words)
