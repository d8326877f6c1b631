"""``sktext audit``."""

from typing import Annotated, Any

from typer import Option

from sktext.cli.corpora import read_training_data, warn_of_blanks
from sktext.cli.estimators import ModelChoice, with_columns
from sktext.cli.options import DataFile, Encoder, ExtraColumns, Settings, TableFile, reads_data
from sktext.cli.output import Overwrite, check_out, put_table, unused_names
from sktext.cli.terminal import note
from sktext.datasets.tables import ReadOptions

# So many suspects among so few rows say more about the judge than about the labels.
_FEW_A_CLASS, _MANY_SUSPECTS = 20, 0.25


@reads_data
def audit(
    data: DataFile,
    out: TableFile = None,
    model: Annotated[
        str | None, Option("--model", "-m", help="The model that judges. See sktext models.")
    ] = None,
    cv: Annotated[
        int | None,
        Option(min=2, help="The number of folds. [default: 10; 5 for another judge or many rows]"),
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds for auto, on each fold. [default: 300]")
    ] = None,
    encoder: Encoder = None,
    settings: Settings = None,
    extra_column: ExtraColumns = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """List the rows whose labels look wrong, the most doubtful first."""
    from sktext import find_label_errors
    from sktext.cli.time_limits import share_time

    if model is None and (settings or encoder or time_limit is not None):
        raise ValueError("--set, --encoder and --time-limit are for a model. Name it with --model.")
    model = model or ("tfidf-svm" if extra_column else None)
    reading = with_columns(reading, extra_column)
    choice = ModelChoice(model, settings or (), time_limit, encoder, extra_column=extra_column)
    check_out(out, "table", [data, reading.class_names, *choice.files()], overwrite)
    judge = None if model is None else choice.build()
    sheet, blanks = read_training_data(data, reading, whole=True)
    warn_of_blanks(blanks)
    corpus = sheet.corpus
    X, y = corpus.drop(columns="label"), corpus["label"]
    if judge is not None:
        judge.set_params(**share_time(judge, y, share=1 - 1 / (cv or 5)))
    suspects = find_label_errors(X, y, judge, cv=cv or "auto")

    # A row goes by its number in the file, and so does the copy that it conflicts with.
    places, is_torn = sheet.numbers(), suspects["conflicts_with"].notna()
    added = unused_names(["suggested", "score", places.name, "conflicts_with"], sheet.cells)
    cells, numbers = sheet.cells.to_numpy(), [*places.tolist(), None]
    copies = suspects["conflicts_with"].fillna(-1)
    found = zip(suspects["row"], suspects["suggested"], suspects["score"], copies, strict=True)
    rows = (
        [*cells[row], _plain(suggested), round(score, 4), numbers[row], numbers[copy]]
        for row, suggested, score, copy in found
    )
    put_table(out, [*sheet.cells, *added], rows, reading.label_separator)
    advice = (
        f" Of those, {is_torn.sum():,} have a copy with another label. Read from the top, and stop "
        "where the labels turn out right."
    )
    note(f"Rows to check: {len(suspects):,} of {len(corpus):,}.{advice if len(suspects) else ''}")
    is_few = y.explode().value_counts().median() < _FEW_A_CLASS
    if is_few and len(suspects) > _MANY_SUSPECTS * len(corpus):
        note(
            "warning: With so few rows of each class, the judge is often wrong itself, and most of "
            "these labels may be right. Label more rows first, or try --model encoder."
        )
        return
    for pair in suspects.attrs["similar_classes"]:
        note(
            f"warning: The classes {str(pair['first'])!r} and {str(pair['second'])!r} look like "
            f"one (confusion {pair['confusion']:.2f} of 1). Merge them, or agree on the difference."
        )


def _plain(label: Any) -> str | list[str]:
    return list(map(str, label)) if isinstance(label, list) else str(label)
