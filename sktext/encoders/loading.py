"""Loading an encoder and its settings, from the hub, a folder or a saved model's files."""

import json
import pickle
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import nn

from sktext.encoders.encoder import NORMALIZE, Encoder, EncoderSettings, without_accents
from sktext.system.extras import require_extra
from sktext.system.messages import warn

_LOADING = threading.Lock()
# Older files have a flag for each mode. Several are joined in this order.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# Attention takes time, and may take memory, by the square of a window's length.
_LONGEST_OWN_WINDOW = 8_192
# Such as <S> and [unused1], which a vocabulary may hold without declaring them special.
_MARKER = re.compile(r"<.+>|\[.+\]")


def load_encoder(source: str, revision: str | None = None, trust: bool = False) -> Encoder:
    """Load by name or from a folder, once a process unless the folder changes.

    It has the default settings: `read_settings` finds its own. `trust` runs its Python code.
    """
    is_folder = Path(source).is_dir()
    files = sorted(Path(source).iterdir()) if is_folder else []
    stamps = tuple((f.name, f.stat().st_mtime_ns, f.stat().st_size) for f in files)
    with _LOADING, _using_transformers(source):
        revision = None if is_folder else revision or latest_revision(source)
        # Each caller shares the weights, but holds its own copies on other devices.
        return replace(_load_once(source, revision, trust, stamps))


def save_encoder(encoder: Encoder, folder: str | Path, weights: bool) -> None:
    with _quietly():
        (encoder.model if weights else encoder.model.config).save_pretrained(folder)
        encoder.tokenizer.save_pretrained(folder)


def encoder_to_files(encoder: Encoder, weights: bool) -> dict[str, np.ndarray]:
    """The encoder in Hugging Face's own format, as the bytes of each file."""
    with tempfile.TemporaryDirectory() as folder:
        save_encoder(encoder, folder, weights)
        return {file.name: np.fromfile(file, np.uint8) for file in Path(folder).iterdir()}


def encoder_from_files(files: dict[str, np.ndarray], trust: bool) -> Encoder:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            content.tofile(Path(folder) / Path(name).name)
        with _LOADING, _using_transformers(folder):
            return _load(folder, None, trust, any(name.endswith(".safetensors") for name in files))


@cache
def latest_revision(name: str) -> str | None:
    """The commit of a model on the hub, as this process first finds it."""
    from transformers.utils import cached_file, extract_commit_hash

    return extract_commit_hash(cached_file(name, "config.json"), None)


@lru_cache(maxsize=2)
def _load_once(source: str, revision: str | None, trust: bool, stamps: object) -> Encoder:
    return _load(source, revision, trust, weights=True)


def _load(source: str, revision: str | None, trust: bool, weights: bool) -> Encoder:
    import transformers

    # Left at None, trust_remote_code would ask on the terminal.
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust}
    config = transformers.AutoConfig.from_pretrained(source, **options)
    # Of T5 and its kin, this takes the encoder alone.
    is_listed = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    has_own_model = trust and "AutoModel" in getattr(config, "auto_map", {})
    kind: Any = transformers.AutoModel
    if is_listed and not has_own_model:
        kind = transformers.AutoModelForTextEncoding
    if weights:
        model, report = kind.from_pretrained(source, output_loading_info=True, **options)
        # transformers would go on with random weights, or with every token unknown.
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"It lacks {len(missing)} weights, such as {min(missing)}.")
    else:
        model = kind.from_config(config, trust_remote_code=trust)
    model, ids = model.float().eval().requires_grad_(False), torch.zeros(1, 8, dtype=torch.int64)
    try:
        states = model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"A {type(model).__name__} is no text encoder such as BERT, RoBERTa, XLNet or T5: it "
            "gives no states for tokens alone."
        ) from error
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("It has no tokenizer files.")
    digest = blake2b(json.dumps(sorted(tokenizer.get_vocab().items())).encode(), digest_size=16)
    digest.update(repr(tokenizer("Café 汉字 ABC")["input_ids"]).encode())
    for name, parameter in model.named_parameters() if weights else ():
        if not name.startswith("pooler."):
            digest.update(parameter.detach().contiguous().numpy().data)
    return Encoder(model, tokenizer, states.shape[2], digest.hexdigest(), revision)


@lru_cache(maxsize=1)
def read_word_head(
    source: str, revision: str | None, trust: bool, fingerprint: str
) -> tuple[tuple[dict[str, Any], ...], np.ndarray] | None:
    """A masked language model's layers from a state to a word's vector, and each token's vector.

    None if the encoder has no such head, or one that is not built as BERT's is.
    """
    import transformers

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": trust}
    with _LOADING, _using_transformers(source):
        config = transformers.AutoConfig.from_pretrained(source, **options)
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            return None
        kind = transformers.AutoModelForMaskedLM
        model, report = kind.from_pretrained(source, output_loading_info=True, **options)
    model, decoder = model.float().eval().requires_grad_(False), model.get_output_embeddings()
    inner = {decoder, *model.base_model.modules()}
    parts = [part for part in model.modules() if part not in inner and hasattr(part, "weight")]
    if report["missing_keys"] or list(map(type, parts)) != [nn.Linear, nn.LayerNorm]:
        return None
    dense, norm = ({k: v.numpy().copy() for k, v in part.named_parameters()} for part in parts)
    layers = {"kind": "dense", "activation": "GELU", **dense}, {"kind": "layer_norm", **norm}
    return layers, decoder.weight.numpy().copy()


def read_settings(
    source: str, encoder: Encoder, lowercase: bool | str, prompt: str | None
) -> EncoderSettings:
    """How a new fit is to use it. `lowercase` and `prompt` overrule its own, if they are set."""
    tokenizer = encoder.tokenizer
    n_tokens = max(tokenizer.get_vocab().values()) + 1
    if n_tokens > (n_embeddings := getattr(encoder.model.config, "vocab_size", None) or n_tokens):
        raise OSError(
            f"The encoder {source!r} has {n_tokens:,} tokens in its tokenizer, but embeddings for "
            f"only {n_embeddings:,}. Save it with the tokenizer that it was trained with; or, if "
            "tokens were added, call model.resize_token_embeddings(len(tokenizer)) before saving."
        )
    markers = tokenizer("")["input_ids"]
    ends = {"cls": markers[:1], "lasttoken": markers[-1:]}
    cls_pooling = next((mode for mode in ends if ends[mode] == [tokenizer.cls_token_id]), None)
    with _using_transformers(source):
        own = _read_modules(source, encoder)
    pools_prompt = own.pop("include_prompt", True)
    settings = EncoderSettings(cls_pooling=cls_pooling, **own)
    if lowercase != "auto":
        settings = replace(settings, lowercase=bool(lowercase))
    if lowercase:
        settings = replace(settings, **_folding_for(tokenizer))
    prompt = settings.prompt if prompt is None else prompt
    if prompt and not pools_prompt:
        ids = tokenizer(prompt.lower() if settings.lowercase else prompt)["input_ids"]
        settings = replace(settings, n_unpooled=len(ids) - (ids[-1] in tokenizer.all_special_ids))
    return replace(settings, prompt=prompt)


def _folding_for(tokenizer: Any) -> dict[str, Any]:
    """What a tokenizer keeps although its vocabulary lacks it, and so would lose as unknown."""
    pieces = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
    alphabet = "".join(set("".join(p for p in pieces if not _MARKER.fullmatch(p))))
    word = min((p for p in pieces if p.isascii() and p.isalpha()), default="a")
    if alphabet != alphabet.lower() or tokenizer.tokenize(word.upper()) == tokenizer.tokenize(word):
        return {}
    letters = "".join(filter(str.isalpha, alphabet))
    return {"lowercase": True, "strip_accents": without_accents(letters) == letters}


def _read_modules(source: str, encoder: Encoder) -> dict[str, Any]:
    """The settings in a sentence-transformers model's files. Another model has none."""

    def find(*path: str, required: bool = False) -> Any:
        name = str(PurePosixPath(*path))
        if not (file := _find_file(source, encoder.revision, name)) and required:
            raise ValueError(f"It lacks {name}, which its modules.json calls for.")
        return json.loads(file.read_bytes()) if file and name.endswith(".json") else file or {}

    if not (modules := find("modules.json")):
        return {}
    text, model = find("sentence_bert_config.json"), find("config_sentence_transformers.json")
    length = text.get("max_seq_length") or encoder.tokenizer.model_max_length
    settings: dict[str, Any] = {
        "lowercase": bool(text.get("do_lower_case")),
        "prompt": (model.get("prompts") or {}).get(model.get("default_prompt_name")) or "",
        "max_length": min(length, _LONGEST_OWN_WINDOW),
        "layers": (),
    }
    for module in modules:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            settings |= _read_pooling(find(folder, "config.json", required=True))
        elif kind == "Normalize":
            settings["layers"] += (NORMALIZE,)
        elif kind == "Dense" and "pooling" in settings and (dense := _read_dense(find, folder)):
            settings["layers"] += (dense,)
        elif kind not in ("Transformer", "Dropout"):
            warn(
                f"The encoder {source!r} has a module that sktext cannot run, {module['type']}. "
                "It and those after it are left out, so the vectors differ from those of "
                "sentence-transformers."
            )
            break
    return settings


def _read_pooling(config: dict[str, Any]) -> dict[str, Any]:
    flagged = [mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if unknown := set(modes) - _POOLING_FLAGS.keys():
        raise ValueError(f"Its pooling, {min(unknown)!r}, is unknown.")
    return {"pooling": modes, "include_prompt": config.get("include_prompt", True)}


def _read_dense(find: Callable[..., Any], folder: str) -> dict[str, Any] | None:
    from safetensors.torch import load_file

    config = find(folder, "config.json", required=True)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if config.get("use_residual") or activation not in ("Identity", "Tanh", "ReLU", "GELU"):
        return None
    if file := find(folder, "model.safetensors"):
        weights = load_file(file)
    else:
        file = find(folder, "pytorch_model.bin", required=True)
        weights = torch.load(file, map_location="cpu", weights_only=True)
    arrays = {k.removeprefix("linear."): v.float().numpy().copy() for k, v in weights.items()}
    return {"kind": "dense", "activation": activation, **arrays}


def _find_file(source: str, revision: str | None, name: str) -> Path | None:
    """A model's file, or None if it has none. It is an error if the hub cannot be asked."""
    import huggingface_hub as hub

    def cached(file: str) -> Any:
        return hub.try_to_load_from_cache(source, file, revision=revision)

    def is_known_to_be_absent() -> bool:
        """From an earlier download of the whole repository."""
        try:
            return all(f.path != name for f in hub.get_cached_repo_tree(source, revision=revision))
        except Exception:  # no listing is cached, or this version keeps none
            # Repositories start with this file, and no loader asks for it.
            return isinstance(cached(".gitattributes"), str)

    if Path(source).is_dir():
        return path if (path := Path(source, name)).is_file() else None
    # The cache also remembers that a commit lacks a file, which spares each fit a request.
    if (known := cached(name)) is not None:
        return Path(known) if isinstance(known, str) else None
    try:
        return Path(hub.hf_hub_download(source, name, revision=revision))
    except hub.errors.EntryNotFoundError as error:
        # A mirror may answer 404 without the headers by which the library knows a missing file.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if _is_unreachable(error) and status != 404 and not is_known_to_be_absent():
            raise
    # The cache's own record of that, which the library too writes only given those headers.
    with suppress(OSError, TypeError):
        record = Path(cached("config.json")).parents[2] / ".no_exist" / str(revision) / name
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
    return None


@contextmanager
def _using_transformers(source: str) -> Iterator[None]:
    """With no noise and no effect on torch's seed, and with errors that give a remedy."""
    require_extra("transformers", "bert", "A pretrained encoder")
    try:
        # A checkpoint may lack the unused pooler, which is then drawn at random.
        with _quietly(), torch.random.fork_rng(devices=[]):
            yield
    except (MemoryError, Warning):
        raise
    except Exception as error:  # pickle, safetensors and tokenizers share nothing narrower
        raise OSError(f"The encoder {source!r} {_explain(source, error)}") from error


def _explain(source: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return (
            "comes with Python code that it needs to run. If you trust its authors, set "
            "trust_remote_code=True on the estimator that has encoder= (AutoTextClassifier, "
            "ZeroShotClassifier and suggest_rows take encoder=BertEmbedder(name, "
            "trust_remote_code=True)). Otherwise choose another encoder."
        )
    if _is_unreachable(error):
        return (
            "is not wholly on this machine, and the Hugging Face hub did not give it. Check the "
            f"connection; or set HF_ENDPOINT to a mirror; or run `hf download {source} --local-dir "
            "FOLDER` elsewhere, and give that folder as the encoder; or take a model that needs no "
            "download, such as the recipe nb-svm."
        )
    for file in sorted([*Path(source).glob("*.*"), *Path(source).glob("[0-9]*/*.*")]):
        is_small = file.is_file() and file.stat().st_size < 1_024
        if is_small and file.read_bytes().startswith(b"version https://git-lfs"):
            return (
                f"could not be loaded: {file.name} is only a Git LFS pointer to the real file. Run "
                "`git lfs pull` in that folder, or `hf download NAME --local-dir FOLDER`."
            )
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    # torch's own advice is to load the file as a pickle, which would run whatever is in it.
    if isinstance(error, pickle.UnpicklingError | EOFError):
        cause = "Its weights are damaged, or hold more than tensors."
    return (
        "could not be loaded. Set encoder= to a model's name on huggingface.co, or to a folder "
        f"that holds one, and download any damaged file again. ({cause})"
    )


def _is_unreachable(error: BaseException | None) -> bool:
    from huggingface_hub.errors import LocalEntryNotFoundError

    while error is not None and not isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__
    return error is not None


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the report on unused pretraining heads, then put transformers' settings back."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    previous = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(previous)
