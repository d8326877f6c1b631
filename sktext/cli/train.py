"""``sktext train``."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.cli.corpora import read_labelled, read_training_data, recall_columns, remember_columns
from sktext.cli.estimators import ModelChoice
from sktext.cli.fitting import Fitter, check_checkpoint
from sktext.cli.info import print_members
from sktext.cli.model_files import save_model
from sktext.cli.options import DataFile, reads_data
from sktext.cli.terminal import inert
from sktext.cli.unlabelled import check_unlabelled, gather_unlabelled
from sktext.datasets.tables import ReadOptions
from sktext.system.files import check_output


@reads_data
def train(
    data: DataFile,
    out: Annotated[Path, Option("--out", "-o", help="The file to save the model in.")],
    model: Annotated[
        str | None, Option("--model", "-m", help="See sktext models. [default: auto]")
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds for the model auto. [default: 300]")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Labelled text to stop early and calibrate on, and to score.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="STEP__PARAM=VALUE", help="It can be repeated.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A folder for a network's progress, so that a killed run resumes.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Take a saved model's settings and columns.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face encoder, its folder, or auto.")
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(help="More texts to learn from, which need no labels.")
    ] = None,
    score: Annotated[bool, Option(help="Whether to score the model on held-out rows.")] = True,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on labelled text, save it, and say how good it is."""
    from sktext.cli import held_out
    from sktext.reporting.overlap import remember_rows

    choice = ModelChoice(model, like, settings or [], time_limit, encoder)
    check_output(out, [data, validation, unlabelled, reading.class_names, *choice.files()])
    estimator, reading = choice.build(), recall_columns(choice.template, reading)
    check_checkpoint(estimator, choice.name, checkpoint, data)
    check_unlabelled(estimator, choice.name, unlabelled)

    sheet, blanks = read_training_data(data, reading)
    corpus, alike = sheet.corpus, replace(reading, remembered=sheet.corpus.attrs["roles"])
    held = None if validation is None else read_labelled(validation, alike)
    more = gather_unlabelled(estimator, choice.name, corpus, blanks, unlabelled, alike)
    fitter, spared = Fitter(estimator, more, shows_progress=not choice.sets("verbose")), None
    if score and held is None:
        corpus, spared = held_out.set_aside(estimator, corpus)

    started = time.perf_counter()
    fitted = fitter.fit(corpus, held, checkpoint)
    choice.name_model(fitted)
    remember_columns(fitted, corpus, reading)
    remember_rows(fitted, corpus)
    save_model(fitted, out)
    seconds = time.perf_counter() - started
    _announce(fitted, choice.name, seconds, out)
    if score:
        held_out.print_score(fitted, fitter, corpus, held, spared, seconds)


def _announce(model: Any, name: str, seconds: float, out: Path) -> None:
    print_members(model)
    # The model is safe, so whoever is waiting may stop the scoring.
    line = f"Trained {name} on {len(model.classes_)} classes in {seconds:.1f} s: {out}"
    print(inert(line), flush=True)
