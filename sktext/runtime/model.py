"""An exported model, from raw texts to labels."""

import json
import reprlib
import struct
from collections.abc import Iterable, Iterator, Mapping, Set
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sktext.runtime.config import (
    BUILT_IN,
    CONFIG,
    GRAPH,
    TOKENIZER,
    damaged,
    read_checked,
    read_config,
)
from sktext.runtime.tokens import open_tokenizer
from sktext.system.extras import require_extra

_TEXTS_AT_ONCE = 1_024
# Padded tokens in one run of the graph: few enough that its work stays in the processor's cache.
_TOKENS_AT_ONCE = 2_048


def load_exported(folder: str | PathLike[str], *, n_threads: int | None = None) -> "ExportedModel":
    """Open a folder that `export_model` wrote. No code in it is run.

    Parameters
    ----------
    folder : path
    n_threads : int, optional
        onnxruntime's threads. By default one for `fast`, and one a core for an encoder.

    Returns
    -------
    ExportedModel
        With `classes_`, `predict` and `predict_proba`, which answer as the model did.

    See Also
    --------
    export_model : Writes the folder.

    Examples
    --------
    >>> from sktext import export_model, load_exported, make_recipe
    >>> model = make_recipe("fast").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> load_exported(export_model(model, "model")).predict(["好吃"]).tolist()
    ['good']
    """
    return ExportedModel(Path(folder), n_threads)


class ExportedModel:
    """What `load_exported` returns. Any number of threads may share one.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.
    record_ : dict
        What the model was trained on, as `train_model` records it.
    config : dict
        The folder's ``config.json``.
    """

    def __init__(self, folder: Path, n_threads: int | None = None) -> None:
        is_whole = isinstance(n_threads, int | np.integer) and not isinstance(n_threads, bool)
        if n_threads is not None and not (is_whole and n_threads > 0):
            raise ValueError(f"n_threads must be None or a whole number from 1; got {n_threads!r}.")
        self.config = config = read_config(folder)
        require_extra("onnxruntime", "export", "Running an exported model")
        import onnxruntime

        options, is_fast = onnxruntime.SessionOptions(), config["model"] == "fast"
        options.intra_op_num_threads = int(n_threads or is_fast)
        options.log_severity_level = 4
        graph, tokenizer = (read_checked(folder, name, config) for name in (GRAPH, TOKENIZER))
        try:
            self._encode, self._padding_id = open_tokenizer(tokenizer, of_characters=is_fast)
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # neither library raises anything narrower
            raise ValueError(
                f"{folder} cannot be opened ({error}). Upgrade onnxruntime and tokenizers, or "
                "export again."
            ) from None
        self._shapes = {output.name: output.shape[1:] for output in self._session.get_outputs()}
        if self._shapes.get("probabilities") != [len(config["classes"])]:
            raise damaged(folder, f"{CONFIG} does not list as many classes as {GRAPH} has")
        built_in = self._session.get_modelmeta().custom_metadata_map
        for name in built_in.keys() & BUILT_IN:
            if json.dumps(config.get(name)) != built_in[name]:
                was = json.dumps(json.loads(built_in[name]), ensure_ascii=False)
                raise ValueError(
                    f'"{name}" is built into {folder / GRAPH}, so {CONFIG} cannot change it. Set '
                    f"it back to {was}, or export another model."
                )
        self._arguments = folder.absolute(), n_threads
        # An unknown label of "other" must not turn integer classes into strings.
        is_mixed = len(set(map(type, config["classes"]))) > 1
        self.classes_ = np.array(config["classes"], object if is_mixed else None)
        self.label_form_, self.record_ = config["labels"], config["record"]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, for texts or a DataFrame of `text` and `title`."""
        return self._run("probabilities", X).astype(float)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label, or its labels in the form that the model was fitted with."""
        probabilities = self._run("probabilities", X)
        if self.label_form_ == "single":
            return self.classes_[probabilities.argmax(axis=1)]
        chosen = probabilities > self.config["label_threshold"]
        if self.label_form_ == "matrix":
            return chosen.astype(int)
        return np.fromiter((self.classes_[row].tolist() for row in chosen), object, len(chosen))

    def novelty(self, X: Any) -> np.ndarray:
        """Return how strange each text is, as the exported `OpenSetClassifier` did."""
        if "novelty" not in self._shapes:
            raise ValueError("Only the export of an OpenSetClassifier has a novelty score.")
        return self._run("novelty", X).astype(float)

    def _run(self, output: str, X: Any) -> np.ndarray:
        texts = _read_texts(X, self.config["title_separator"])
        if len(texts) == 1:
            return self._run_graph(output, np.array(self._encode(texts), np.int64))
        answers = np.empty((len(texts), *self._shapes[output]), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            encoded = self._encode(texts[start : start + _TEXTS_AT_ONCE])
            for rows in _batch_by_length(list(map(len, encoded))):
                ids = _pad([encoded[row] for row in rows], self._padding_id)
                answers[start:][rows] = self._run_graph(output, ids)
        return answers

    def _run_graph(self, output: str, ids: np.ndarray) -> np.ndarray:
        return self._session.run([output], {"input_ids": ids})[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process opens the folder for itself."""
        return ExportedModel, self._arguments

    def __repr__(self) -> str:
        return f"load_exported({str(self._arguments[0])!r})"


def _batch_by_length(lengths: list[int]) -> Iterator[list[int]]:
    """Each batch's rows, the longest first."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        size = max(_TOKENS_AT_ONCE // (lengths[order[0]] + 1), 1)
        yield order[:size]
        del order[:size]


def _pad(encoded: list[list[int]], padding_id: int) -> np.ndarray:
    width = len(encoded[0])
    padding, flat = [padding_id] * width, []
    for ids in encoded:
        flat += ids
        flat += padding[len(ids) :]
    # struct reads Python's integers several times as fast as NumPy does.
    packed = struct.pack(f"{len(flat)}q", *flat)
    return np.frombuffer(packed, np.int64).reshape(len(encoded), width)


def _read_texts(X: Any, title_separator: str) -> list[str]:
    """Take the forms of X that the estimators take."""
    if type(X) is list:
        return _check_strings(X)
    if not isinstance(X, str | bytes | tuple | np.ndarray):
        # Only here is pandas imported, for whoever has a table already.
        from sktext.base.inputs import as_pandas

        X = as_pandas(X)
    columns = list(getattr(X, "columns", []))
    if {"text", "title"} <= set(columns):
        parts = (X[name].astype(object).where(X[name].notna(), "") for name in ("title", "text"))
        titles, texts = (_check_strings(part.tolist()) for part in parts)
        return [f"{a}{title_separator}{b}" if a else b for a, b in zip(titles, texts, strict=True)]
    if "text" in columns or len(columns) == 1:
        X = X["text" if "text" in columns else columns[0]]
    elif columns:
        raise ValueError(
            "A DataFrame needs one column, or a column named 'text' (and optionally 'title'); "
            f"this one has {reprlib.repr(columns)}. Select or rename the text column."
        )
    if isinstance(X, str | bytes):
        raise ValueError("Expected a list of texts, but got a single string. Pass [text].")
    if not isinstance(X, Iterable) or isinstance(X, Mapping | Set):
        raise ValueError(
            f"Expected a list, array, Series or DataFrame of texts; got {type(X).__name__}."
        )
    if isinstance(X, np.ndarray):
        return _check_strings((X[:, 0] if X.shape[1:] == (1,) else X).tolist())
    return _check_strings(list(X))


def _check_strings(rows: list[Any]) -> list[str]:
    for position, row in enumerate(rows):
        if not isinstance(row, str):
            raise ValueError(
                f"Row {position} of X is {reprlib.repr(row)}, not a text. Give each row as one "
                "string, and a missing one as ''."
            )
    return rows
