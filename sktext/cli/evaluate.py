"""``sktext evaluate``."""

import json
from typing import Annotated, Any

from typer import Option

from sktext.cli.model_files import load_model, model_input
from sktext.cli.options import DataFile, ModelFile, reads_data
from sktext.cli.terminal import note, print_table
from sktext.datasets.tables import ReadOptions

_RATES = ("precision", "recall", "f1")


@reads_data
def evaluate(
    model_file: ModelFile,
    data: DataFile,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled text that it was not trained on."""
    from sktext.datasets.corpus import read_corpus
    from sktext.reporting.scores import score_model

    model = load_model(model_file)
    corpus = read_corpus(data, reading)
    scores = score_model(model, model_input(model, corpus), corpus["label"].tolist())
    if unseen := scores["unseen_labels"]:
        listed = ", ".join(
            f"{label!r} ({count} rows)" for label, count in list(unseen.items())[:10]
        )
        note(f"warning: the model never saw {len(unseen)} labels, which count as errors: {listed}")
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_scores(scores)


def _print_scores(scores: dict[str, Any]) -> None:
    rows = [
        [label, *(f"{figures[rate]:.4f}" for rate in _RATES), figures["support"]]
        for label, figures in scores["classes"].items()
    ]
    macro = ["macro average", *(f"{scores[f'macro_{rate}']:.4f}" for rate in _RATES), ""]
    print_table(["class", ">precision", ">recall", ">F1", ">rows"], [*rows, [], macro])
    print(f"\naccuracy {scores['accuracy']:.4f} on {scores['rows']:,} rows")
    if "micro_f1" in scores:
        print(f"micro-F1 {scores['micro_f1']:.4f}")
