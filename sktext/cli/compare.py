"""``sktext compare``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from sktext.cli.corpora import read_training_data, warn_of_blanks
from sktext.cli.estimators import ModelChoice, with_columns
from sktext.cli.hints import spell_options
from sktext.cli.options import (
    DataFile,
    Encoder,
    ExtraColumns,
    IdColumn,
    Language,
    ReportFile,
    reads_data,
)
from sktext.cli.output import Overwrite
from sktext.cli.reports import ReportRequest
from sktext.cli.terminal import note, print_table
from sktext.compose.nesting import keys_named
from sktext.datasets.tables import ReadOptions
from sktext.recipes import DEFAULT_MODELS, make_model


@reads_data
def compare(
    data: DataFile,
    models: Annotated[
        list[str] | None,
        Option("--models", "-m", help=f"Names, with commas. [default: {','.join(DEFAULT_MODELS)}]"),
    ] = None,
    cv: Annotated[int, Option(min=2, help="The number of folds.")] = 5,
    metric: Annotated[
        str, Option(help="accuracy, balanced_accuracy, macro_f1 or micro_f1.")
    ] = "accuracy",
    group_column: Annotated[
        str | None, Option(help="Rows that share a value in this column stay in one fold.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds for auto, on each fold. [default: 300]")
    ] = None,
    report: ReportFile = None,
    cache: Annotated[
        Path | None, Option(help="A folder for finished folds, so that a second run resumes.")
    ] = None,
    extra_column: ExtraColumns = None,
    encoder: Encoder = None,
    language: Language = None,
    id_column: IdColumn = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Cross-validate several models on the same folds, and rank them."""
    from sktext.cli.time_limits import share_time
    from sktext.evaluation.compare import compare
    from sktext.evaluation.report.page import write_comparison_report
    from sktext.evaluation.report.wording import leaderboard, verdict

    names = [name for given in models or DEFAULT_MODELS for name in given.replace(",", " ").split()]
    reading = with_columns(reading, extra_column)
    readers = [name for name in names if keys_named(make_model(name), "encoder")]
    if time_limit is not None and "auto" not in names:
        raise ValueError("--time-limit is for the model auto. Add it to --models.")
    if encoder is not None and not readers:
        raise ValueError("None of these models has a use for --encoder. Add encoder to --models.")
    named = {
        name: ModelChoice(
            name,
            time_limit=time_limit if name == "auto" else None,
            encoder=encoder if name in readers else None,
            reading=reading,
            extra_column=extra_column,
        ).build()
        for name in names
    }
    request = ReportRequest(report, language, id_column)
    request.check([data, reading.class_names], overwrite)
    if cache is not None and cache.resolve().is_relative_to(data.resolve()):
        raise ValueError(f"A cache in {cache} would change the input {data}. Choose another path.")
    sheet, blanks = read_training_data(data, reading, keep=[group_column, id_column])
    warn_of_blanks(blanks)
    corpus, labels, groups = sheet.corpus.drop(columns="label"), sheet.corpus["label"], None
    if group_column is not None:
        # A row with an empty cell is a group of its own.
        groups = [name or row for row, name in enumerate(sheet.column(group_column))]
    for model in named.values():
        model.set_params(**share_time(model, labels, share=1 - 1 / cv))
    table = compare(corpus, labels, named, cv=cv, groups=groups, metric=metric, cache=cache)
    columns, rows = leaderboard(table)
    if not rows:
        raise ValueError("Every model failed. The warnings above say why.")
    print_table([columns[0], *(f">{name}" for name in columns[1:])], rows)
    print(f"\n{verdict(table, metric)}")
    if report is not None:
        best = next(iter(table.details.outcomes))
        training = spell_options(
            encoder=encoder if best in readers else None,
            time_limit=time_limit if best == "auto" else None,
        )
        context = request.context(sheet, data, reading, named[best])
        write_comparison_report(table.details, report, replace(context, training_options=training))
        note(f"Wrote {report}.")
