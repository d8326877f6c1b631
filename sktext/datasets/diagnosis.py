"""Faults in a corpus that would mislead training, or its scores."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from sktext.base.labels import label_key

# Ten rows give up one to validation.
_SMALLEST_CLASS = 10


def diagnose_corpus(corpus: pd.DataFrame) -> list[str]:
    """Describe what would mislead in a DataFrame from `load_corpus`. Nothing is changed.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import diagnose_corpus
    >>> diagnose_corpus(pd.DataFrame({"text": ["fine", ""], "label": ["a", "b"]}))[0]
    'Empty texts: 1.'
    """
    titles = corpus["title"] if "title" in corpus else [""] * len(corpus)
    documents = list(zip(titles, corpus["text"], strict=True))
    labels = [frozenset(row if isinstance(row, list) else [row]) for row in corpus["label"]]
    findings = []

    if n_empty := sum(not any(document) for document in documents):
        findings.append(f"Empty texts: {n_empty:,}.")

    labels_of = defaultdict(set)
    for document, row in zip(documents, labels, strict=True):
        labels_of[document].add(row)
    if n_repeats := len(documents) - sum(map(len, labels_of.values())):
        findings.append(
            f"Duplicate rows: {n_repeats:,}. Remove them before splitting, or test scores will "
            "be too high."
        )
    if torn := [text or title for (title, text), rows in labels_of.items() if len(rows) > 1]:
        findings.append(f"Texts with different labels in different rows: {_examples(torn)}.")

    sizes = Counter(label for row in labels for label in row)
    if small := [label for label, size in sizes.items() if size < _SMALLEST_CLASS]:
        findings.append(
            f"Classes too small to split (under {_SMALLEST_CLASS} rows): {_examples(small)}."
        )
    columns = corpus.attrs.get("roles", {}).get("label", [])
    if columns[1:] and (unused := [column for column in columns if column not in sizes]):
        findings.append(f"Label columns that mark no row: {_examples(unused)}.")
    spellings = Counter(map(label_key, sizes))
    if twins := sorted((one for one in sizes if spellings[label_key(one)] > 1), key=label_key):
        is_case = len({str(label).casefold() for label in sizes}) == len(spellings)
        by = "case" if is_case else "spelling"
        findings.append(f"Labels that differ only by {by}: {_examples(twins)}.")
    for mark in "|,;，、":
        joined = [label for label in sizes if mark in str(label)]
        if any(part.strip() in sizes for label in joined for part in str(label).split(mark)):
            findings.append(
                f"Labels that seem to be several in one: {_examples(joined)}. To split them, "
                f"pass --label-separator '{mark}' (label_separator= in Python)."
            )
    return findings


def _examples(items: Iterable[str]) -> str:
    items = list(items)
    shown = ", ".join(map(reprlib.repr, items[:4]))
    return f"{len(items):,} ({shown}{' ...' if len(items) > 4 else ''})"
