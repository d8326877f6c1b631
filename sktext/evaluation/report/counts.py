"""A table of counts as a sheet, and as a page with charts."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.evaluation.report.page import write_page
from sktext.evaluation.report.wording import Wording

_MOST_CHARTS, _MOST_BARS = 12, 30


def sheet_of(table: pd.DataFrame, say: Wording) -> tuple[list[str], list[list[Any]]]:
    """The columns and rows, in the reader's language."""
    n_by = table.columns.get_loc("label")
    names = [*table.columns[:n_by], *(say.get(f"columns.{c}", c) for c in table.columns[n_by:])]
    rows = table.astype(object).to_numpy().tolist()
    for row in rows if "change" in table else ():
        row[-1] = say.get(f"columns.{row[-1]}", row[-1])
    return names, rows


def write_counts_page(
    table: pd.DataFrame, path: Path, say: Wording, source: str | None, model_file: str | None
) -> None:
    from sktext.evaluation.report import charts

    by = None if table.columns[0] == "label" else table.columns[0]
    sizes = np.repeat(table.attrs["rows"], len(table) // len(table.attrs["rows"]))
    rows = table.assign(name=table["label"].map(str).astype(object), rows=sizes)
    rows["group"] = [name or say("page.none") for name in table[by]] if by else ""
    rows["before"] = rows.groupby("name")["share"].shift()
    largest = rows.groupby("name")["count"].sum().sort_values(ascending=False, kind="stable")
    is_in_time = "change" in table
    changes = rows[rows["change"] != ""] if is_in_time else rows[:0]
    if by is None:
        most = rows.nlargest(_MOST_BARS, "count")
        drawn, n_drawn = [charts.to_svg(charts.count_bars, say, most, most["name"])], len(most)
    else:
        drawn = []
        for name in dict.fromkeys([*changes["name"], *largest.index]):
            own = rows[rows["name"] == name]
            if is_in_time:
                dated = own[table[by][own.index] != ""]
                drawn.append(charts.to_svg(charts.share_over_time, say, dated, name))
            else:
                most = own.nlargest(_MOST_BARS, "count")
                drawn.append(charts.to_svg(charts.count_bars, say, most, most["group"], name))
            if (n_drawn := len(drawn)) == _MOST_CHARTS:
                break
    page = {
        "say": say,
        "source": source,
        "model_file": model_file,
        "by": by,
        "is_in_time": is_in_time,
        "n_rows": sum(table.attrs["rows"]),
        "n_classes": len(largest),
        "n_drawn": n_drawn,
        "charts": drawn,
        "changes": changes.to_dict("records"),
        "counts": rows.to_dict("records"),
    }
    write_page(path, page | table.attrs, "counts.html.jinja")
