"""``sktext explain``."""

import json
import sys
from typing import Annotated, Any

from rich.console import Console
from rich.text import Text
from typer import Option

from sktext.cli.inputs import InputFiles, Source, Texts
from sktext.cli.model_files import load_model
from sktext.cli.options import ModelFile, reads_data
from sktext.cli.terminal import encodable, escape
from sktext.datasets.tables import ReadOptions

_CHUNK_ROWS = 16


@reads_data
def explain(
    model_file: ModelFile,
    inputs: InputFiles = None,
    texts: Texts = None,
    label: Annotated[str | None, Option(help="The class to explain, if not the likeliest.")] = None,
    method: Annotated[str, Option(help="auto, contributions, attention or occlusion.")] = "auto",
    top: Annotated[int, Option(min=1, help="How many spans to list.")] = 5,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each text.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Show which parts of each text drove its prediction."""
    from sktext.evaluation.explain import explain

    source, model = Source(inputs, texts, reading), load_model(model_file)
    with source.open(model) as reader:
        for _, X in source.batches(reader, model, _CHUNK_ROWS):
            for explanation in explain(model, X, label=label, method=method):
                (_print_json if as_json else _print_marked)(explanation, top)


def _print_marked(explanation: Any, top: int) -> None:
    marked = explanation.__rich__()
    if encodable(marked.plain) != marked.plain:
        marked = Text(encodable(marked.plain))
    Console(file=sys.stdout, soft_wrap=True).print(marked)
    for span in explanation.top(top):
        print(escape(f"{span.weight:8.3f}  {span.text}"))
    print()


def _print_json(explanation: Any, top: int) -> None:
    fields = ("text", "start", "end", "weight")
    spans = [{name: getattr(span, name) for name in fields} for span in explanation.top(top)]
    columns = [column._asdict() for column in explanation.columns]
    print(json.dumps(vars(explanation) | {"spans": spans, "columns": columns}))
