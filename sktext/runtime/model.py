"""An exported folder: its ``config.json``, the checks that it is whole, and running it."""

import hashlib
import json
import reprlib
import struct
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sktext.base.multilabel import choose_labels
from sktext.base.record import make_record, migrate_record
from sktext.system.extras import require_extra

_TEXTS_AT_ONCE = 1_024
# Padded tokens in one run of the graph: few enough that its work stays in the processor's cache.
_TOKENS_AT_ONCE, _LEAST_FILLED = 2_048, 0.85
Encode = Callable[[list[str]], list[list[int]]]
EXPORT_FORMAT = 2
CONFIG, GRAPH, TOKENIZER, README = "config.json", "model.onnx", "tokenizer.json", "README.md"
# A new export stands here, whole, until its files have replaced the old one's.
PENDING = ".pending"
# The settings that users may edit. The graph's metadata repeats those that they must not.
EDITABLE = ("label_threshold", "min_labels", "min_confidence")
BUILT_IN = ("classes", "labels", "title_separator", "unknown_label", "novelty_threshold")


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
    """What `load_exported` returns. Any number of threads may share one, and it pickles whole.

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
        config = read_config(folder)
        files = (_read_checked(folder, name, config) for name in (GRAPH, TOKENIZER))
        self._open(folder, n_threads, config, *files)

    def _open(
        self, folder: Path, n_threads: int | None, config: dict, graph: bytes, tokenizer: bytes
    ) -> None:
        self.config = config
        require_extra("onnxruntime", "export", "Running an exported model")
        import onnxruntime

        options, is_fast = onnxruntime.SessionOptions(), config["model"] == "fast"
        options.intra_op_num_threads = int(n_threads or is_fast)
        options.log_severity_level = 4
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
            raise _damaged(folder, f"{CONFIG} does not list as many classes as {GRAPH} has")
        built_in = self._session.get_modelmeta().custom_metadata_map
        for name in built_in.keys() & BUILT_IN:
            if json.dumps(config.get(name)) != built_in[name]:
                was = json.dumps(json.loads(built_in[name]), ensure_ascii=False)
                raise ValueError(
                    f'"{name}" is built into {folder / GRAPH}, so {CONFIG} cannot change it. Set '
                    f"it back to {was}, or export another model."
                )
        self._arguments = str(folder.absolute()), n_threads, config, graph, tokenizer
        # An unknown label of "other" must not turn integer classes into strings.
        is_mixed = len(set(map(type, config["classes"]))) > 1
        self.classes_ = np.array(config["classes"], object if is_mixed else None)
        self.label_form_, self.record_ = config["labels"], config["record"]

    @property
    def label_threshold_(self) -> float:
        return self.config["label_threshold"]

    @property
    def min_labels_(self) -> int:
        return self.config["min_labels"]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, for texts or a DataFrame of `text` and `title`."""
        return self._run("probabilities", X).astype(float)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label, or its labels in the form that the model was fitted with."""
        probabilities = self._run("probabilities", X)
        if self.label_form_ == "single":
            return self.classes_[probabilities.argmax(axis=1)]
        chosen = choose_labels(probabilities, self.label_threshold_, self.min_labels_)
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
            for rows in _batch_by_length(list(map(len, encoded)), self.config["model"] != "fast"):
                ids = _pad([encoded[row] for row in rows], self._padding_id)
                answers[start:][rows] = self._run_graph(output, ids)
        return answers

    def _run_graph(self, output: str, ids: np.ndarray) -> np.ndarray:
        return self._session.run([output], {"input_ids": ids})[0]

    def __getstate__(self) -> tuple[Any, ...]:
        """A worker gets the files themselves, since its machine may not have the folder."""
        return self._arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._open(Path(state[0]), *state[1:])

    def __repr__(self) -> str:
        return f"load_exported({self._arguments[0]!r})"


def _batch_by_length(lengths: list[int], is_dear: bool) -> Iterator[list[int]]:
    """Each batch's rows, the longest first. If a token `is_dear`, few of them are padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        size = max(_TOKENS_AT_ONCE // (lengths[order[0]] + 1), 1)
        if is_dear:
            size = sum(
                lengths[row] >= _LEAST_FILLED * lengths[order[0]] - 1 for row in order[:size]
            )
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
        encode = with_ascii_table(encode, (settings["truncation"] or {}).get("max_length"))
    return encode, settings["padding"]["pad_id"]


def encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    encode = getattr(tokenizer, "encode_batch_fast", None) or tokenizer.encode_batch
    try:
        encodings = encode(texts)
    except (TypeError, ValueError):
        # tokenizers refuses the lone surrogates that JSON can hold.
        encodings = encode([text.encode(errors="replace").decode() for text in texts])
    return [encoding.ids for encoding in encodings]


def with_ascii_table(encode: Encode, max_length: int | None) -> Encode:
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


def _is_share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def are_classes(value: Any) -> bool:
    """Whether these are different labels, of types that JSON keeps."""
    is_plain = isinstance(value, list) and set(map(type, value)) <= {str, int, bool, float}
    return is_plain and len(set(value)) == len(value)


def _is_record(value: Any) -> bool:
    columns = value.get("columns") if isinstance(value, dict) else None
    return (
        isinstance(columns, dict)
        and value.keys() >= make_record().keys()
        and all(isinstance(value[f"{kind}_separator"], str | None) for kind in ("label", "level"))
        and all(isinstance(names, list) for names in columns.values())
        and all(isinstance(name, str) for names in columns.values() for name in names)
    )


_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "model": (lambda value: value in ("fast", "encoder"), '"fast" or "encoder"'),
    "classes": (are_classes, "a list of different labels"),
    "labels": (lambda value: value in ("single", "lists", "matrix"), "single, lists or matrix"),
    "title_separator": (lambda value: isinstance(value, str), "a string"),
    "label_threshold": (_is_share, "a number from 0 to 1"),
    "min_labels": (lambda value: type(value) is int and value in (0, 1), "0 or 1"),
    "learnt": (lambda value: isinstance(value, dict), "as the export left it"),
    "min_confidence": (lambda value: value is None or _is_share(value), "null, or from 0 to 1"),
    "record": (_is_record, "as the model's training left it"),
    "sha256": (lambda value: isinstance(value, dict), "the digest of each file"),
}


def _damaged(folder: Path, cause: str) -> ValueError:
    return ValueError(f"The export {folder} is damaged: {cause}. Copy it again, or export again.")


def write_config(folder: Path, config: dict[str, Any]) -> None:
    """Write it beside the graph and the tokenizer, with their digests."""
    digests = {name: _digest((folder / name).read_bytes()) for name in (GRAPH, TOKENIZER)}
    whole = {"format": EXPORT_FORMAT, **config, "sha256": digests}
    text = json.dumps(whole, ensure_ascii=False, indent=2) + "\n"
    # A label's lone surrogate becomes the escape that JSON has for it.
    (folder / CONFIG).write_bytes(text.encode(errors="backslashreplace"))


def read_config(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}. Give the folder that sktext export wrote.")
    if not _locate(folder, CONFIG).is_file():
        raise ValueError(
            f"{folder} has no {CONFIG}. Give the whole folder that sktext export wrote."
        )
    try:
        config = json.loads(_locate(folder, CONFIG).read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"{CONFIG} is not JSON ({error})") from None
    if not (isinstance(config, dict) and type(config.get("format")) is int):
        raise ValueError(
            f"The {CONFIG} in {folder} has no format number, so it is not an export's. Give the "
            "folder that sktext export wrote."
        )
    if config["format"] > EXPORT_FORMAT:
        raise ValueError(
            f"{folder} was exported by a newer sktext, in format {config['format']}, but this one "
            f"reads formats up to {EXPORT_FORMAT}. Upgrade sktext to open it."
        )
    if isinstance(layout := config.pop("data_layout", None), dict):
        config["record"] = migrate_record({"data_layout_": layout}).get("record_", make_record())
    if config["format"] == 1:
        config = {"min_labels": 0, "learnt": {"label_threshold": 0.5, "min_labels": 0}} | config
    for name, (is_valid, allowed) in _FIELDS.items():
        if name not in config or not is_valid(config[name]):
            raise _damaged(folder, f'"{name}" in {CONFIG} must be {allowed}')
    # Format 1's graph doesn't repeat the classes, but those of one type were written in order.
    classes = config["classes"]
    was_sorted = config["labels"] != "matrix" and len(set(map(type, classes))) == 1
    if config["format"] == 1 and was_sorted and classes != sorted(classes):
        raise _damaged(folder, f'"classes" in {CONFIG} were changed, which gives wrong labels')
    return config


def _read_checked(folder: Path, name: str, config: dict[str, Any]) -> bytes:
    if not (file := _locate(folder, name)).is_file():
        raise _damaged(folder, f"{name} is missing")
    content = file.read_bytes()
    if _digest(content) != config["sha256"].get(name):
        raise _damaged(folder, f"{name} was cut short or changed, or is another export's")
    return content


def _locate(folder: Path, name: str) -> Path:
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
