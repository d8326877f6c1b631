"""``sktext models`` and ``sktext info``."""

import math
import reprlib
from typing import Any

from sktext.cli.model_files import load_model
from sktext.cli.options import ModelFile
from sktext.cli.terminal import escape, print_table
from sktext.recipes import list_models, name_of

_UNKNOWN = "not recorded"


def models() -> None:
    """List the models that train can make."""
    print_table(["model", "what it is"], list_models().items())


def info(model_file: ModelFile) -> None:
    """Describe a saved model."""
    if model_file.is_dir():
        return _describe_export(load_model(model_file).config)
    from sklearn.pipeline import Pipeline

    from sktext.compose.nesting import last_step, refiners, unwrap

    model = load_model(model_file)
    recipe, layout = name_of(model), getattr(model, "data_layout_", {})
    columns = {role: of for role, of in layout.get("columns", {}).items() if of and role != "all"}
    model = getattr(model, "best_estimator_", model)
    classifier = last_step(model)
    core = unwrap(model)
    steps = [("wrapper", wrapper) for wrapper in refiners(model)]
    steps += core.steps if isinstance(core, Pipeline) else [("model", core)]
    versions = getattr(classifier, "fitted_with_", {})
    facts = {
        "recipe": recipe or _UNKNOWN,
        "steps": ", ".join(f"{name} ({_kind(step)})" for name, step in steps),
        "classes": ", ".join(map(str, model.classes_)),
        "columns": "; ".join(f"{role} {of}" for role, of in columns.items()) or _UNKNOWN,
        "training rows": getattr(classifier, "n_training_rows_", _UNKNOWN),
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()) or _UNKNOWN,
    }
    for name, fact in facts.items():
        print(escape(f"{name}: {fact}"))
    print("parameters:")
    for name, value in model.get_params().items():
        if name.rpartition("__")[2] != "steps" and not hasattr(value, "get_params"):
            print(escape(f"  {name}={reprlib.repr(value)}"))
    return print_members(classifier)


def _describe_export(config: dict[str, Any]) -> None:
    for name, fact in config.items():
        if name not in ("sha256", "record"):
            print(escape(f"{name}: {', '.join(map(str, fact)) if name == 'classes' else fact}"))


def print_members(model: Any) -> None:
    """Print an automatic blend's leaderboard."""
    from sktext.compose.nesting import unwrap

    if hasattr(model := unwrap(model), "leaderboard_"):
        rows = [
            [
                name,
                _figure(score, ".4f"),
                f"{n:,}",
                f"{share:.2f}",
                f"{s:.1f}",
                _figure(ms, ".1f"),
                why,
            ]
            for name, score, n, share, s, why, ms in model.leaderboard_.itertuples()
        ]
        figures = (model.metric, "held-out rows", "weight", "fit, s", "one text, ms")
        print_table(["model", *(f">{name}" for name in figures), ""], rows)


def _figure(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def print_column_kinds(model: Any) -> None:
    """The kinds are told from the cells, so the user should see them."""
    from sktext.compose.nesting import column_readers

    for reader in column_readers(model):
        listed = ", ".join(f"{name!r} as {kind}" for name, kind in reader.columns_.items())
        print(escape(f"The model reads {listed}."))


def _kind(step: object) -> str:
    return step if isinstance(step, str) else type(step).__name__
