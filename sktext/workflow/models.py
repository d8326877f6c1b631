"""Saving and opening models, and giving each the columns that it reads.

An exported model needs no scikit-learn, so that is imported only for the others.
"""

from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from sktext.base.abilities import Ability
from sktext.base.inputs import TEXT_COLUMNS, check_texts
from sktext.base.record import read_record
from sktext.base.state import NewerFormatError, is_public
from sktext.datasets.tables import cell_text
from sktext.recipes import name_of
from sktext.runtime.model import CONFIG, GRAPH, TOKENIZER, ExportedModel, load_exported
from sktext.system.files import write_atomically

_BOOLEANS = {"true": True, "false": False}


def save_model(model: Any, path: str | PathLike[str]) -> None:
    with write_atomically(Path(path)) as file:
        joblib.dump(model, file)


def open_model(model: Any) -> Any:
    """Open a joblib file or an exported folder. A model stays as it is."""
    if not isinstance(model, str | PathLike):
        return model
    if (path := Path(model)).is_dir():
        return load_exported(path)
    if path.name in (GRAPH, CONFIG, TOKENIZER) and path.is_file():
        raise ValueError(f"{path} is part of an export. Give its folder, {path.parent}.")
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Check the path, or run sktext train.")
    try:
        model = joblib.load(path)
    except (NewerFormatError, PermissionError, MemoryError):
        raise
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{path} needs code that is not installed ({error}). Install or upgrade the "
            "packages that it was trained with."
        ) from None
    except Exception as error:
        # Unpickling bytes that are no pickle can raise nearly anything.
        raise ValueError(
            f"{path} is not a saved model, or is cut short ({type(error).__name__}). Give a file "
            "that sktext train or joblib.dump wrote."
        ) from None
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise ValueError(
            f"{path} holds a {type(model).__name__} that is not a fitted classifier. Give a file "
            "that sktext train wrote."
        )
    return model


def describe_model(model: Any) -> dict[str, Any]:
    """What a model says of itself. What it has not recorded is None or empty."""
    record = read_record(model)
    columns = {role: of for role, of in record["columns"].items() if of and role != "all"}
    held_out = record["held_out"]
    facts = {
        "recipe": record["recipe"],
        "classes": ", ".join(map(str, model.classes_)),
        "columns": "; ".join(f"{role} {of}" for role, of in columns.items()),
        "training rows": record["rows"],
        "model-labelled rows": (record.get("model_labelled") or {}).get("rows"),
        "held out": held_out and "accuracy {accuracy:.4f} on {rows:,} rows".format(**held_out),
    }
    if isinstance(model, ExportedModel):
        hidden = ("classes", "record", "sha256")
        return facts | {
            name: str(fact) for name, fact in model.config.items() if name not in hidden
        }
    from sktext.compose.nesting import last_step, unwrap, wrappers

    core, classifier = unwrap(getattr(model, "best_estimator_", model)), last_step(model)
    steps = [("wrapper", wrapper) for wrapper in wrappers(model)]
    steps += getattr(core, "steps", [("model", core)])
    kinds = (f"{name} ({s if isinstance(s, str) else type(s).__name__})" for name, s in steps)
    versions = getattr(classifier, "fitted_with_", {})
    return facts | {
        "recipe": name_of(model),
        "training rows": record["rows"] or getattr(classifier, "n_training_rows_", None),
        "steps": ", ".join(kinds),
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
    }


def model_input(model: Any, documents: pd.DataFrame) -> Any:
    """The columns that a model reads. A plain vectorizer would read a table's column names."""
    documents = documents.drop(columns="label", errors="ignore")
    if isinstance(model, ExportedModel):
        return documents
    from sktext.compose.nesting import extra_columns, input_readers

    if hasattr(model, "classes_"):
        own = [name for name in documents if name in TEXT_COLUMNS]
        documents = documents.reindex(columns=[*own, *extra_columns(model)])
        if kinds := _column_kinds(model):
            return _make_table(kinds, documents)
    readers = input_readers(model)
    if any(hasattr(reader, "transformers") for reader in readers):
        return documents
    is_ours = all(is_public(type(reader)) for reader in readers)
    return documents if is_ours and documents.shape[1] > 1 else check_texts(documents)


def fitted_layout(model: Any) -> tuple[dict[str, list[str]], str | None]:
    """The columns, by role, and the level separator that a model itself asks for."""
    if model is None or isinstance(model, ExportedModel):
        return {}, None
    from sktext.compose.nesting import extra_columns, find

    text = _main_text(kinds := _column_kinds(model))
    extra = [name for name in extra_columns(model) if name != text and kinds.get(name) != "unused"]
    needs_title = text != "title" and kinds.get("title", "unused") != "unused"
    found = {"text": [text] * (text != "text"), "title": ["title"] * needs_title, "extra": extra}
    marks = (part.level_separator for part in find(model, Ability.LEVELS, main_only=True))
    separator = next((m for m in marks if any(m in str(label) for label in model.classes_)), None)
    return {role: names for role, names in found.items() if names}, separator


def _column_kinds(model: Any) -> dict[str, str]:
    """Each column that the model was fitted on, as "text", "names", "values" or "unused".

    Another library's model, such as a ColumnTransformer, was fitted on typed columns, and a CSV
    gives only strings.
    """
    from sktext.compose.nesting import input_readers, reads_only_text, unwrap, walk

    names = pd.Index(getattr(core := unwrap(model), "feature_names_in_", []), dtype=object)
    kinds = dict.fromkeys(names, "unused")
    for reader in input_readers(core) if len(names) and not reads_only_text(core) else ():
        for step, chosen in _branches(reader):
            if isinstance(step, str) and step == "drop":
                continue
            picked = _pick(names, chosen)
            found = dict.fromkeys(picked, "text" if np.isscalar(chosen) else "values")
            for _, part in walk(step, main_only=True):
                # An encoder knows which of its columns held strings, such as "007".
                for name, seen in zip(picked, getattr(part, "categories_", ()), strict=False):
                    found[name] = "names" if isinstance(seen[0], str) else "values"
            kinds |= {name: kind for name, kind in found.items() if kinds[name] != "text"}
    is_read = reads_only_text(core)
    return kinds | {
        n: "text" for n in TEXT_COLUMNS if n in kinds and (is_read or kinds[n] != "unused")
    }


def _main_text(kinds: dict[str, str]) -> str:
    """The column that a command takes as the text."""
    texts = [name for name, kind in kinds.items() if kind == "text"]
    is_used = kinds.get("text", "unused") != "unused"
    return "text" if is_used or not texts else min(texts, key=lambda name: name == "title")


def _make_table(kinds: dict[str, str], documents: pd.DataFrame) -> pd.DataFrame:
    """The fitted columns in their order, and then any others, which a wrapper reads."""
    given = dict(documents.items()) | {_main_text(kinds): documents["text"]}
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
