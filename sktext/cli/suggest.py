"""``sktext suggest``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.cli import hints
from sktext.cli.corpora import read_rows, recall_columns
from sktext.cli.estimators import can_train_again
from sktext.cli.model_files import load_model, model_input
from sktext.cli.options import Encoder, reads_data
from sktext.cli.output import Overwrite, check_out, put_table
from sktext.cli.terminal import note
from sktext.cli.unlabelled import learns_from_unlabelled
from sktext.datasets.tables import ReadOptions

_FORMAT_OPTIONS = ("header", "sheet", "encoding", "errors", "skip_bad_rows", "delimiter")


@reads_data
def suggest(
    file: Annotated[Path, Argument(metavar="FILE", help="Texts, of which some may have labels.")],
    out: Annotated[Path, Option("--out", "-o", help="The sheet to fill in, such as an .xlsx.")],
    model_file: Annotated[
        Path | None, Option("--model", "-m", help="A saved model, whose doubts then count.")
    ] = None,
    rows: Annotated[int, Option(min=1, help="How many rows to ask for.")] = 100,
    labelled: Annotated[
        list[Path] | None, Option(help="The last round's sheet, whose labels the new one keeps.")
    ] = None,
    encoder: Encoder = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Choose the rows to label next, and write a sheet for train to read once it is filled in."""
    import numpy as np
    import pandas as pd

    from sktext import suggest_rows
    from sktext.base.duplicates import same_text_keys
    from sktext.cli.labelling import LabellingSheet

    check_out(out, "table", [file, model_file, reading.class_names, *(labelled or [])], overwrite)
    model = None if model_file is None else load_model(model_file)
    if model is not None and not hasattr(model, "predict_proba"):
        raise ValueError(f"{model_file} has no probabilities to tell its doubts. Leave it out.")
    recalled = replace(recall_columns(model, reading), labelled=False, partly_labelled=True)
    pool = read_rows(file, recalled, whole=True)
    roles = pool.cells.attrs["roles"]
    if pool.cells.shape[1] > 1 and not (roles["label"] or "level" in roles or reading.label_column):
        note(f"No column of {file} is taken as labels. If one holds some, give --label-column.")
    sheet = LabellingSheet(pool, recalled, labelled or [])
    keys = same_text_keys(pool.corpus)
    is_open = ~(np.isin(keys, same_text_keys(sheet.corpus)) | pd.Index(keys).duplicated())
    is_open &= (keys != 0) & ~_labelled_elsewhere(model, pool.corpus, sheet.corpus, out)
    if not len(candidates := np.flatnonzero(is_open)):
        raise ValueError(
            f"{file} has no text that still needs a label. If {sheet.label_columns} holds "
            "something else, name a new column with --label-column."
        )
    if len(candidates) < rows:
        note(f"warning: Only {len(candidates):,} texts still need a label.")
    texts, known = (_texts(model, part) for part in (pool.corpus.iloc[candidates], sheet.corpus))
    chosen = suggest_rows(model, texts, rows, labelled=known, encoder=encoder, random_state=0)
    put_table(out, *sheet.tabulate(candidates[chosen]), recalled.label_separator)

    below = f" The {len(sheet.corpus):,} labelled rows follow them." if len(sheet.corpus) else ""
    columns = ", ".join(map(repr, sheet.label_columns))
    note(f"Fill in {columns} in the first {len(chosen):,} rows.{below}")
    trained = hints.free_name(out.with_name(f"{out.name.partition('.')[0]}.joblib"))
    train = _next_model(model, model_file, encoder)
    again = dict[str, Any](model=trained, labelled=out, rows=rows, out=hints.free_name(out))
    if "like" in train:
        again["encoder"] = encoder
    takes_pool = learns_from_unlabelled(model) if "like" in train else bool(train)
    if takes_pool and _reads_as_a_sheet(pool, reading):
        train["unlabelled"] = file
    note("Then train on it, and ask for more:")
    note(f"  {hints.spell_command('train', out, reading=sheet.options(), **train, out=trained)}")
    note(f"  {hints.spell_command('suggest', file, reading=reading, **again)}")


def _texts(model: Any, corpus: Any) -> Any:
    return corpus.drop(columns="label") if model is None else model_input(model, corpus)


def _reads_as_a_sheet(pool: Any, reading: ReadOptions) -> bool:
    """train reads all its files with the options of the sheet, whose columns have names."""
    is_numbered = pool.cells.shape[1] > 1 and any(map(str.isdigit, pool.cells))
    usual = ReadOptions()
    return not is_numbered and all(
        getattr(reading, o) == getattr(usual, o) for o in _FORMAT_OPTIONS
    )


def _labelled_elsewhere(model: Any, pool: Any, carried: Any, out: Path) -> Any:
    """The pool's rows that the model may have been trained on, if the sheet lacks any such."""
    import numpy as np

    from sktext.base.duplicates import document_digests
    from sktext.base.record import fingerprint_of

    if (fingerprint := fingerprint_of(model)) is not None:
        n_carried = fingerprint.passes(np.unique(document_digests(carried))).sum()
        if (n_absent := fingerprint.n_texts - n_carried) > 0:
            note(
                f"warning: The model was trained on {n_absent:,} labelled texts that {out} will "
                "lack. They are not asked for again. To keep them, give their file with --labelled."
            )
            return fingerprint.passes(document_digests(pool))
    return np.zeros(len(pool), bool)


def _next_model(model: Any, model_file: Path | None, encoder: str | None) -> dict[str, Any]:
    """The options of train that go on with the model, or with the encoder, that is in use."""
    from sktext.base.record import fingerprint_of

    if fingerprint_of(model) and can_train_again(model):
        return {"like": model_file}
    encoder = encoder or getattr(model, "encoder", None)
    return {} if encoder is None else {"model": "encoder", "encoder": encoder}
