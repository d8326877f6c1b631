"""``sktext export``."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from sktext.cli.inputs import read_texts
from sktext.cli.model_files import load_model
from sktext.cli.options import ModelFile, reads_data
from sktext.cli.terminal import escape
from sktext.datasets.tables import ReadOptions

_MOST_CHECKED = 1_000


@reads_data
def export(
    model_file: ModelFile,
    out: Annotated[Path, Option("--out", "-o", help="The folder to write.")],
    int8: Annotated[bool, Option("--int8", help="Store each weight in one byte.")] = False,
    min_confidence: Annotated[
        float | None, Option(help="The default for predict's option of that name.")
    ] = None,
    check_on: Annotated[
        Path | None, Option(help="A file of texts, on up to 1,000 of which to compare answers.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a fast or encoder model as ONNX, to run with no sktext, torch or pickle."""
    from sktext.export.folder import NotExportableError, export_model
    from sktext.runtime.config import GRAPH, TOKENIZER, read_config

    if model_file.is_dir():
        raise ValueError(f"{model_file} is a folder. Give a file that train or distill saved.")
    model, texts = load_model(model_file), None
    if check_on is not None:
        texts = read_texts(check_on, reading, model)
        texts = texts.sample(min(len(texts), _MOST_CHECKED), random_state=0)
    try:
        export_model(model, out, int8=int8, min_confidence=min_confidence, check_on=texts)
    except NotExportableError as error:
        raise NotExportableError(error.args[0], shlex.quote(str(model_file))) from None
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
