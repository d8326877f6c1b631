"""Saving a model for the commands, and opening one."""

from pathlib import Path
from typing import Any

from sktext.runtime.config import CONFIG, GRAPH, TOKENIZER
from sktext.system.files import write_atomically


def save_model(model: Any, path: Path) -> None:
    import joblib

    with write_atomically(path) as file:
        joblib.dump(model, file)


def load_model(path: Path) -> Any:
    """Open a joblib file, or an exported folder."""
    if path.is_dir():
        from sktext.runtime.model import load_exported

        return load_exported(path)
    import joblib

    from sktext.base.state import NewerFormatError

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


def model_input(model: Any, documents: Any) -> Any:
    """The columns that a model reads. A plain vectorizer would read a table's column names."""
    from sktext.runtime.model import ExportedModel

    documents = documents.drop(columns="label", errors="ignore")
    if isinstance(model, ExportedModel):
        return documents
    from sktext.base.inputs import check_texts
    from sktext.base.state import is_public
    from sktext.cli.table_models import column_kinds, make_table
    from sktext.compose.nesting import TEXT_COLUMNS, extra_columns, input_readers

    if hasattr(model, "classes_"):
        own = [name for name in documents if name in TEXT_COLUMNS]
        documents = documents.reindex(columns=[*own, *extra_columns(model)])
        if kinds := column_kinds(model):
            return make_table(kinds, documents)
    is_ours = all(is_public(type(reader)) for reader in input_readers(model))
    return documents if is_ours and documents.shape[1] > 1 else check_texts(documents)
