"""``sktext train``."""

import ast
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.cli.info import print_members
from sktext.cli.model_files import model_input, save_model
from sktext.cli.options import DataFile, reads_data
from sktext.cli.terminal import inert, note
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
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on labelled text, and save it."""
    from sktext.datasets.corpus import read_corpus
    from sktext.reporting.scores import score_model

    params = dict(map(_parse_setting, settings or []))
    if time_limit is not None:
        if model != "auto":
            raise ValueError("--time-limit is for the model auto. A network has clf__time_limit.")
        params["time_limit"] = time_limit
    named_files = [Path(v) for v in params.values() if isinstance(v, str) and Path(v).is_file()]
    check_output(out, [data, validation, reading.class_names, *named_files])
    estimator = make_model(model, **params)
    corpus = read_training_data(data, reading)
    held = None if validation is None else read_corpus(validation, reading)

    started = time.perf_counter()
    _fit(estimator, corpus, held, show_progress=not {"verbose", "clf__verbose"} & set(params))
    save_model(estimator, out)
    seconds = time.perf_counter() - started
    print_members(estimator)
    print(inert(f"Trained {model} on {len(estimator.classes_)} classes in {seconds:.1f} s: {out}"))
    if held is not None:
        scores = score_model(estimator, model_input(estimator, held), held["label"])
        print(f"Validation: accuracy {scores['accuracy']:.4f}, macro-F1 {scores['macro_f1']:.4f}")


def read_training_data(data: Path, reading: ReadOptions, group_column: str | None = None) -> Any:
    """Read a corpus, and report what in it would mislead."""
    from sktext.datasets.corpus import read_corpus
    from sktext.datasets.diagnosis import diagnose_corpus

    corpus = read_corpus(data, reading, group_column)
    note(f"Read {len(corpus):,} rows from {data} ({corpus.attrs['columns']}).")
    for finding in diagnose_corpus(corpus):
        note(f"warning: {finding}")
    return corpus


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


def _fit(estimator: Any, corpus: Any, held: Any, show_progress: bool) -> None:
    import sklearn

    # These settings serve this fit only, and the saved model goes without them.
    wanted: dict[str, Any] = {}
    if show_progress:
        wanted["clf__verbose" if hasattr(estimator, "steps") else "verbose"] = 1
    validation = {}
    if held is not None:
        wanted["transform_input"] = ["X_val"]
        validation = {"X_val": model_input(estimator, held), "y_val": held["label"]}
    usual = {name: value for name, value in estimator.get_params().items() if name in wanted}
    estimator.set_params(**{name: wanted[name] for name in usual})
    with sklearn.config_context(enable_metadata_routing="transform_input" in usual):
        estimator.fit(model_input(estimator, corpus), corpus["label"], **validation)
    estimator.set_params(**usual)
