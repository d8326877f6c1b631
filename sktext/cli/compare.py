"""``sktext compare``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sktext.cli.corpora import read_training_data
from sktext.cli.options import DataFile, ReportFile, reads_data
from sktext.cli.terminal import note, print_table
from sktext.datasets.tables import ReadOptions
from sktext.selection.catalogue import DEFAULT_MODELS, make_model
from sktext.system.files import check_output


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
    *,
    reading: ReadOptions,
) -> None:
    """Cross-validate several models on the same folds, and rank them."""
    from sktext.reporting.leaderboard import leaderboard, verdict
    from sktext.reporting.report import check_report_extra, write_report
    from sktext.selection.compare import compare

    names = [name for given in models or DEFAULT_MODELS for name in given.replace(",", " ").split()]
    named = {name: make_model(name) for name in names}
    if time_limit is not None:
        if "auto" not in named:
            raise ValueError("--time-limit is for the model auto. Add it to --models.")
        named["auto"].set_params(time_limit=time_limit)
    if report is not None:
        check_report_extra()
        check_output(report, [data, reading.class_names])
    if cache is not None and cache.resolve().is_relative_to(data.resolve()):
        raise ValueError(f"A cache in {cache} would change the input {data}. Choose another path.")
    corpus = read_training_data(data, reading, group_column)
    groups = corpus.pop("group") if group_column is not None else None
    labels = corpus.pop("label")
    table = compare(corpus, labels, named, cv=cv, groups=groups, metric=metric, cache=cache)
    columns, rows = leaderboard(table)
    if not rows:
        raise ValueError("Every model failed. The warnings above say why.")
    print_table([columns[0], *(f">{name}" for name in columns[1:])], rows)
    print(f"\n{verdict(table, metric)}")
    if report is not None:
        write_report(table, report)
        note(f"Wrote {report}.")
