"""Other libraries' models that read a table by its columns' names, as a ColumnTransformer does.

They were fitted on typed columns, and a CSV gives only strings.
"""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from sktext.compose.nesting import TEXT_COLUMNS, all_steps, input_readers, reads_only_text, unwrap
from sktext.datasets.tables import cell_text

_BOOLEANS = {"true": True, "false": False}


def column_kinds(model: Any) -> dict[str, str]:
    """Each column that the model was fitted on, as "text", "names", "values" or "unused"."""
    names = pd.Index(getattr(core := unwrap(model), "feature_names_in_", []), dtype=object)
    kinds = dict.fromkeys(names, "unused")
    for reader in input_readers(core) if len(names) and not reads_only_text(core) else ():
        for step, chosen in _branches(reader):
            if isinstance(step, str) and step == "drop":
                continue
            picked = _pick(names, chosen)
            found = dict.fromkeys(picked, "text" if np.isscalar(chosen) else "values")
            for part in all_steps(step):
                # An encoder knows which of its columns held strings, such as "007".
                for name, seen in zip(picked, getattr(part, "categories_", ()), strict=False):
                    found[name] = "names" if isinstance(seen[0], str) else "values"
            kinds |= {name: kind for name, kind in found.items() if kinds[name] != "text"}
    is_read = reads_only_text(core)
    return kinds | {
        n: "text" for n in TEXT_COLUMNS if n in kinds and (is_read or kinds[n] != "unused")
    }


def main_text(kinds: dict[str, str]) -> str:
    """The column that a command takes as the text."""
    texts = [name for name, kind in kinds.items() if kind == "text"]
    is_used = kinds.get("text", "unused") != "unused"
    return "text" if is_used or not texts else min(texts, key=lambda name: name == "title")


def make_table(kinds: dict[str, str], documents: pd.DataFrame) -> pd.DataFrame:
    """The fitted columns in their order, and then any others, which a wrapper reads."""
    given = dict(documents.items()) | {main_text(kinds): documents["text"]}
    empty = pd.Series(None, documents.index, dtype=object)
    table = {name: _convert(given.get(name, empty), kind) for name, kind in kinds.items()}
    others = [name for name in documents if name not in (*kinds, *TEXT_COLUMNS)]
    return pd.DataFrame(table | {name: documents[name] for name in others})


def _branches(reader: Any) -> list[tuple[Any, Any]]:
    """A ColumnTransformer's steps, each with its columns. Anything else may read them all."""
    if hasattr(reader, "transformers_"):
        return [(step, chosen) for _, step, chosen in reader.transformers_]
    # Inside a wrapper that fits copies of it, only its parameters can be seen.
    branches = [(step, chosen) for _, step, chosen in getattr(reader, "transformers", [])]
    return [(getattr(reader, "remainder", reader), slice(None)), *branches]


def _pick(names: pd.Index, chosen: Any) -> list[str]:
    if callable(chosen):
        return list(names)
    chosen = [chosen] if np.isscalar(chosen) else chosen
    parts = [chosen.start, chosen.stop] if isinstance(chosen, slice) else list(chosen)
    columns = names.to_series()
    by_name = any(isinstance(part, str) for part in parts)
    return list((columns.loc if by_name else columns.iloc)[chosen])


def _convert(cells: pd.Series, kind: str) -> pd.Series:
    """Values get the type that pandas would read them as."""
    texts = pd.Series(list(map(cell_text, cells)), cells.index, dtype=object)
    if kind == "text":
        return texts
    filled = texts[texts != ""]
    if kind != "names":
        if len(filled) and filled.str.lower().isin(_BOOLEANS).all():
            return texts.str.lower().map(_BOOLEANS)
        if len(filled) and all(isinstance(cell, date) for cell in cells[texts != ""]):
            return pd.to_datetime(cells)
        numbers = pd.to_numeric(texts, errors="coerce")
        if numbers[texts != ""].notna().all():
            return numbers
    return texts.where(texts != "", np.nan)
