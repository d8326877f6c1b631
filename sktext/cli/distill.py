"""``sktext distill``."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sktext.cli.corpora import read_labelled, recall_columns
from sktext.cli.estimators import parse_setting
from sktext.cli.inputs import read_texts
from sktext.cli.model_files import load_model, model_input, save_model
from sktext.cli.options import reads_data
from sktext.cli.output import Overwrite, check_out
from sktext.cli.terminal import escape, note, print_table
from sktext.datasets.tables import ReadOptions
from sktext.recipes import display_name, make_model


@reads_data
def distill(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="The teacher: a saved model.")],
    texts: Annotated[Path, Argument(metavar="TEXTS", help="Text for it to label.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to save the student in.")],
    student: Annotated[str, Option(help="See sktext models.")] = "fast",
    labelled: Annotated[
        Path | None, Option(help="Labelled text to learn from too, such as the teacher's own.")
    ] = None,
    variations: Annotated[
        int | None,
        Option(min=0, help="How many more texts to make. Without --labelled, up to 20,000."),
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="STEP__PARAM=VALUE", help="For the student.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Teach a quick model the answers of a slow one, and save it."""
    from sklearn.frozen import FrozenEstimator

    from sktext.distillation.classifier import DistilledClassifier
    from sktext.evaluation.triage import blank_rows

    check_out(out, "model", [model_file, texts, labelled, reading.class_names], overwrite)
    if model_file.is_dir():
        raise ValueError(f"{model_file} is a folder. Give the file that it was exported from.")
    learner = make_model(student, **dict(map(parse_setting, settings or [])))
    teacher = load_model(model_file)
    if not hasattr(teacher, "predict_proba"):
        raise ValueError(f"{model_file} gives no probabilities to learn from. Every recipe does.")
    corpus = read_texts(texts, reading, teacher)
    if (blank := blank_rows(corpus)).all():
        raise ValueError(f"Every text of {texts} is empty. Check that it is the right file.")
    if blank.any():
        note(f"warning: Empty texts: {blank.sum():,}. They are left out.")
    data, known = {"X": model_input(teacher, corpus[~blank])}, None
    if labelled is not None:
        known = read_labelled(labelled, recall_columns(teacher, reading))
        data = {"X": model_input(teacher, known), "y": known["label"], "unlabelled": data["X"]}

    model: Any = DistilledClassifier(FrozenEstimator(teacher), learner, random_state=0)
    model.set_params(n_variations="auto" if variations is None else variations).fit(**data)
    _inherit_records(model, teacher, known)
    save_model(model, out)
    _print_report(model, {"teacher": display_name(teacher), "student": student})
    print(escape(f"Distilled {model_file} into {student}: {out}"))


def _inherit_records(model: Any, teacher: Any, labelled: Any) -> None:
    """The student reads the teacher's text columns, and has learnt from the teacher's labels."""
    from sktext.base.duplicates import document_digests
    from sktext.base.record import fingerprint_of, update_record
    from sktext.evaluation.scores import remember_rows

    if layout := getattr(teacher, "data_layout_", None):
        columns = {role: of for role, of in layout["columns"].items() if role != "extra"}
        model.data_layout_ = layout | {"columns": columns}
    if (fingerprint := fingerprint_of(teacher)) is not None:
        if labelled is not None:
            fingerprint = fingerprint.including(document_digests(labelled))
        update_record(model, fingerprint=fingerprint.to_json())
    elif labelled is not None:
        remember_rows(model, labelled)


def _print_report(model: Any, names: dict[str, str]) -> None:
    rows = [
        [role, names[role], f"{costs['megabytes']:,.1f}", f"{costs['ms_per_text']:.3f}"]
        for role, costs in model.costs_.items()
    ]
    print_table(["", "model", ">MB", ">ms a text"], rows)
    if math.isnan(model.agreement_):
        print("\nThere were too few texts to hold any out, so agreement was not measured.")
    else:
        print(f"\nThey agree on {model.agreement_:.1%} of {model.n_held_out_:,} held-out texts.")
