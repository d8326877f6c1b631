"""``sktext train``."""

import ast
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.cli.corpora import read_labelled, read_training_data, remember_columns, training_labels
from sktext.cli.info import print_members
from sktext.cli.model_files import model_input, save_model
from sktext.cli.options import DataFile, reads_data
from sktext.cli.terminal import inert
from sktext.datasets.tables import ReadOptions
from sktext.recipes import step_names
from sktext.selection.catalogue import make_model
from sktext.system.files import check_output

_WORDS = {"true": True, "false": False, "none": None, "null": None}


@reads_data
def train(
    data: DataFile,
    out: Annotated[Path, Option("--out", "-o", help="The file to save the model in.")],
    model: Annotated[str, Option("--model", "-m", help="See sktext models.")] = "auto",
    time_limit: Annotated[
        float | None, Option(help="Seconds for the model auto. [default: 300]")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Labelled text to stop early and calibrate on, and to score.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="STEP__PARAM=VALUE", help="It can be repeated.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A folder for a network's progress, so that a killed run resumes.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on labelled text, and save it."""
    from sktext.reporting.scores import score_model

    params = dict(map(_parse_setting, settings or []))
    if time_limit is not None:
        if model != "auto":
            raise ValueError("--time-limit is for the model auto. A network has clf__time_limit.")
        params["time_limit"] = time_limit
    named_files = [Path(v) for v in params.values() if isinstance(v, str) and Path(v).is_file()]
    check_output(out, [data, validation, reading.class_names, *named_files])
    estimator = make_model(model, **params)
    passing: dict[str, Any] = {}
    if not {"verbose", "clf__verbose"} & set(params):
        passing["clf__verbose" if hasattr(estimator, "steps") else "verbose"] = 1
    if checkpoint is not None:
        passing |= _checkpoint_settings(estimator, model, checkpoint, data)
    corpus = read_training_data(data, reading)
    alike = replace(reading, remembered=corpus.attrs["roles"])
    held = None if validation is None else read_labelled(validation, alike)

    started = time.perf_counter()
    _fit(estimator, corpus, held, passing)
    remember_columns(estimator, corpus, reading)
    save_model(estimator, out)
    seconds = time.perf_counter() - started
    print_members(estimator)
    print(inert(f"Trained {model} on {len(estimator.classes_)} classes in {seconds:.1f} s: {out}"))
    if held is not None:
        scores = score_model(estimator, model_input(estimator, held), held["label"])
        print(f"Validation: accuracy {scores['accuracy']:.4f}, macro-F1 {scores['macro_f1']:.4f}")


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ValueError(f"--set takes step__param=value, such as clf__C=0.5; got {setting!r}.")
    if name == "clf":
        raise ValueError(
            "Choose the classifier with --model, and set its parameters as clf__param."
        )
    if name in step_names() and value != "passthrough":
        raise ValueError(
            f"A step can only be set to passthrough. Set its parameters as {name}__param."
        )
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, _WORDS.get(value.lower(), value)


def _checkpoint_keys(estimator: Any) -> list[str]:
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == "checkpoint"]


def _checkpoint_settings(estimator: Any, name: str, folder: Path, data: Path) -> dict[str, str]:
    """Give the model's network the folder, or each of several networks its own inside it."""
    if not (keys := _checkpoint_keys(estimator)):
        raise ValueError(
            f"--checkpoint is for networks, and the model {name} has none to resume. Leave it "
            "out, or choose a network, as with --model textcnn."
        )
    if folder.is_file() or folder.resolve().is_relative_to(data.resolve()):
        raise ValueError(f"--checkpoint takes a folder apart from {data}; got {folder}.")
    return {key: str(folder / key if keys[1:] else folder) for key in keys}


def _fit(estimator: Any, corpus: Any, held: Any, passing: dict[str, Any]) -> None:
    """The `passing` settings serve this fit only, and the saved model goes without them."""
    import sklearn

    from sktext.compose.nesting import fitted_parts, last_step

    validation = {}
    if held is not None:
        passing = passing | {"transform_input": ["X_val"]}
        validation = {"X_val": model_input(estimator, held), "y_val": held["label"]}
    usual = {name: value for name, value in estimator.get_params().items() if name in passing}
    estimator.set_params(**{name: passing[name] for name in usual})
    labels = training_labels(corpus)
    with sklearn.config_context(enable_metadata_routing="transform_input" in usual):
        estimator.fit(model_input(estimator, corpus), labels, **validation)
    estimator.set_params(**usual)
    if labels.ndim == 2:
        last_step(estimator).label_form_ = "lists"
    if any(name.endswith("checkpoint") for name in usual):
        # A model of several networks fits copies of them.
        for _, part in fitted_parts(estimator):
            part.set_params(**dict.fromkeys(_checkpoint_keys(part)))
