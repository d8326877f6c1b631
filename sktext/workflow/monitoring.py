"""Whether a table's texts have drifted from those that a model knows."""

import heapq
from collections import Counter
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.duplicates import document_digests
from sktext.base.params import is_count
from sktext.base.record import fingerprint_of
from sktext.cluster.clusterer import TextClusterer
from sktext.compose.scores import answer, classes_of
from sktext.datasets.columns import column_key
from sktext.datasets.corpus import document_frame
from sktext.datasets.reading import Document, DocumentReader
from sktext.datasets.tables import ReadOptions
from sktext.datasets.writing import table_format, write_table
from sktext.evaluation.drift import (
    FEWEST_ROWS,
    RISEN_LEVEL,
    Drift,
    Signs,
    compare_words,
    find_signs,
)
from sktext.evaluation.quantification import Answered
from sktext.evaluation.reference import Reference, word_sets
from sktext.system.files import check_output
from sktext.system.messages import warn
from sktext.workflow.data import as_table, recall_columns
from sktext.workflow.models import model_input, open_model
from sktext.workflow.prediction import CHUNK_ROWS, open_texts
from sktext.workflow.references import open_reference
from sktext.workflow.tally import opening, sampling_keys

_MOST_ROWS, _MOST_SEEN = 5_000, 0.25
# A group must be this large, and this share of it must hold a word that was rare before.
_SMALLEST_GROUP, _SHARING = 5, 0.25
_FEWEST_STRANGE, _KEYWORDS, _EXAMPLES = 10, 5, 3
_GROUP_COLUMNS = ["rows", "keywords", "examples", "prediction"]


def check_drift(
    model: Any,
    X: Any,
    reference: Any = None,
    *,
    rows: int = 200,
    out: str | PathLike[str] | None = None,
    encoder: Any = None,
    overwrite: bool = False,
    **reading: Any,
) -> Drift:
    """Tell with no labels whether texts differ from those trained on, as ``sktext monitor`` does.

    A change that leaves both the words and the model's confidence as they were goes unseen.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    X : path, table or list of texts
        Any labels are ignored. Of a long table, 5,000 rows are drawn.
    reference : path, table or list of texts, optional
        Rows to compare with, in place of those that the model's record sums up. A model with no
        record needs them. With labels that it was not trained on, they also give an accuracy.
    rows : int, default=200
        How many rows to draw for `to_label`.
    out : path, optional
        A table to write those in.
    encoder : str or path, optional
        As in `TextClusterer`, for the `groups`. By default there is none.
    overwrite : bool, default=False
        Whether `out` may replace a file.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    Drift
        If it has `drifted`, its `reasons` say how, under "words", "unfamiliar", "doubt" and
        "classes". `estimated_accuracy` is None if it cannot be known, and `accuracy_note` says why.
        Its tables are the `words` that have become common, the shares of the `classes`, the
        `groups` that look like a new class, and random rows `to_label` for `evaluate_model` or
        `count_classes`. ``to_dict()`` is what the command prints as JSON.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import check_drift, train_model
    >>> texts = [f"{word} {n}" for n in range(40) for word in ("很好吃", "太难吃")]
    >>> model = train_model(pd.DataFrame({"text": texts, "label": ["good", "bad"] * 40}), "nb-svm")
    >>> drift = check_drift(model.model, [f"快递 {n}" for n in range(8)])
    >>> drift.drifted, drift.estimated_accuracy, drift.words["word"].tolist()
    (True, None, ['快递'])
    """
    if not is_count(rows) or rows > _MOST_ROWS:
        raise ValueError(f"`rows=` is a number of rows from 1 to {_MOST_ROWS:,}; got {rows!r}.")
    options = ReadOptions(**reading)
    if out is not None:
        table_format(Path(out))
        inputs = [model, as_table(X), as_table(reference), options.class_names]
        check_output(out, inputs, "table", overwrite)
    options = replace(recall_columns(model := open_model(model), options), labelled=False)
    if not (known := open_reference(model, reference, options)).words and not known.calibration:
        raise ValueError(
            "This model has no record of its training texts' words. Give rows to compare with as "
            "`reference=`, best labelled ones that it was not trained on."
        )
    with open_texts(X, options) as reader:
        documents, n_rows = _draw(reader)
    texts, classes = list(map(opening, documents)), classes_of(model)
    corpus = document_frame(documents, reader)
    chosen, probabilities, multilabel = answer(model, model_input(model, corpus))
    answers = None
    if known.calibration is not None and probabilities is not None:
        answers = Answered.of(known.calibration.apply(probabilities, multilabel), multilabel)
    fingerprint = fingerprint_of(model)
    is_seen = (
        fingerprint is not None and fingerprint.share_of(document_digests(corpus)) > _MOST_SEEN
    )
    signs = find_signs(texts, answers, known, classes, None if is_seen else chosen)
    likeliest = (chosen if probabilities is None else probabilities).argmax(axis=1)
    to_label = _sheet_to_label(documents[:rows], reader, options)
    if out is not None:
        added = to_label.columns[len(reader.columns) :]
        choices = {added[0]: list(map(str, classes))} if len(added) == 1 and not multilabel else {}
        write_table(Path(out), list(to_label), to_label.to_numpy(), choices=choices)
    return Drift(
        n_rows=n_rows,
        reasons=signs.reasons,
        estimated_accuracy=signs.accuracy,
        reference_accuracy=known.calibration.accuracy if known.calibration else None,
        accuracy_note=_explain_accuracy(signs, answers is not None, is_seen),
        words=signs.words if signs.reasons else signs.words[:0],
        classes=signs.classes,
        groups=_find_groups(signs, texts, classes[likeliest].tolist(), known, encoder),
        to_label=to_label,
    )


def _draw(reader: DocumentReader) -> tuple[list[Document], int]:
    """Random rows that have a text, in a random order; and how many there were to draw from."""
    rest, kept, n_rows, n_empty = iter(reader), list[tuple[int, Document]](), 0, 0
    while chunk := list(islice(rest, CHUNK_ROWS)):
        filled = [document for document in chunk if document.text or document.title]
        n_rows, n_empty = n_rows + len(filled), n_empty + len(chunk) - len(filled)
        kept += zip(sampling_keys(filled).tolist(), filled, strict=True)
        kept = heapq.nsmallest(_MOST_ROWS, kept, key=lambda pair: pair[0])
    if not kept:
        raise ValueError(f"{reader.name} has no text to check. Check that it is the right file.")
    if n_empty:
        warn(f"Empty texts: {n_empty:,}. They are left out.")
    return [document for _, document in kept], n_rows


def _sheet_to_label(
    documents: list[Document], reader: DocumentReader, options: ReadOptions
) -> pd.DataFrame:
    """The table's own columns, and any that it lacks for labels. A prediction would sway those."""
    sheet = pd.DataFrame([d.cells for d in documents], columns=reader.columns, dtype=object)
    usual = options.remembered.get("level") or options.remembered.get("label") or ["label"]
    usual = ["label"] if usual[0].isdigit() else usual
    taken = set(map(column_key, reader.columns))
    return sheet.assign(**{name: None for name in usual if column_key(name) not in taken})


def _explain_accuracy(signs: Signs, is_calibrated: bool, is_seen: bool) -> str:
    if signs.accuracy is not None:
        return "It assumes that these texts would be labelled as the reference's were."
    if signs.is_strange:
        return "On texts unlike those that it knows, the model's confidence is no guide."
    if is_seen:
        return "The model was trained on many of these rows."
    if not is_calibrated:
        return "It takes labelled rows that the model was not trained on, as a reference."
    return f"It takes at least {FEWEST_ROWS} different texts, and drift is hard to see in fewer."


def _find_groups(
    signs: Signs, texts: list[str], labels: list[Any], known: Reference, encoder: Any
) -> pd.DataFrame:
    """Cluster the strange rows, and keep the groups that share words which were rare before."""
    rows, groups = np.array(sorted(signs.strange), int), list[tuple[list[int], set[str]]]()
    if not (known.words and signs.is_strange and len(rows) >= _FEWEST_STRANGE):
        return pd.DataFrame(columns=_GROUP_COLUMNS)
    overall = compare_words(list((sets := word_sets(texts)).values()), known.words)
    risen = set(overall["word"][overall["p_value"] < RISEN_LEVEL])

    def keywords(members: list[int]) -> list[str]:
        counts = Counter(word for row in members for word in sorted(sets[row] & risen))
        return [word for word, n_texts in counts.most_common(_KEYWORDS) if n_texts > 1]

    numbers = TextClusterer(encoder=encoder).fit([texts[row] for row in rows]).labels_
    for members in (rows[numbers == number].tolist() for number in np.unique(numbers)):
        words = set(keywords(members))
        if sum(bool(sets[row] & words) for row in members) >= _SHARING * len(members):
            # The clusters of so few texts are finer than classes.
            alike = [group for group in groups if group[1] & words]
            groups = [group for group in groups if group not in alike]
            members += [row for others, _ in alike for row in others]
            groups.append((members, words.union(*(more for _, more in alike))))
    found = []
    for members, words in sorted(groups, key=lambda group: -len(group[0])):
        typical = sorted(members, key=lambda row: -len(sets[row] & words))[:_EXAMPLES]
        [(label, _)] = Counter(labels[row] for row in members).most_common(1)
        found.append([len(members), keywords(members), [texts[row] for row in typical], label])
    table = pd.DataFrame(found, columns=_GROUP_COLUMNS, dtype=object).astype({"rows": int})
    return table[table["rows"] >= _SMALLEST_GROUP]
