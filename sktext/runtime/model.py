"""An exported model, from raw texts to labels."""

import json
import reprlib
import struct
from collections.abc import Callable, Iterator
from functools import partial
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
from sktext.system.extras import require_extra

_TEXTS_AT_ONCE = 1_024
# Padded tokens in one run of the graph: few enough that its work stays in the processor's cache.
_TOKENS_AT_ONCE = 2_048
Encode = Callable[[list[str]], list[list[int]]]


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
    """Take the forms of X that the estimators take. Lists and arrays need no pandas."""
    if isinstance(X, str | bytes):
        raise ValueError("Expected a list of texts, but got a single string. Pass [text].")
    if isinstance(X, np.ndarray):
        X = (X[:, 0] if X.shape[1:] == (1,) else X).tolist()
    if isinstance(X, list | tuple):
        for position, row in enumerate(X):
            if not isinstance(row, str):
                raise ValueError(
                    f"Row {position} of X is {reprlib.repr(row)}, not a text. Give each row as one "
                    "string, and a missing one as ''."
                )
        return list(X)
    from sktext.base.inputs import as_pandas, check_texts, check_titled_texts, has_titles

    if not has_titles(X := as_pandas(X)):
        return check_texts(X)
    pairs = zip(*check_titled_texts(X), strict=True)
    return [f"{title}{title_separator}{text}" if title else text for title, text in pairs]


def open_tokenizer(content: bytes, of_characters: bool) -> tuple[Encode, int]:
    """Return a function that encodes texts without padding them, and the id to pad with."""
    from tokenizers import Tokenizer

    settings = json.loads(content)
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings | {"padding": None}))
    # From tokenizers 1.0 on, only a compiled one encodes.
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    encode: Encode = partial(encode_texts, tokenizer)
    if of_characters:
        encode = _with_ascii_table(encode, (settings["truncation"] or {}).get("max_length"))
    return encode, settings["padding"]["pad_id"]


def encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    encode = getattr(tokenizer, "encode_batch_fast", None) or tokenizer.encode_batch
    try:
        encodings = encode(texts)
    except (TypeError, ValueError):
        # tokenizers refuses the lone surrogates that JSON can hold.
        encodings = encode([text.encode(errors="replace").decode() for text in texts])
    return [encoding.ids for encoding in encodings]


def _with_ascii_table(encode: Encode, max_length: int | None) -> Encode:
    """Look up ASCII texts in a table of the tokenizer's own answers, which is far quicker.

    In the tokenizer of `fast`, the only ASCII characters that affect each other are spaces in a
    row. Its alphabet is in order, so their ids fit in a byte.
    """
    found = encode([chr(number) for number in range(128)])
    table = bytes(ids[0] if ids else 0 for ids in found).ljust(256)
    dropped = bytes(number for number, ids in enumerate(found) if not ids)
    two_spaces = b"  ".translate(table)

    def look_up(text: str) -> list[int]:
        ids = text.encode().translate(table, dropped)
        while two_spaces in ids:
            ids = ids.replace(two_spaces, two_spaces[:1])
        return list(ids[:max_length])

    def encode_quickly(texts: list[str]) -> list[list[int]]:
        others = [text for text in texts if not text.isascii()]
        encoded = iter(encode(others) if others else ())
        return [look_up(text) if text.isascii() else next(encoded) for text in texts]

    return encode_quickly
