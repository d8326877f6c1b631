"""The commands for a model in service: count, monitor and serve."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import sktext
from sktext.cli.options import (
    Encoder,
    Language,
    ModelFile,
    Overwrite,
    Scheduler,
    TableFile,
    Workers,
    reads_data,
)
from sktext.cli.terminal import escape, note, print_table

NewRows = Annotated[Path, Argument(metavar="DATA", help="A file, or a folder of shards.")]
ReferenceFile = Annotated[
    Path | None, Option(help="Labelled rows that the model never saw, in place of its record.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]

# 1 and 2 are for errors.
_DRIFTED = 3
_LISTED = 8


@reads_data
def count(
    model_file: ModelFile,
    data: NewRows,
    as_json: AsJson = False,
    *,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN[:PERIOD]", help="A period is day, week, month, quarter or year."),
    ] = None,
    sample: Annotated[
        Path | None, Option(help="Random rows of DATA with labels, to hold under any drift.")
    ] = None,
    reference: ReferenceFile = None,
    confidence: Annotated[float, Option(help="How often an interval holds the true count.")] = 0.9,
    out: TableFile = None,
    report: Annotated[Path | None, Option(help="An HTML file to write, with charts.")] = None,
    language: Language = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    options: dict[str, Any],
) -> None:
    """Count each class's rows, corrected for the model's mistakes."""
    table = sktext.count_classes(model_file, data, **options)
    records = table.to_dict("records")
    if as_json:
        print(json.dumps(records, indent=2))
    elif out is None:
        forms = dict.fromkeys(["count", "low", "high", "predicted"], ",") | {"share": ".1%"}
        rows = [[format(cell, forms.get(name, "")) for name, cell in r.items()] for r in records]
        print_table([f">{name}" if name in forms else name for name in table], rows)
        print(f"\nThe true count lies between low and high {confidence:.0%} of the time.")
    if "change" in table and not as_json:
        n_changes = (table["change"] != "").sum()
        print(f"Changes from one period to the next that are more than noise: {n_changes:,}.")
    note(*(f"Wrote {path}." for path in (out, report) if path is not None))


@reads_data
def monitor(
    model_file: ModelFile,
    data: NewRows,
    as_json: AsJson = False,
    *,
    reference: ReferenceFile = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A table to write, of random rows to label.")
    ] = None,
    rows: Annotated[int, Option(help="How many of those.")] = 200,
    encoder: Encoder = None,
    overwrite: Overwrite = False,
    options: dict[str, Any],
) -> None:
    """Tell whether new texts have drifted from the model's. If so, the exit status is 3."""
    drift = sktext.check_drift(model_file, data, **options)
    if as_json:
        print(json.dumps(drift.to_dict(), indent=2))
    else:
        _print_drift(drift)
    if out is not None:
        note(
            f"Wrote {out}. Label all of its {len(drift.to_label):,} rows, and give it to sktext "
            "evaluate, or to sktext count as --sample."
        )
    elif drift.estimated_accuracy is None and not as_json:
        note("To measure the accuracy, add --out rows.xlsx, and label those rows.")
    if drift.drifted:
        raise Exit(_DRIFTED)


def _print_drift(drift: Any) -> None:
    print(f"{'Drift' if drift.drifted else 'No drift found'} in {drift.n_rows:,} rows.")
    for reason in drift.reasons.values():
        print(escape(f"- {reason}"))
    if drift.estimated_accuracy is None:
        print(f"\nThe accuracy cannot be estimated. {drift.accuracy_note}")
    else:
        print(
            f"\nExpect an accuracy of {drift.estimated_accuracy:.1%}, against "
            f"{drift.reference_accuracy:.1%} on held-out rows. {drift.accuracy_note}"
        )
    tables = {"word": drift.words} | (
        {"class": drift.classes} if "classes" in drift.reasons else {}
    )
    for name, table in tables.items():
        if len(table):
            print()
            listed = table.head(_LISTED).itertuples(index=False)
            rows = [[key, f"{before:.1%}", f"{now:.1%}"] for key, before, now in listed]
            print_table([name, ">before", ">now"], rows)
    for group in drift.groups.head(_LISTED).to_dict("records"):
        about = f"{group['rows']:,} rows with {', '.join(group['keywords'])}"
        print("\n" + escape(f"Perhaps a new class: {about}, mostly called {group['prediction']}."))
        for example in group["examples"]:
            print(escape(f"  {example[:100]}"))


def serve(
    model_file: ModelFile,
    host: Annotated[str, Option(help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free one.")] = 8000,
    token: Annotated[
        str | None,
        Option(envvar="SKTEXT_TOKEN", help="What clients send as a bearer token. Best not typed."),
    ] = None,
    top_k: Annotated[int | None, Option(help="Give this many labels, the likeliest first.")] = None,
    min_confidence: Annotated[float | None, Option(help="Mark less sure texts for review.")] = None,
) -> None:
    """Answer texts over HTTP, until Ctrl-C or SIGTERM."""
    from sktext.web import service

    def announce(address: str) -> None:
        note(f"Serving {model_file} at {address}. Its routes are described at {address}/docs.")

    # Being told to stop is how a server ends, and no failure.
    with suppress(KeyboardInterrupt, SystemExit):
        service.serve(
            model_file, host, port, token, announce, top_k=top_k, min_confidence=min_confidence
        )
    note("Stopped.")
