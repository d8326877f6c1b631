"""Exporting a model: writing its folder, checking it, and putting it in place."""

import json
import os
import reprlib
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sktext
from sktext.base.abilities import Ability, can
from sktext.base.inputs import check_texts
from sktext.base.record import read_record
from sktext.compose.nesting import all_steps
from sktext.compose.scores import answer, classes_of, label_rule
from sktext.evaluation.triage import check_share
from sktext.export.readme import compose_readme
from sktext.recipes import display_name
from sktext.runtime.model import (
    BUILT_IN,
    CONFIG,
    EDITABLE,
    GRAPH,
    PENDING,
    README,
    TOKENIZER,
    ExportedModel,
    are_classes,
    read_config,
    write_config,
)
from sktext.system.extras import require_extra
from sktext.system.messages import warn

_FILES = (GRAPH, TOKENIZER, README, CONFIG)
_TOLERANCE = 1e-4
# For int8: the mean of each text's largest difference, and the share of labels that may change.
_INT8_TOLERANCE, _INT8_CHANGES = 0.1, 0.02
_SENTENCES = [
    "I would like to know why it has not arrived yet, and what you can do about that.",
    "这个问题我们已经说了很多次，为什么到现在还是没有人来解决？",
    "ＮＢＡ 2024年 iPhone café Привет 😀\t[PAD] [SEP]\n",
]


def export_model(
    model: Any,
    folder: str | PathLike[str],
    *,
    int8: bool = False,
    min_confidence: float | None = None,
    check_on: Any = None,
) -> Path:
    """Write a folder that runs with no sktext, torch or pickle.

    It holds ``model.onnx``, ``tokenizer.json``, ``config.json`` and a README with the lines that
    run it. Nothing is put in place unless its answers are the model's.

    Parameters
    ----------
    model : fitted classifier
        The recipe `fast` or `encoder`, alone or in a `DistilledClassifier`, an
        `OpenSetClassifier` or a search. Distil any other model first.
    folder : path
        An earlier export there is replaced, but for its files' permissions and the settings that
        you edited in its ``config.json``. No other file is touched.
    int8 : bool, default=False
        Store the weights in a byte each, which also makes a BERT quicker. Probabilities then differ
        slightly from the model's.
    min_confidence : float, optional
        Saved as the folder's default for `triage` and ``sktext predict``.
    check_on : texts, or a DataFrame with `text` and optionally `title`, optional
        Real texts to compare the answers on, besides some made-up ones. None is saved.

    Returns
    -------
    Path
        The folder.

    See Also
    --------
    load_exported : Opens the folder.
    DistilledClassifier : Turns any other model into one that can be exported.

    Examples
    --------
    >>> from sktext import export_model, make_recipe
    >>> model = make_recipe("fast").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> sorted(file.name for file in export_model(model, "model").iterdir())
    ['README.md', 'config.json', 'model.onnx', 'tokenizer.json']
    """
    folder = Path(folder)
    if not isinstance(int8, bool | np.bool_):
        raise ValueError(f"int8 must be True or False; got {int8!r}.")
    if min_confidence is not None:
        check_share("min_confidence", min_confidence)
    if not hasattr(model, "fit"):
        raise ValueError(f"model must be a fitted classifier; got {reprlib.repr(model)}.")
    texts, classes = [] if check_on is None else check_texts(check_on), classes_of(model).tolist()
    parts = _find_parts(model)
    if not are_classes(classes):
        raise ValueError(
            f"An export's classes are strings, numbers or booleans, but these are "
            f"{reprlib.repr(classes)}. Fit the model on labels converted with str."
        )
    learnt = dict(zip(("label_threshold", "min_labels"), label_rule(model), strict=True))
    config = {
        "sktext": sktext.__version__,
        "model": parts.kind,
        "int8": bool(int8),
        "classes": classes,
        "labels": parts.classifier.label_form_,
        "title_separator": "\n",
        **learnt,
        "learnt": learnt,
        "min_confidence": None,
        "unknown_label": None,
        "novelty_threshold": None,
        "record": read_record(model),
    }
    if parts.open_set is not None:
        threshold = parts.open_set.threshold_
        config["unknown_label"] = classes[parts.open_set.unknown_index_]
        config["novelty_threshold"] = threshold if np.isfinite(threshold) else None
    for package in ("onnx", "onnxruntime"):
        require_extra(package, "export", "Exporting a model")
    edited = _earlier_settings(folder)
    if min_confidence is not None:
        edited["min_confidence"] = float(min_confidence)
    with _drafting(folder) as draft:
        made_up = make_up_texts(_write_files(draft, parts, config), classes)
        config["check"] = compare_answers(model, ExportedModel(draft), made_up, texts)
        write_config(draft, config | edited)
    return folder


class NotExportableError(ValueError):
    def __str__(self) -> str:
        return (
            f"Only the models fast and encoder can be exported, and this is {self.args[0]}. Teach "
            "a fast one with distill_model, and export that."
        )


class _Parts(NamedTuple):
    kind: str
    classifier: Any
    scale: float = 1.0  # of its scores
    open_set: Any = None


def _find_parts(model: Any) -> _Parts:
    """Look through whatever leaves the answers as they are."""
    *earlier, last = all_steps(model)
    if isinstance(last, sktext.FastClassifier):
        parts = _Parts("fast", last)
    elif isinstance(last, sktext.DistilledClassifier):
        parts = _find_parts(last.student_)
        parts = parts._replace(scale=parts.scale * last.temperature_)
    elif can(last, Ability.OPEN_SET):
        parts = _find_parts(last.estimator_)._replace(open_set=last)
    elif can(last, Ability.TUNES_ENCODER):
        parts = _Parts("encoder", last)
    elif can(last, Ability.WRAPS):
        raise NotExportableError(f"a {type(last).__name__} around {display_name(last)}")
    else:
        raise NotExportableError(display_name(model))
    if earlier:
        raise NotExportableError("a pipeline with steps before its classifier")
    return parts


def _write_files(folder: Path, parts: _Parts, config: dict[str, Any]) -> Any:
    """Return the tokenizer. Only an encoder's export imports torch."""
    from sktext.export.graph import Graph, add_fast, add_open_set

    graph = Graph(config["int8"])
    if parts.kind == "fast":
        inner = add_fast(graph, parts.classifier)
    else:
        from sktext.export.encoder import add_encoder

        inner = add_encoder(graph, parts.classifier)
    if parts.scale != 1:
        inner = inner._replace(scores=graph.Mul(inner.scores, float(parts.scale)))
    scores, novelty = inner.scores, dict[str, Any]()
    if parts.open_set is not None:
        scores, name = add_open_set(graph, parts.open_set, inner)
        novelty = {"novelty": (name, [])}
    probabilities = (graph.Softmax if config["labels"] == "single" else graph.Sigmoid)(scores)
    written = graph.finish({"probabilities": (probabilities, [len(config["classes"])]), **novelty})
    for name in BUILT_IN:
        written.metadata_props.add(key=name, value=json.dumps(config[name]))
    (folder / GRAPH).write_bytes(written.SerializeToString())
    # On one line, so that a checkout that changes line ends leaves its digest valid.
    (folder / TOKENIZER).write_bytes(inner.tokenizer.to_str().encode())
    (folder / README).write_bytes(compose_readme(config).encode())
    write_config(folder, config)
    return inner.tokenizer


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files go to `folder` if all goes well.

    One rename makes them the export, so a kill at any moment leaves the old one or the new.
    """
    target = folder.resolve()
    draft = (target if target.exists() else target.parent) / f".{secrets.token_hex(4)}.part"
    try:
        draft.mkdir(0o700 if target.exists() else 0o777)
    except OSError as error:
        raise ValueError(
            f"{folder} cannot be written ({error.strerror}). Create the folder that it goes in, "
            "or choose another."
        ) from None
    try:
        yield draft
        for name in _FILES:
            with (draft / name).open("ab") as file:
                os.fsync(file.fileno())
            if (target / name).exists():
                shutil.copymode(target / name, draft / name)
        if target.exists():
            _move_pending(target)
            shutil.copymode(target, draft)
        draft.rename(target / PENDING if target.exists() else target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        _move_pending(target)


def _move_pending(folder: Path) -> None:
    """The configuration is last, so that it never vouches for files that are not yet in place."""
    if (pending := folder / PENDING).is_dir():
        try:
            for name in _FILES:
                if (pending / name).exists():
                    (pending / name).replace(folder / name)
            pending.rmdir()
        except (KeyboardInterrupt, SystemExit):
            _move_pending(folder)
            raise


def _earlier_settings(folder: Path) -> dict[str, Any]:
    """What a user may have set in an export that is there. Refuse to replace anything else."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Give the name of a folder to write.")
    if not (taken := [name for name in _FILES if (folder / name).exists()]):
        return {}
    try:
        config = read_config(folder)
    except ValueError:
        raise ValueError(
            f"{folder} holds {taken[0]}, but is not an export that this sktext can read, so it is "
            "left alone. Choose another folder."
        ) from None
    # What the earlier model learnt is no guide for this one.
    return {name: config[name] for name in EDITABLE if config[name] != config["learnt"].get(name)}


def make_up_texts(tokenizer: Any, classes: list[Any]) -> list[str]:
    """Odd texts, and some of the model's own tokens, whatever its language."""
    rng, size = np.random.default_rng(0), tokenizer.get_vocab_size()
    drawn = [tokenizer.decode(rng.integers(size, size=n).tolist()) for n in range(2, 40, 3)]
    names = [str(label) for label in classes[:20]]
    return ["", " ", "\ud800\x00", *_SENTENCES, *names, *drawn, " ".join(drawn + _SENTENCES) * 3]


def compare_answers(
    model: Any, exported: ExportedModel, made_up: list[str], given: list[str]
) -> dict[str, Any]:
    """Refuse an export that answers differently, in a batch or alone. Return the figures."""
    texts = made_up + given
    expected, actual = answer(model, texts), answer(exported, texts)
    alone = np.vstack([exported.predict_proba([text]) for text in made_up])
    wanted = np.asarray(expected.probabilities)
    gaps = [actual.probabilities - wanted, alone - wanted[: len(alone)]]
    differences = abs(np.vstack(gaps)).max(axis=1)
    int8 = exported.config["int8"]
    worst = differences.mean() if int8 else differences.max()
    if not worst <= (_INT8_TOLERANCE if int8 else _TOLERANCE):
        remedy = "Export without int8." if int8 else "Upgrade onnxruntime, or deploy with joblib."
        raise ValueError(
            f"The export's probabilities differ from the model's by {worst:.2g}, so nothing was "
            f"written. {remedy}"
        )
    figures = {"texts": len(texts), "largest_difference": float(f"{differences.max():.2g}")}
    if given:
        same = (actual.chosen == expected.chosen).all(axis=1)[len(made_up) :].mean()
        figures["same_labels"] = round(float(same), 4)
        if int8 and same < 1 - _INT8_CHANGES:
            warn(f"int8 changed {1 - same:.1%} of the labels. Consider exporting without it.")
    return figures
