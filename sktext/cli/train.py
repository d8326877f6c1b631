"""``sktext train``."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.cli import hints
from sktext.cli.corpora import (
    check_unknown_label,
    level_separator,
    read_labelled,
    read_training_data,
    recall_columns,
    remember_columns,
)
from sktext.cli.estimators import ZERO_SHOT, ModelChoice, with_columns
from sktext.cli.evaluate import print_levels, score_levels
from sktext.cli.fitting import Fitter, check_checkpoint
from sktext.cli.info import print_column_kinds, print_members
from sktext.cli.model_files import save_model
from sktext.cli.options import DataFile, Encoder, ExtraColumns, Settings, reads_data
from sktext.cli.output import Overwrite, check_out
from sktext.cli.terminal import escape
from sktext.cli.unlabelled import check_unlabelled, gather_unlabelled
from sktext.datasets.tables import ReadOptions
from sktext.system.clock import shared_interruption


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
    max_latency: Annotated[
        float | None, Option(help="The most seconds that auto may take for one text, as 0.002.")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Labelled text to stop early and calibrate on, and to score.")
    ] = None,
    settings: Settings = None,
    checkpoint: Annotated[
        Path | None, Option(help="A folder for a network's progress, so that a killed run resumes.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Take a saved model's settings and columns.")
    ] = None,
    encoder: Encoder = None,
    unlabelled: Annotated[
        Path | None, Option(help="More texts to learn from, which need no labels.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(help="To train with no labels: names with commas, or a file of name: description."),
    ] = None,
    extra_column: ExtraColumns = None,
    unknown_label: Annotated[
        str | None, Option(help="The answer for a text that belongs to no class, such as other.")
    ] = None,
    known_recall: Annotated[
        float | None,
        Option(help="The share of known texts that --unknown-label keeps. [default: 0.95]"),
    ] = None,
    score: Annotated[bool, Option(help="Whether to score the model on held-out rows.")] = True,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model, save it, and say how good it is."""
    reading = with_columns(reading, extra_column)
    choice = ModelChoice(
        model,
        settings or (),
        time_limit,
        encoder,
        like,
        classes,
        unknown_label,
        known_recall,
        reading,
        extra_column,
        max_latency,
    )
    check_out(
        out,
        "model",
        [data, validation, unlabelled, reading.class_names, *choice.files()],
        overwrite,
    )
    estimator = choice.build()
    check_checkpoint(estimator, choice.name, checkpoint, data)
    reading = recall_columns(choice.template, reading)
    job = _Job(choice, estimator, reading, data, out, validation, unlabelled, checkpoint, score)
    if choice.name == ZERO_SHOT:
        job.train_without_labels()
    else:
        job.train()


@dataclass(frozen=True)
class _Job:
    choice: ModelChoice
    estimator: Any
    reading: ReadOptions
    data: Path
    out: Path
    validation: Path | None
    unlabelled: Path | None
    checkpoint: Path | None
    score: bool

    def train(self) -> None:
        from sktext.cli import held_out
        from sktext.evaluation.scores import remember_rows

        estimator, choice = self.estimator, self.choice
        check_unlabelled(estimator, choice.name, self.unlabelled)
        sheet, blanks = read_training_data(self.data, self.reading)
        corpus, spared = sheet.corpus, None
        check_unknown_label(getattr(estimator, "unknown_label", None), corpus)
        alike = replace(self.reading, remembered=corpus.attrs["roles"])
        held = None if self.validation is None else read_labelled(self.validation, alike)
        more = gather_unlabelled(estimator, choice.name, corpus, blanks, self.unlabelled, alike)
        if self.score and held is None:
            corpus, spared = held_out.set_aside(estimator, corpus)

        fitter = Fitter(estimator, more, not choice.sets("verbose"), choice.template)
        started = time.perf_counter()
        # Wrappers fit auto several times, and one Ctrl-C must end them all.
        with shared_interruption():
            model = fitter.fit(corpus, held, self.checkpoint)
        remember_rows(model, corpus)
        seconds, outcomes = self._save(model, corpus, started), None
        if self.score:
            outcomes = held_out.print_score(model, fitter, corpus, held, spared, seconds)
            self._print_levels(outcomes, corpus)
        command = self._encoder_command(corpus)
        hints.recommend_encoder(estimator, corpus, outcomes, command)

    def train_without_labels(self) -> None:
        from sktext.cli import zero_shot

        files = self.data, self.validation, self.unlabelled
        corpus, texts, labelled = zero_shot.read_data(self.estimator, *files, self.reading)
        started = time.perf_counter()
        self._save(model := zero_shot.fit(self.estimator, texts), corpus, started)
        if self.score:
            self._print_levels(zero_shot.print_score(model, labelled), corpus)

    def _save(self, model: Any, corpus: Any, started: float) -> float:
        """The model is saved before it is scored, so that stopping then loses nothing."""
        self.choice.name_model(model)
        remember_columns(model, corpus, self.reading)
        save_model(model, self.out)
        seconds = time.perf_counter() - started
        print_members(model)
        print_column_kinds(model)
        line = f"Trained {self.choice.name} on {len(model.classes_)} classes in {seconds:.1f} s"
        print(escape(f"{line}: {self.out}"), flush=True)
        return seconds

    def _print_levels(self, outcomes: Any, corpus: Any) -> None:
        if outcomes is not None and (separator := level_separator(corpus, self.reading)):
            print_levels(score_levels(outcomes, separator))

    def _encoder_command(self, corpus: Any) -> str:
        roles = corpus.attrs["roles"] if self.choice.like else {}
        reading = hints.name_columns(self.reading, roles)
        columns = hints.spell_columns(self.estimator, corpus.attrs["roles"])
        return hints.spell_command(
            *("train", self.data, "--model", "encoder"),
            out=hints.free_name(self.out.with_stem(f"{self.out.stem}-encoder")),
            validation=self.validation,
            unlabelled=self.unlabelled,
            unknown_label=getattr(self.estimator, "unknown_label", None),
            known_recall=self.choice.known_recall,
            reading=replace(reading, extra_column=columns or None),
        )
