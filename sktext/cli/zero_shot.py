"""``sktext train --classes``, which learns from the classes' names and from texts alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from sktext.base.inputs import object_array
from sktext.base.labels import find_classes
from sktext.cli import held_out
from sktext.cli.corpora import read_labelled, read_rows
from sktext.cli.model_files import model_input
from sktext.cli.terminal import escape, note
from sktext.cli.unlabelled import distinct_texts, read_unlabelled
from sktext.datasets.tables import ReadOptions
from sktext.evaluation.scores import evaluate


def read_data(
    estimator: Any, data: Path, validation: Path | None, more: Path | None, reading: ReadOptions
) -> tuple[Any, Any, Any]:
    """Return the corpus, the texts to fit on, and labelled rows to score on, or None."""
    classes = list(estimator.classes)
    note(f"Classes: {', '.join(map(repr, classes))}.")
    corpus = read_rows(data, replace(reading, labelled=False, partly_labelled=True)).corpus
    alike = replace(reading, remembered=corpus.attrs["roles"])
    parts = [corpus] if more is None else [corpus, read_unlabelled(more, alike)]
    if not len(texts := distinct_texts(parts, like=corpus)):
        raise ValueError(f"Every text of {data} is empty. Check that it is the right file.")
    if validation is not None:
        return corpus, texts, read_labelled(validation, alike)
    labelled = corpus[corpus["label"].map(bool)]
    names = object_array(list(pd.unique(labelled["label"].explode())))
    if len(labelled) and (find_classes(names, object_array(classes)) >= 0).any():
        note(f"warning: {len(labelled):,} rows have a label. With --classes, it only scores them.")
        return corpus, texts, labelled
    return corpus, texts, None


def fit(estimator: Any, texts: Any) -> Any:
    """Say which encoder "auto" takes, with no change to the saved settings."""
    usual = estimator.verbose
    return estimator.set_params(verbose=1).fit(texts).set_params(verbose=usual)


def print_score(model: Any, labelled: Any) -> Any:
    """Return what the score is based on, if there is one."""
    if labelled is None:
        print(escape("No score, since no row has one of these labels. sktext suggest picks some."))
        return None
    outcomes = evaluate(model, model_input(model, labelled), labelled["label"])
    held_out.print_outcomes("Labelled rows", outcomes, "The model never saw their labels.")
    return outcomes
