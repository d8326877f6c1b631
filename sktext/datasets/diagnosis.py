"""Faults in a corpus that would mislead training, or its scores."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktext.base.duplicates import same_text_keys
from sktext.base.inputs import as_pandas
from sktext.base.labels import label_key

# Ten rows give up one to validation.
_SMALLEST_CLASS = 10
_LISTS = (list, tuple, set, np.ndarray)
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
    "`label_separator={mark!r}`.",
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
    return list(map(str, find_faults(as_pandas(corpus))))


def find_faults(corpus: pd.DataFrame) -> Iterator[Finding]:
    has_label = [isinstance(row, _LISTS) or not pd.isna(row) for row in corpus["label"]]
    corpus = corpus[np.array(has_label, bool)]
    labels = [frozenset(row if isinstance(row, _LISTS) else [row]) for row in corpus["label"]]
    texts = corpus[[name for name in ("text", "title") if name in corpus]].fillna("")
    keys = same_text_keys(texts).tolist()

    if n_empty := keys.count(0):
        yield Finding("empty", f"{n_empty:,}")

    labels_of, examples = defaultdict(set), dict[int, str]()
    for key, row, parts in zip(keys, labels, texts.to_numpy(), strict=True):
        labels_of[key].add(row)
        examples.setdefault(key, parts[0] or parts[-1])
    if n_repeats := len(keys) - sum(map(len, labels_of.values())):
        yield Finding("duplicates", f"{n_repeats:,}")
    if torn := [examples[key] for key, rows in labels_of.items() if len(rows) > 1]:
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
    for mark in "|,;，；、#┋":
        is_for_levels = mark in (corpus.attrs.get("level_separator") or "")
        if not is_for_levels and (joined := _joined_labels(list(map(str, sizes)), mark)):
            yield Finding("joined", _examples(joined), mark)


def _joined_labels(labels: Collection[str], mark: str) -> list[str]:
    """The labels that hold the mark, if they seem to be put together from smaller ones."""
    split = {label: [part.strip() for part in label.split(mark)] for label in labels}
    joined = {label: parts for label, parts in split.items() if parts[1:] and all(parts)}
    counts = Counter(part for parts in joined.values() for part in set(parts))
    counts.update(label for label in labels if label not in joined)
    is_shared = any(counts[part] > 1 for parts in joined.values() for part in parts)
    # A name such as "Toys, Games" has a space after its mark, and parts that are its own.
    is_tight = mark in "|,;#┋" and any(f"{mark} " not in label for label in joined)
    return list(joined) if is_shared or (is_tight and 2 * len(joined) > len(labels)) else []


def _examples(items: Iterable[str]) -> str:
    items = list(items)
    shown = ", ".join(map(reprlib.repr, items[:4]))
    return f"{len(items):,} ({shown}{' ...' if len(items) > 4 else ''})"
