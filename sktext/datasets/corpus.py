"""A user's file as a DataFrame."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from sktext.datasets.reading import Document, open_documents
from sktext.datasets.tables import ReadOptions, cell_text


def load_corpus(
    path: str | PathLike[str],
    *,
    text_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    title_column: str | None = None,
    label_separator: str | None = None,
    class_names: str | PathLike[str] | Sequence[str] | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
    skip_bad_rows: bool = False,
    labelled: bool = True,
    delimiter: str | None = None,
) -> pd.DataFrame:
    """Read labelled text from a file, or from a folder with a folder for each class.

    The formats are CSV, TSV, JSON, JSON Lines and fastText (gzipped or not), xlsx and Parquet.
    Texts and labels are strings, as written but for outer white space.

    Parameters
    ----------
    path : path
    text_column, title_column : str, optional
        The columns to read, where their names are not common ones.
    label_column : str or list of str, optional
        The column of labels, or the 0/1 columns of multi-label data.
    label_separator : str, optional
        What parts several labels in one cell, such as ``"|"``.
    class_names : path or list of str, optional
        The names of classes 0, 1, 2 and so on; in a file, one a line.
    header : bool, optional
        Whether the first row names the columns. Without one, they are "1", "2" and so on. By
        default CSV and xlsx have one, and tab-separated lines have one if a name is known.
    sheet : str, optional
        The table to read, of a workbook or a JSON object that holds several.
    encoding, errors : str, default="utf-8" and "strict"
        As in `open`. The encoding is never guessed; try "gb18030" for Chinese Windows files.
    skip_bad_rows : bool, default=False
        Leave out rows that cannot be read, with a warning, if they are under about a quarter.
    labelled : bool, default=True
        False reads text to predict, and returns no `label`.
    delimiter : str, optional
        What parts the columns: any characters, "tab", "space" (the first only) or "none".

    Returns
    -------
    DataFrame
        With `text`, `label` (lists, for multi-label data) and, if there is one, `title`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sktext import load_corpus
    >>> _ = Path("reviews.csv").write_text("类别,内容\\n007,很好吃\\n", encoding="utf-8")
    >>> load_corpus("reviews.csv").to_dict("records")
    [{'text': '很好吃', 'label': '007'}]
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    return read_corpus(Path(path), ReadOptions(**options))


def read_corpus(path: Path, options: ReadOptions, group_column: str | None = None) -> pd.DataFrame:
    with open_documents(path, options) as reader:
        every = range(len(reader.columns))
        kept = [] if group_column is None else [reader.layout.position(group_column, every)]
        documents = [d._replace(cells=[d.cells[column] for column in kept]) for d in reader]
    if not documents:
        raise ValueError(f"{path} has no rows. Check that it is the right file.")
    frame = document_frame(documents, bool(reader.taken["title"]))
    frame.attrs["columns"] = reader.describe_columns()
    # The number of a column holds only for a file as wide, and is not worth keeping if guessed.
    numbered = reader.taken | {"all": reader.table.columns} if options.named() else {}
    frame.attrs["roles"] = reader.taken if reader.table.has_header else numbered
    if kept:
        groups = [cell_text(document.cells[0]) for document in documents]
        # A row with an empty cell is a group of its own.
        frame["group"] = pd.Series([name or row for row, name in enumerate(groups)], dtype=object)
    if options.labelled:
        labels = [document.label for document in documents]
        if any(isinstance(label, list) for label in labels):
            labels = [label if isinstance(label, list) else [label] for label in labels]
        frame.insert(1, "label", pd.Series(labels, dtype=object))
    return frame


def document_frame(documents: Sequence[Document], has_titles: bool) -> pd.DataFrame:
    """The X that every recipe takes."""
    columns = {"text": [document.text for document in documents]}
    if has_titles:
        columns["title"] = [document.title for document in documents]
    # Arrow strings would refuse the lone surrogates that JSON can hold.
    return pd.DataFrame(columns, dtype=object)
