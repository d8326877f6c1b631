"""Faults in a corpus that would mislead training, or its scores."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from sktext.base.labels import label_key

# Ten rows give up one to validation.
_SMALLEST_CLASS = 10
_MESSAGES = {
    "empty": "Empty texts: {found}.",
    "duplicates": "Duplicate rows: {found}. Remove them before splitting, or test scores will be "
    "too high.",
    "conflicts": "Texts with different labels in different rows: {found}.",
    "small": f"Classes too small to split (under {_SMALLEST_CLASS} rows): {{found}}.",
    "unused": "Label columns that mark no row: {found}.",
    "case": "Labels that differ only by case: {found}.",
    "spelling": "Labels that differ only by spelling: {found}.",
    "joined": "Labels that seem to be several in one: {found}. To split them, pass "
    "--label-separator '{mark}' (label_separator= in Python).",
}


class Finding(NamedTuple):
    """A kind of fault, and how many were `found`, with examples."""

    kind: str
    found: str
    mark: str = ""

    def __str__(self) -> str:
        return _MESSAGES[self.kind].format(**self._asdict())


def diagnose_corpus(corpus: pd.DataFrame) -> list[str]:
    """Describe what would mislead in a DataFrame from `load_corpus`. Nothing is changed.

    Parameters
    ----------
    corpus : DataFrame
        With `text`, `label` and optionally `title`.

    Returns
    -------
    list of str
        A message for each kind of fault, such as empty texts, duplicates or very small classes.

    See Also
    --------
    find_label_errors : Finds the rows whose labels look wrong.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import diagnose_corpus
    >>> diagnose_corpus(pd.DataFrame({"text": ["fine", ""], "label": ["a", "b"]}))[0]
    'Empty texts: 1.'
    """
    return list(map(str, find_faults(corpus)))


def find_faults(corpus: pd.DataFrame) -> Iterator[Finding]:
    titles = corpus["title"] if "title" in corpus else [""] * len(corpus)
    documents = list(zip(titles, corpus["text"], strict=True))
    labels = [frozenset(row if isinstance(row, list) else [row]) for row in corpus["label"]]

    if n_empty := sum(not any(document) for document in documents):
        yield Finding("empty", f"{n_empty:,}")

    labels_of = defaultdict(set)
    for document, row in zip(documents, labels, strict=True):
        labels_of[document].add(row)
    if n_repeats := len(documents) - sum(map(len, labels_of.values())):
        yield Finding("duplicates", f"{n_repeats:,}")
    if torn := [text or title for (title, text), rows in labels_of.items() if len(rows) > 1]:
        yield Finding("conflicts", _examples(torn))

    sizes = Counter(label for row in labels for label in row)
    if small := [label for label, size in sizes.items() if size < _SMALLEST_CLASS]:
        yield Finding("small", _examples(small))
    columns = corpus.attrs.get("roles", {}).get("label", [])
    if columns[1:] and (unused := [column for column in columns if column not in sizes]):
        yield Finding("unused", _examples(unused))
    spellings = Counter(map(label_key, sizes))
    if twins := sorted((one for one in sizes if spellings[label_key(one)] > 1), key=label_key):
        is_case = len({str(label).casefold() for label in sizes}) == len(spellings)
        yield Finding("case" if is_case else "spelling", _examples(twins))
    for mark in "|,;，、":
        joined = [label for label in sizes if mark in str(label)]
        if any(part.strip() in sizes for label in joined for part in str(label).split(mark)):
            yield Finding("joined", _examples(joined), mark)


def _examples(items: Iterable[str]) -> str:
    items = list(items)
    shown = ", ".join(map(reprlib.repr, items[:4]))
    return f"{len(items):,} ({shown}{' ...' if len(items) > 4 else ''})"
