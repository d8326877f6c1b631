"""The groups of a table as a sheet for a person to edit, and that sheet's labels for the table."""

import codecs
from base64 import urlsafe_b64encode
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sktext.base.duplicates import same_text_keys
from sktext.base.inputs import check_texts, text_columns
from sktext.base.labels import label_key
from sktext.cluster.clusterer import TextClusterer
from sktext.datasets.columns import column_key
from sktext.datasets.formats import open_table
from sktext.datasets.tables import MEMBERS_COLUMN, ReadOptions, cell_text
from sktext.system.extras import require_extra
from sktext.system.files import named_files
from sktext.workflow.data import as_table, check_has_text, read_rows, source_name

_KNOWN = "your label"
_N_EXAMPLES, _LONGEST_EXAMPLE = 3, 300
# Enough to train on, and few enough for a cell of a workbook.
_MOST_MEMBERS, _MOST_IN_A_CELL = 20_000, 3_000


def discover_classes(
    data: Any,
    n_clusters: int | str = "auto",
    *,
    encoder: Any = "auto",
    verbose: int = 0,
    **reading: Any,
) -> pd.DataFrame:
    """Find the groups in a table's texts, as ``sktext discover`` does.

    Parameters
    ----------
    data : path, table or list of texts
        The classes of any labelled rows are kept, and the other groups are proposals.
    n_clusters, encoder, verbose
        As in `TextClusterer`.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    DataFrame
        A row for each group, with its `name`, `size`, `keywords` and examples. `group_members`
        tells which texts are in it. Rename a group, give two one name to merge them, or remove a
        row or its name to drop it. Then give the sheet to `train_model` as `classes`.

    See Also
    --------
    TextClusterer : Gives each row's group, and coarser or finer ones.

    Examples
    --------
    >>> from sktext import discover_classes, train_model
    >>> things = ("late parcel", "card refund")
    >>> texts = [f"{thing} {number}" for number in range(12) for thing in things]
    >>> groups = discover_classes(texts, 2, encoder=None)
    >>> groups["name"] = groups["name"].replace({"late parcel": "delivery"})
    >>> train_model(texts, "nb-svm", classes=groups).model.predict(["a parcel"]).tolist()
    ['delivery']
    """
    options = replace(ReadOptions(**reading), labelled=False, partly_labelled=True)
    sheet = read_rows(as_table(data), options)
    check_has_text(corpus := sheet.corpus, data)
    texts = check_texts(corpus.drop(columns="label"))
    # A row with several labels belongs to no one group, and a model's label is only a guess.
    known = corpus["label"].map(lambda c: c[0] if isinstance(c, list) and len(c) == 1 else c)
    known = known.map(lambda c: "" if isinstance(c, list) else c).mask(
        sheet.is_model_labelled() | sheet.is_test(), ""
    )
    clusterer = TextClusterer(n_clusters, encoder=encoder, verbose=verbose).fit(texts, known)
    summary = clusterer.summary_
    table = summary[["name", "size"]].assign(keywords=summary["keywords"].map(", ".join))
    if known.map(bool).any():
        table.insert(1, _KNOWN, summary["label"].fillna(""))
    for number in range(_N_EXAMPLES):
        starts = ("".join(each[number : number + 1]) for each in summary["examples"])
        table[f"example {number + 1}"] = [_shorten(text) for text in starts]
    members = pd.DataFrame({"group": clusterer.labels_, "mark": _mark(corpus)})
    members = members[members["group"] >= 0].drop_duplicates().sort_values("mark")
    share = min(
        _MOST_MEMBERS / len(members), _MOST_IN_A_CELL / members["group"].value_counts().max()
    )
    listed = members.groupby("group")["mark"].agg(lambda m: " ".join(m[: int(share * len(m)) + 5]))
    return table.assign(**{MEMBERS_COLUMN: listed}).reset_index(drop=True)


def _shorten(text: str) -> str:
    plain = " ".join(text[: 2 * _LONGEST_EXAMPLE].split())
    return plain if len(plain) <= _LONGEST_EXAMPLE else plain[:_LONGEST_EXAMPLE] + "…"


def _mark(corpus: pd.DataFrame) -> list[str]:
    """A short digest of each text, which a spreadsheet takes for no number and no formula."""
    keys = same_text_keys(text_columns(corpus))
    return ["g" + urlsafe_b64encode(int(key).to_bytes(8)[:6]).decode() for key in keys]


def read_groups(given: Any, encoding: str) -> pd.DataFrame | None:
    """Each group's `name`, `known` label and `members`; or None, if it is no sheet of groups."""
    if isinstance(given, str | PathLike) and named_files(given) and Path(given).is_file():
        given = _read_sheet(Path(given), encoding)
    if not (isinstance(given, pd.DataFrame) and _is_groups(given.columns)):
        return None
    if MEMBERS_COLUMN not in given:
        raise ValueError(
            f"The sheet of groups has lost its column {MEMBERS_COLUMN}, which tells what texts "
            "they hold. Run discover again, and copy your names into the new sheet."
        )
    names = [column for column in given if column_key(column) == "name"]
    if len(names) != 1:
        raise ValueError("The sheet of groups needs one column called name. Restore its heading.")
    cells = given.reindex(columns=[*names, _KNOWN, MEMBERS_COLUMN]).astype(object).fillna("")
    groups = cells.map(cell_text).set_axis(["name", "known", "members"], axis=1)
    groups = groups[groups["name"] != ""]
    # "Refund" and "refund" are one name, typed twice.
    groups = groups.assign(
        name=groups.groupby(groups["name"].map(label_key))["name"].transform("first")
    )
    if groups["name"].nunique() < 2:
        raise ValueError("The sheet of groups has fewer than two names. Name more of its groups.")
    return groups


def _is_groups(columns: Any) -> bool:
    return MEMBERS_COLUMN in columns or {"size", "keywords", "example 1"} <= set(columns)


def _read_sheet(path: Path, encoding: str) -> pd.DataFrame | None:
    """None for any other file, such as a list of classes, which has a reader of its own."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    tabs: list[Any] = [None]
    if path.suffix.lower() == ".xlsx" and start.startswith(b"PK"):
        require_extra("python_calamine", "files", "Reading xlsx")
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(path) as book:
            tabs = book.sheet_names
    encoding, found = "utf-8" if start.startswith(codecs.BOM_UTF8) else encoding, []
    for tab in tabs:
        options = ReadOptions(encoding=encoding, labelled=False, header=True, sheet=tab)
        try:
            with open_table(path, options) as table:
                found += [(table.columns, list(table.rows))] if _is_groups(table.columns) else []
        except ValueError as error:
            if MEMBERS_COLUMN.encode() in start:
                raise ValueError(
                    f"{path} cannot be read. Save it as xlsx, or as CSV UTF-8."
                ) from error
    if len(found) > 1:
        raise ValueError(f"{path} has {len(found)} tabs of groups. Delete all but the one to use.")
    for columns, rows in found:
        if bad := next((row for row in rows if row.fault), None):
            raise ValueError(f"{path}, {bad.place}: {bad.fault}. Quote a name that holds a comma.")
        return pd.DataFrame([list(row.cells) for row in rows], columns=columns, dtype=object)
    return None


def label_by_groups(groups: pd.DataFrame, data: Any, corpus: pd.DataFrame, given: Any) -> pd.Series:
    """The name of each row's group, or "". Some rows have been `given` labels."""
    names = {mark: name for name, _, members in groups.to_numpy() for mark in members.split()}
    labels = pd.Series([names.get(mark, "") for mark in _mark(corpus)], dtype=object)
    if lacking := sorted(set(groups["name"]) - {*labels, *given}):
        raise ValueError(
            f"No text of {source_name(data)} is in the groups {lacking[:5]}. Give the file that "
            "they were found in, with the same columns; for a class that you added, label a few "
            "of its rows there."
        )
    return labels
