"""The commands that score models and labels: evaluate, compare and audit."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sktext
from sktext.cli.options import (
    DataFile,
    Encoder,
    ExtraColumns,
    FoldSeconds,
    IdColumn,
    Language,
    ModelFile,
    Overwrite,
    ReportFile,
    Settings,
    TableFile,
    reads_data,
)
from sktext.cli.terminal import check_table_output, escape, note, print_table, put_table
from sktext.recipes import DEFAULT_MODELS
from sktext.system.files import named_files

_RATES = ("precision", "recall", "f1")
_LEVEL, _LISTED = 0.05, 10


@reads_data
def evaluate(
    model_file: ModelFile,
    data: DataFile,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    *,
    against: Annotated[
        Path | None, Option(metavar="OLD", help="An earlier model to test this one against.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A table for the rows that the two differ on.")
    ] = None,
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
    options: dict[str, Any],
) -> None:
    """Score a model on labelled text that it was not trained on."""
    scores = sktext.evaluate_model(model_file, data, **options)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_scores(scores)
        print_levels(scores.get("levels", []))
        if "coverage" in scores and (against is None or "target" in scores):
            _print_coverage(scores)
        if against is not None:
            _print_contrast(scores["against"], against)
    note(*(f"Wrote {path}." for path in (out, report) if path is not None))


@reads_data
def compare(
    data: DataFile,
    models: Annotated[
        list[str] | None,
        Option("--models", "-m", help=f"Names, with commas. [default: {','.join(DEFAULT_MODELS)}]"),
    ] = None,
    *,
    cv: Annotated[int, Option(min=2, help="The number of folds.")] = 5,
    metric: Annotated[
        str, Option(help="accuracy, balanced_accuracy, macro_f1 or micro_f1.")
    ] = "accuracy",
    group_column: Annotated[
        str | None, Option(help="Rows that share a value in this column stay in one fold.")
    ] = None,
    time_limit: FoldSeconds = None,
    report: ReportFile = None,
    cache: Annotated[
        Path | None, Option(help="A folder for finished folds, so that a second run resumes.")
    ] = None,
    extra_column: ExtraColumns = None,
    encoder: Encoder = None,
    language: Language = None,
    id_column: IdColumn = None,
    overwrite: Overwrite = False,
    options: dict[str, Any],
) -> None:
    """Cross-validate several models on the same folds, and rank them."""
    from sktext.evaluation.report.wording import leaderboard, verdict

    names = [name for given in models or DEFAULT_MODELS for name in given.replace(",", " ").split()]
    table = sktext.compare_models(data, list(dict.fromkeys(names)), **options)
    columns, rows = leaderboard(table)
    print_table([columns[0], *(f">{name}" for name in columns[1:])], rows)
    print(f"\n{verdict(table, metric)}")
    if report is not None:
        note(f"Wrote {report}.")


@reads_data
def audit(
    data: DataFile,
    out: TableFile = None,
    overwrite: Overwrite = False,
    *,
    model: Annotated[
        str | None,
        Option("--model", "-m", help="The model that checks the labels. See sktext models."),
    ] = None,
    cv: Annotated[
        int | None,
        Option(min=2, help="The number of folds. [default: 10; 5 for another model or many rows]"),
    ] = None,
    time_limit: FoldSeconds = None,
    encoder: Encoder = None,
    settings: Settings = None,
    extra_column: ExtraColumns = None,
    options: dict[str, Any],
) -> None:
    """List the rows whose labels look wrong, the most doubtful first."""
    check_table_output(out, [data, named_files(*options["settings"].values())], options, overwrite)
    suspects = sktext.audit_labels(data, **options)
    put_table(out, list(suspects), suspects.to_numpy(object), options.get("label_separator"))
    advice = (
        f" Of those, {suspects.iloc[:, -1].notna().sum():,} have a copy with another label. Read "
        "from the top, and stop where the labels turn out right."
    )
    n_found, n_rows = len(suspects), suspects.attrs["rows"]
    note(f"Rows to check: {n_found:,} of {n_rows:,}.{advice if n_found else ''}")


def describe_baseline(labels: list[str], accuracy: float) -> str:
    answer = ", ".join(map(repr, labels)) or "no label"
    return f"majority baseline {accuracy:.4f}, by always answering {answer}"


def print_levels(levels: list[dict[str, Any]]) -> None:
    for row in levels:
        print(
            f"level {row['level']}: accuracy {row['accuracy']:.4f}, macro-F1 "
            f"{row['macro_f1']:.4f}, in {row['classes']:,} classes"
        )


def _print_scores(scores: dict[str, Any]) -> None:
    rows = [
        [label, *(f"{figures[rate]:.4f}" for rate in _RATES), figures["support"]]
        for label, figures in scores["classes"].items()
    ]
    macro = ["macro average", *(f"{scores[f'macro_{rate}']:.4f}" for rate in _RATES), ""]
    print_table(["class", ">precision", ">recall", ">F1", ">rows"], [*rows, [], macro])
    print(f"\naccuracy {scores['accuracy']:.4f} on {scores['rows']:,} rows")
    if 0 < (n_rest := scores.get("trained_on", {}).get("the_rest", 0)) < scores["rows"]:
        rest = scores["trained_on"]["accuracy_on_the_rest"]
        print(f"accuracy {rest:.4f} on {n_rest:,} rows that the model was not trained on")
    print(escape(describe_baseline(**scores["baseline"])))
    if "micro_f1" in scores:
        print(f"micro-F1 {scores['micro_f1']:.4f}")


def _print_contrast(found: dict[str, Any], old: Path) -> None:
    print(f"\nAgainst {escape(old)}, on {found['rows']:,} rows:")
    for metric, name in (("accuracy", "accuracy"), ("macro_f1", "macro-F1")):
        print(f"{name} {found['old'][metric]:.4f} before, {found['new'][metric]:.4f} now")
    low, high = found["interval"]
    verdict = "The new model is " + ("better" if found["difference"] > 0 else "worse")
    verdict = verdict if found["p_value"] < _LEVEL else "These rows do not show which is better"
    print(
        f"{verdict}: accuracy {found['difference']:+.4f} (95% interval {low:+.4f} to {high:+.4f}, "
        f"p = {found['p_value']:.3f}).\n"
    )
    if worse := found["worse"]:
        print(f"Classes with a lower F1: {len(worse):,}.")
        rows = [
            [c["label"], c["rows"], f"{c['old_f1']:.4f}", f"{c['new_f1']:.4f}", is_sure]
            for c in worse[:_LISTED]
            for is_sure in ["yes" if c["p_value"] < _LEVEL else "no"]
        ]
        print_table(["class", ">rows", ">F1 before", ">F1 now", "more than noise"], rows)
        print()
    changed = found["changed"]
    print(f"Rows changed: {len(changed):,}; {found['fixed']:,} fixed, {found['broken']:,} broken.")
    if changed:
        shown = ([*{**row, "text": row["text"][:60]}.values()] for row in changed[:_LISTED])
        print_table(list(changed[0]), shown)
    if len(changed) > _LISTED:
        print("--out writes them all.")


def _print_coverage(scores: dict[str, Any]) -> None:
    print(f"calibration error {scores['calibration_error']:.4f}\n")
    rows = [
        [f"{point['threshold']:.4f}", f"{point['answered']:.1%}", f"{point['accuracy']:.4f}"]
        for point in scores["coverage"]
    ]
    print_table([">--min-confidence", ">rows answered", ">accuracy on them"], rows)
    if "target" not in scores:
        print("\nNew rows may fall short of these. For a guarantee, give --target-accuracy.")
    else:
        use = scores["target"] and f"Use --min-confidence {scores['target']['threshold']:.4f}. "
        print(f"\n{use or ''}{scores['guarantee']}")
