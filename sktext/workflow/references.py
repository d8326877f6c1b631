"""The reference for a model's new rows: its record's, or one from a table that the user gives."""

from dataclasses import replace
from typing import Any

from sktext.base.duplicates import document_digests
from sktext.base.inputs import check_texts
from sktext.base.record import fingerprint_of
from sktext.compose.scores import classes_of
from sktext.datasets.tables import ReadOptions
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
    check_has_text(corpus := read_rows(as_table(data), options).corpus, data)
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
