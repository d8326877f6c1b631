"""The commands that make a model: train, distill and export."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sktext
from sktext.base.abilities import Ability, can
from sktext.cli.evaluate import describe_baseline, print_levels
from sktext.cli.info import print_members
from sktext.cli.options import (
    DataFile,
    Encoder,
    ExtraColumns,
    ModelFile,
    Overwrite,
    Settings,
    reads_data,
)
from sktext.cli.terminal import escape, note, print_table, spell_flags
from sktext.datasets.tables import ReadOptions
from sktext.recipes import display_name

_MOST_CHECKED = 1_000


@reads_data
def train(
    data: DataFile,
    *,
    out: Annotated[Path, Option("--out", "-o", help="The file to save the model in.")],
    model: Annotated[
        str | None, Option("--model", "-m", help="See sktext models. [default: auto]")
    ] = None,
    time_limit: Annotated[
        float | None, Option(help="Seconds for the model auto. [default: 300]")
    ] = None,
    max_latency: Annotated[
        float | None, Option(help="The most seconds that auto may take for one text, as 0.002.")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Labelled text to stop early and calibrate on, and to score.")
    ] = None,
    settings: Settings = None,
    checkpoint: Annotated[
        Path | None, Option(help="A folder for a network's progress, so that a killed run resumes.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Take a saved model's settings and columns.")
    ] = None,
    encoder: Encoder = None,
    descriptions: Annotated[
        Path | None,
        Option(help="What the classes mean: a file of name: description, or a model that has one."),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(help="More texts to learn from, which need no labels.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            help="To train with no labels: names with commas, a file of name: description, or the "
            "sheet that discover wrote."
        ),
    ] = None,
    llm: Annotated[
        str | None, Option(metavar="MODEL", help="A language model to label a sample of the rows.")
    ] = None,
    llm_url: Annotated[
        str | None, Option(metavar="URL", help="Its server. Any key is read from OPENAI_API_KEY.")
    ] = None,
    llm_rows: Annotated[
        int | None, Option(min=1, help="How many texts to send it. [default: 1000]")
    ] = None,
    labels_out: Annotated[
        Path | None, Option(help="A table to write the labelled rows in, with who labelled each.")
    ] = None,
    extra_column: ExtraColumns = None,
    unknown_label: Annotated[
        str | None, Option(help="The answer for a text that belongs to no class, such as other.")
    ] = None,
    known_recall: Annotated[
        float | None,
        Option(help="The share of known texts that --unknown-label keeps. [default: 0.95]"),
    ] = None,
    score: Annotated[bool, Option(help="Whether to score the model on held-out rows.")] = True,
    overwrite: Overwrite = False,
    options: dict[str, Any],
) -> None:
    """Train a model, save it, and say how good it is."""
    from sktext.compose.nesting import find
    from sktext.workflow.discovery import read_groups
    from sktext.workflow.hints import encoder_hint

    is_taught = llm or read_groups(classes, options.get("encoding", "utf-8")) is not None
    if model == "auto" and (like or (classes and not is_taught)):
        raise ValueError("--model, --like and --classes each choose the model. Give one of them.")
    trained = sktext.train_model(data, verbose=1, **options)
    print_members(fitted := trained.model)
    # The kinds are told from the cells, so the user should see them.
    for reader in find(fitted, Ability.COLUMNS, main_only=True):
        listed = ", ".join(f"{name!r} as {kind}" for name, kind in reader.columns_.items())
        print(escape(f"The model reads {listed}."))
    line = f"Trained {trained.name} on {len(fitted.classes_)} classes in {trained.seconds:.1f} s"
    print(escape(f"{line}: {out}"), flush=True)
    if guessed := fitted.record_["model_labelled"]:
        print(
            "Model-labelled rows: {rows:,}, without {doubted:,} that looked wrong. A score on "
            "them, as in auto's table, is agreement with those labels, not accuracy.".format(
                **guessed
            )
        )
    if held_out := fitted.record_["held_out"]:
        _print_held_out(held_out)
    elif score and guessed:
        print("For its accuracy, label some random rows yourself, and give them to evaluate.")
    elif score and can(fitted, Ability.ZERO_SHOT):
        print("No score, since no row has one of these labels. sktext suggest picks some.")
    elif score:
        print("No held-out score: the rows are too few to hold any out. Label more of each class.")
    if not is_taught:
        note(*encoder_hint(trained, data, options))


def _print_held_out(found: dict[str, Any]) -> None:
    title = found["source"] if found["source"] in ("validation", "labelled rows") else "held out"
    micro = f", micro-F1 {found['micro_f1']:.4f}" if "micro_f1" in found else ""
    low, high = found["interval"]
    print(
        f"{title.capitalize()}: accuracy {found['accuracy']:.4f}, macro-F1 {found['macro_f1']:.4f}"
        f"{micro} on {found['rows']:,} rows (95% interval of accuracy: {low:.3f} to {high:.3f})"
    )
    print(escape(f"  against the {describe_baseline(**found['baseline'])}."))
    print(f"  {spell_flags(found['method'])}")
    print_levels(found["levels"])


@reads_data
def distill(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="The teacher: a saved model.")],
    texts: Annotated[Path, Argument(metavar="TEXTS", help="Text for it to label.")],
    *,
    out: Annotated[Path, Option("--out", "-o", help="The file to save the student in.")],
    student: Annotated[
        str, Option(help="See sktext models; or middle, a few of the teacher's layers.")
    ] = "fast",
    max_latency: Annotated[
        float | None,
        Option(help="Keep the best student that answers one text in so many seconds, as 0.01."),
    ] = None,
    labelled: Annotated[
        Path | None, Option(help="Labelled text to learn from too, such as the teacher's own.")
    ] = None,
    variations: Annotated[
        int | None,
        Option(min=0, help="How many more texts to make. Without --labelled, up to 20,000."),
    ] = None,
    words: Annotated[
        int | None,
        Option(min=0, help="How many common words to ask an encoder about. [default: 12000]"),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="STEP__PARAM=VALUE", help="For the student.")
    ] = None,
    overwrite: Overwrite = False,
    options: dict[str, Any],
) -> None:
    """Teach a quick model the answers of a slow one, and save it."""
    model = sktext.distill_model(model_file, texts, **options)
    student = model.record_["recipe"]
    names = {"teacher": display_name(model.teacher.estimator), "student": student}
    rows = [
        [role, names[role], f"{costs['megabytes']:,.1f}", f"{costs['ms_per_text']:.3f}"]
        for role, costs in model.costs_.items()
    ]
    print_table(["", "model", ">MB", ">ms a text"], rows)
    if math.isnan(model.agreement_):
        print("\nThere were too few texts to hold any out, so agreement was not measured.")
    else:
        print(f"\nThey agree on {model.agreement_:.1%} of {model.n_held_out_:,} held-out texts.")
    print(escape(f"Distilled {model_file} into {student}: {out}"))


@reads_data
def export(
    model_file: ModelFile,
    out: Annotated[Path, Option("--out", "-o", help="The folder to write.")],
    int8: Annotated[
        bool, Option("--int8", help="Store each weight in one byte, and add in 8 bits.")
    ] = False,
    min_confidence: Annotated[
        float | None, Option(help="The default for predict's option of that name.")
    ] = None,
    check_on: Annotated[
        Path | None, Option(help="A file of texts, on up to 1,000 of which to compare answers.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Write a fast or encoder model as ONNX, to run with no sktext, torch or pickle."""
    from sktext.export.folder import NotExportableError, export_model
    from sktext.runtime.model import GRAPH, TOKENIZER, read_config
    from sktext.workflow.data import read_texts
    from sktext.workflow.hints import spell_command
    from sktext.workflow.models import open_model

    if model_file.is_dir():
        raise ValueError(f"{model_file} is a folder. Give a file that train or distill saved.")
    model, texts = open_model(model_file), None
    if check_on is not None:
        texts = read_texts(check_on, ReadOptions(**options), model)
        texts = texts.sample(min(len(texts), _MOST_CHECKED), random_state=0)
    try:
        export_model(model, out, int8=int8, min_confidence=min_confidence, check_on=texts)
    except NotExportableError as error:
        command = spell_command("distill", model_file, "TEXTS", out="fast.joblib")
        raise ValueError(str(error).replace("distill_model", f"`{command}`")) from None
    config = read_config(out)
    check, size = config["check"], sum((out / name).stat().st_size for name in (GRAPH, TOKENIZER))
    print(escape(f"Exported {config['model']}, of {size / 1e6:.1f} MB: {out}"))
    print(
        f"On {check['texts']:,} texts, its probabilities are within "
        f"{check['largest_difference']:g} of the model's."
    )
    if min_confidence is None and config["min_confidence"] is not None:
        print(f"It keeps the folder's --min-confidence of {config['min_confidence']:g}.")
    if "same_labels" in check:
        print(escape(f"It gives the same label to {check['same_labels']:.1%} of {check_on}'s."))
