"""``sktext train``."""

import ast
import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sktext.base.files import check_output
from sktext.cli.model_files import model_input, save_model
from sktext.cli.options import DataFile, reads_data
from sktext.cli.terminal import inert, note
from sktext.datasets.tables import ReadOptions
from sktext.recipes import make_recipe

_STEPS = ("tok", "w2v", "tfidf", "lda", "d2v", "hash", "bert")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@reads_data
def train(
    data: DataFile,
    out: Annotated[Path, Option("--out", "-o", help="The file to save the model in.")],
    model: Annotated[str, Option("--model", "-m", help="See sktext models.")] = "tfidf-svm",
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
    from sktext.datasets.diagnosis import diagnose_corpus
    from sktext.reporting.scores import score_model

    params = dict(map(_parse_setting, settings or []))
    named_files = [Path(v) for v in params.values() if isinstance(v, str) and Path(v).is_file()]
    inputs = [data, validation, reading.class_names, *named_files]
    check_output(out, [path for path in inputs if isinstance(path, Path)])
    pipeline = make_recipe(model, **params)
    corpus = read_corpus(data, reading)
    held = None if validation is None else read_corpus(validation, reading)
    note(f"Read {len(corpus):,} rows from {data} ({corpus.attrs['columns']}).")
    for finding in diagnose_corpus(corpus):
        note(f"warning: {finding}")

    started = time.perf_counter()
    _fit(pipeline, corpus, held, show_progress="clf__verbose" not in params)
    save_model(pipeline, out)
    seconds = time.perf_counter() - started
    print(inert(f"Trained {model} on {len(pipeline.classes_)} classes in {seconds:.1f} s: {out}"))
    if held is not None:
        scores = score_model(pipeline, model_input(pipeline, held), held["label"].tolist())
        print(f"Validation: accuracy {scores['accuracy']:.4f}, macro-F1 {scores['macro_f1']:.4f}")


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ValueError(f"--set takes step__param=value, such as clf__C=0.5; got {setting!r}.")
    if name == "clf":
        raise ValueError(
            "Choose the classifier with --model, and set its parameters as clf__param."
        )
    if name in _STEPS and value != "passthrough":
        raise ValueError(
            f"A step can only be set to passthrough. Set its parameters as {name}__param."
        )
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, _WORDS.get(value.lower(), value)


def _fit(pipeline: Any, corpus: Any, held: Any, show_progress: bool) -> None:
    import sklearn

    # These settings serve this fit only, and the saved pipeline goes without them.
    temporary: dict[str, Any] = {}
    if show_progress and "clf__verbose" in pipeline.get_params():
        temporary["clf__verbose"] = 1
    validation = {}
    if held is not None:
        temporary["transform_input"] = ["X_val"]
        validation = {"X_val": model_input(pipeline, held), "y_val": held["label"]}
    usual = {name: pipeline.get_params()[name] for name in temporary}
    pipeline.set_params(**temporary)
    with sklearn.config_context(enable_metadata_routing=held is not None):
        pipeline.fit(model_input(pipeline, corpus), corpus["label"], **validation)
    pipeline.set_params(**usual)
