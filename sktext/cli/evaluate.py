"""``sktext evaluate``."""

import json
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from sktext.cli.corpora import has_levels, level_separator, read_rows, recall_columns
from sktext.cli.model_files import load_model, model_input
from sktext.cli.options import DataFile, IdColumn, Language, ModelFile, ReportFile, reads_data
from sktext.cli.output import Overwrite
from sktext.cli.reports import ReportRequest
from sktext.cli.terminal import escape, note, print_table
from sktext.datasets.tables import ReadOptions

_RATES = ("precision", "recall", "f1")


@reads_data
def evaluate(
    model_file: ModelFile,
    data: DataFile,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    target_accuracy: Annotated[
        float | None, Option(help="Find a --min-confidence that guarantees this accuracy.")
    ] = None,
    confidence: Annotated[
        float | None, Option(help="How sure that guarantee is. [default: 0.9]")
    ] = None,
    report: ReportFile = None,
    language: Language = None,
    id_column: IdColumn = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled text that it was not trained on."""
    from sktext.base.record import fingerprint_of
    from sktext.evaluation.scores import evaluate, find_overlap, majority_baseline, tabulate
    from sktext.evaluation.thresholds import Target, guarantee, number_evidence, warn_if_memorised
    from sktext.evaluation.triage import landmarks, trace_coverage

    given = {"accuracy": target_accuracy, "confidence": confidence}
    target = Target(**{name: share for name, share in given.items() if share is not None})
    target.check("--target-accuracy", "--confidence")
    request = ReportRequest(report, language, id_column)
    request.check([model_file, data, reading.class_names], overwrite)
    model = load_model(model_file)
    reading = recall_columns(model, reading)
    sheet = read_rows(data, reading, keep=[id_column])
    corpus = sheet.corpus
    X = model_input(model, corpus)
    outcomes = evaluate(model, X, corpus["label"])
    scores = tabulate(outcomes)
    scores["baseline"] = dict(zip(("labels", "accuracy"), majority_baseline(outcomes), strict=True))
    seen = (overlap := find_overlap(model, corpus)).rows
    if fingerprint_of(model):
        rest = None if seen.all() else outcomes.take(~seen).score("accuracy")
        scores["trained_on"] = {"rows": overlap.n_rows, "accuracy_on_the_rest": rest}
    unseen = sorted(outcomes.classes[len(model.classes_) :])
    is_unmatched = not outcomes.truth[:, : len(model.classes_)].any()
    if is_unmatched and unseen and all(map(str.isdigit, unseen)):
        note("warning: No label is a class of the model. If they number them, give --class-names.")
    scores["unseen_labels"] = {label: scores["classes"][label]["support"] for label in unseen}
    if separator := level_separator(corpus, reading):
        scores["levels"] = score_levels(outcomes, separator)
    if outcomes.probabilities is not None:
        scores["coverage"] = landmarks(trace_coverage(outcomes))
    found = None
    if target_accuracy is not None or confidence is not None:
        warn_if_memorised(model, outcomes)
        found = guarantee(outcomes, target, number_evidence(model, X, seen), separator)
        scores |= {"target": found.point, "rows_needed": found.rows_needed}
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_scores(scores, n_rest=int((~seen).sum()))
        print_levels(scores.get("levels", []))
        if "coverage" in scores:
            _print_coverage(scores)
        if found:
            use = f"Use --min-confidence {found.point['threshold']:.4f}. " if found.point else ""
            print(f"\n{use}{found.describe()}")
    if report is not None:
        from sktext.evaluation.report.page import write_model_report

        context = request.context(sheet, data, reading, model, model_file)
        write_model_report(model, report, X, outcomes, overlap, replace(context, target=target))
        note(f"Wrote {report}.")


def describe_baseline(labels: list[str], accuracy: float) -> str:
    answer = ", ".join(map(repr, labels)) or "no label"
    return f"majority baseline {accuracy:.4f}, by always answering {answer}"


def score_levels(outcomes: Any, separator: str) -> list[dict[str, Any]]:
    from sktext.evaluation.scores import tabulate_levels

    if not has_levels(outcomes.classes, separator):
        return []
    return tabulate_levels(outcomes, separator).reset_index().to_dict("records")


def print_levels(levels: list[dict[str, Any]]) -> None:
    for row in levels:
        print(
            f"level {row['level']}: accuracy {row['accuracy']:.4f}, macro-F1 "
            f"{row['macro_f1']:.4f}, in {row['classes']:,} classes"
        )


def _print_scores(scores: dict[str, Any], n_rest: int) -> None:
    rows = [
        [label, *(f"{figures[rate]:.4f}" for rate in _RATES), figures["support"]]
        for label, figures in scores["classes"].items()
    ]
    macro = ["macro average", *(f"{scores[f'macro_{rate}']:.4f}" for rate in _RATES), ""]
    print_table(["class", ">precision", ">recall", ">F1", ">rows"], [*rows, [], macro])
    print(f"\naccuracy {scores['accuracy']:.4f} on {scores['rows']:,} rows")
    if 0 < n_rest < scores["rows"]:
        rest = scores["trained_on"]["accuracy_on_the_rest"]
        print(f"accuracy {rest:.4f} on {n_rest:,} rows that the model was not trained on")
    print(escape(describe_baseline(**scores["baseline"])))
    if "micro_f1" in scores:
        print(f"micro-F1 {scores['micro_f1']:.4f}")


def _print_coverage(scores: dict[str, Any]) -> None:
    print(f"calibration error {scores['calibration_error']:.4f}\n")
    rows = [
        [f"{point['threshold']:.4f}", f"{point['answered']:.1%}", f"{point['accuracy']:.4f}"]
        for point in scores["coverage"]
    ]
    print_table([">--min-confidence", ">rows answered", ">accuracy on them"], rows)
    if "target" not in scores:
        print("\nNew rows may fall short of these. For a guarantee, give --target-accuracy.")
