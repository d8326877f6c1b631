"""Documents as words, as letters or as plain text, whole or in part."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.estimator import TextPreprocessor
from sktext.base.inputs import check_texts
from sktext.base.params import check_choice, is_count, refuse
from sktext.base.state import public
from sktext.base.tokens import TITLE_END, TokenIds, offsets_of, ragged_positions
from sktext.preprocessing.tokenizer import chinese_parts, fit_tokenizer, read_tokens

_SPELLINGS = {
    "letters": lambda word: [" "] if word == TITLE_END else [*word, " "],
    "mixed": lambda word: [word, *chinese_parts(word)],
}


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
