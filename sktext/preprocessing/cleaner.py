"""Removing markup and spelling variants from raw text."""

import html
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from sktext.base.abilities import Ability
from sktext.base.estimator import TextPreprocessor
from sktext.base.inputs import check_texts, check_titled_texts, has_titles, object_array
from sktext.base.normalize import drop_unprintable, fold_width
from sktext.base.params import check_flags
from sktext.base.state import public
from sktext.system.extras import require_extra

# Each part stops at the next opening of its kind, so unclosed markup takes linear time.
_HIDDEN_HTML = re.compile(
    r"<!--(?:(?!<!--).)*?-->|<(script|style)\b(?:(?!<\1\b).)*?</\1\s*>", re.IGNORECASE | re.DOTALL
)
_TAG = re.compile(
    r"<(?:[!?][a-z][^<>]*|/?(?P<name>[a-z][a-z0-9:-]*)(?:\s[^<>=]*=[^<>]*|"
    r"(?:\s+(?:nowrap|noshade|checked|selected|disabled|hidden|controls))*\s*/?))>",
    re.IGNORECASE,
)
_INLINE_TAGS = frozenset("a b em font i mark s small span strong sub sup u".split())  # noqa: SIM905
_ENTITY = re.compile(r"&(?:#?\w{1,32};|nbsp)", re.ASCII)
# ASCII only, since Chinese follows an address without a space; and not the sentence's full stop.
_URL = re.compile(
    r"(?<![a-z0-9])(?:(?:https?|ftp)://|www\.)(?:[\w.~:/?#@!$&*+;=%()-]|,(?![a-z]))*[\w/#=]",
    re.IGNORECASE | re.ASCII,
)


@public
@dataclass(eq=False, repr=False, kw_only=True)
class TextCleaner(TextPreprocessor):
    """Clean raw texts. It learns nothing, and always drops control characters.

    Parameters
    ----------
    strip_html : bool, default=True
        Remove tags, comments, scripts and styles, and decode entities such as ``&amp;``.
    strip_urls : bool, default=True
        Remove addresses that start with ``http://``, ``https://``, ``ftp://`` or ``www.``.
    normalize_width : bool, default=True
        Turn full-width letters, digits and punctuation into ASCII (Unicode NFKC).
    lowercase : bool, default=True
        Turn letters into lower case.
    collapse_whitespace : bool, default=True
        Turn each run of white space into one space, and strip the ends.
    to_simplified : bool, default=False
        Turn traditional Chinese into simplified. It needs the extra ``opencc``.

    See Also
    --------
    JiebaTokenizer : Normalises width and case itself, but leaves HTML and addresses.

    Examples
    --------
    >>> from sktext import TextCleaner
    >>> TextCleaner().fit_transform(["<p>ＧＯＯＤ &amp; cheap</p> http://example.com/a"]).tolist()
    ['good & cheap']
    """

    _abilities = Ability.UNSUPERVISED | Ability.STATELESS

    strip_html: bool = True
    strip_urls: bool = True
    normalize_width: bool = True
    lowercase: bool = True
    collapse_whitespace: bool = True
    to_simplified: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters."""
        check_flags(self, *self.get_params())
        return self

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Return an array of texts, or a DataFrame if X has `title` and `text` columns."""
        check_flags(self, *self.get_params())
        if not has_titles(X):
            return self._indexed_like(X, object_array(list(map(self._clean, check_texts(X)))))
        titles, texts = (object_array(list(map(self._clean, c))) for c in check_titled_texts(X))
        return pd.DataFrame({"title": titles, "text": texts}, index=X.index)

    def _clean(self, text: str) -> str:
        if self.strip_html:
            text = _strip_html(text)
        text = drop_unprintable(text)
        if self.strip_urls:
            text = _URL.sub(" ", text)
        if self.normalize_width:
            text = fold_width(text)
        if self.to_simplified:
            text = _simplifier().convert(text)
        if self.lowercase:
            text = text.lower()
        return " ".join(text.split()) if self.collapse_whitespace else text

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _strip_html(text: str) -> str:
    text = _HIDDEN_HTML.sub(" ", text)
    text = _TAG.sub(lambda tag: "" if (tag["name"] or "").lower() in _INLINE_TAGS else " ", text)
    # Whole entities only: html.unescape would also make a sign of the "&reg" in "R&region".
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


@cache
def _simplifier() -> Any:
    require_extra("opencc", "opencc", "TextCleaner(to_simplified=True)")
    import opencc

    return opencc.OpenCC("t2s")
