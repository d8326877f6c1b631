"""The reference for a model's new rows: its record's, or one from a table that the user gives."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from sktext.base.duplicates import document_digests
from sktext.base.inputs import check_texts
from sktext.base.record import fingerprint_of
from sktext.compose.scores import classes_of
from sktext.datasets.columns import column_key
from sktext.datasets.corpus import Sheet
from sktext.datasets.reading import open_documents
from sktext.datasets.tables import ReadOptions, open_text
from sktext.evaluation.reference import FEWEST_LABELS, Calibration, Reference, Words
from sktext.evaluation.scores import evaluate
from sktext.evaluation.thresholds import looks_memorised
from sktext.evaluation.triage import blank_rows
from sktext.system.messages import warn
from sktext.workflow.data import as_table, check_has_text, read_rows, source_name
from sktext.workflow.models import model_input


def open_reference(model: Any, data: Any, options: ReadOptions) -> Reference:
    """Labelled rows that the model never saw give a calibration. Any rows give their words."""
    recorded = Reference.recorded_in(model)
    if data is None:
        return recorded
    options = replace(options, labelled=False, partly_labelled=True)
    check_has_text(corpus := read_beside(as_table(data), options).corpus, data)
    words, name = Words.of(check_texts(corpus)), source_name(data, "the reference")
    corpus = corpus[(corpus["label"] != "").to_numpy(bool) & ~blank_rows(corpus)]
    if corpus.empty or not hasattr(model, "predict_proba"):
        return replace(recorded, words=words)
    fingerprint, digests = fingerprint_of(model), document_digests(corpus)
    if fingerprint and fingerprint.share_of(digests):
        corpus = corpus[~fingerprint.passes(digests)]
    calibration = None
    if len(corpus) >= FEWEST_LABELS:
        outcomes = evaluate(model, model_input(model, corpus), corpus["label"])
        if not looks_memorised(model, outcomes):
            calibration = Calibration.of(outcomes, classes_of(model))
    if calibration is None:
        warn(
            f"The labels of {name} are not used. They tell how far to trust the model only on "
            f"{FEWEST_LABELS} rows or more, of several of its classes, that it was not trained on."
        )
    return Reference(words, calibration or recorded.calibration)


def read_beside(data: Any, options: ReadOptions, **kept: Any) -> Sheet:
    """Read a second table. The options are the first one's, which may have been saved otherwise."""
    if isinstance(data, str | PathLike) and Path(data).is_file():
        options = _suit_options(Path(data), options)
    try:
        return read_rows(data, options, **kept)
    except ValueError as error:
        if not isinstance(error.__context__, UnicodeDecodeError):
            raise
        raise ValueError(
            f"{error} If the other file's encoding differs, save this one as xlsx or in UTF-8."
        ) from None


def _suit_options(path: Path, options: ReadOptions) -> ReadOptions:
    usual = ReadOptions()
    if options.encoding != usual.encoding:
        # Text in another encoding is hardly ever valid UTF-8, but for UTF-16 with its null bytes.
        with suppress(ValueError), open_text(path, usual) as file:
            if not any("\0" in part for part in iter(lambda: file.read(1 << 20), "")):
                options = replace(options, encoding=usual.encoding)
    if options.sheet is not None and _find_labels(path, replace(options, labelled=False)) is None:
        options = replace(options, sheet=None)
    is_numbered = str(options.text_column).isdigit()
    if options.delimiter is None and options.header is None and not is_numbered:
        return options
    # A header that names the labels as expected shows that the file was split right.
    roles = (*options.named().items(), *options.remembered.items())
    names = {column_key(name) for role, of in roles if role in ("label", "level") for name in of}
    plain = replace(options, delimiter=None, header=True)
    if is_numbered:  # a sheet to label calls that column "text"
        plain = replace(plain, text_column=None)
    found = map(column_key, _find_labels(path, replace(plain, labelled=True)) or ())
    is_plain = any(name in {*names, "label"} and not name.isdigit() for name in found)
    return plain if is_plain else options


def _find_labels(path: Path, options: ReadOptions) -> list[str] | None:
    """The names of their columns, or None if the file cannot be read so."""
    with suppress(ValueError), open_documents(path, options) as reader:
        return reader.taken["label"] + reader.taken.get("level", [])
    return None
