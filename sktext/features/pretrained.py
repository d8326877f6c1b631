"""Loading a Hugging Face model and its tokenizer, or saying why that cannot be done."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch

from sktext.system.extras import require_extra


@cache
def latest_revision(name: str) -> str | None:
    """The commit of a model on the hub, as this process first finds it."""
    require_extra("transformers", "bert", "A pretrained encoder")
    from transformers.utils import cached_file, extract_commit_hash

    with explain_failure(name), quietly():
        return extract_commit_hash(cached_file(name, "config.json"), None)


def is_downloaded(name: str) -> bool:
    require_extra("transformers", "bert", "A pretrained encoder")
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def find_file(source: str, revision: str | None, name: str) -> Path | None:
    """A file of a model's folder or of its repository on the hub, or None if it has none.

    It is an error if the hub cannot be asked.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if Path(source).is_dir():
        return path if (path := Path(source, name)).is_file() else None
    # The cache also remembers that a commit lacks a file, which spares each fit a request.
    if (known := try_to_load_from_cache(source, name, revision=revision)) is not None:
        return Path(known) if isinstance(known, str) else None
    try:
        return Path(hf_hub_download(source, name, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        # A mirror may answer 404 without the headers by which the library knows a missing file.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status != 404 and not _is_known_to_lack(source, revision, name):
            raise
    except errors.EntryNotFoundError:
        pass
    if revision and isinstance(
        config := try_to_load_from_cache(source, "config.json", revision=revision), str
    ):
        # The cache's own record, which the library writes only if the answer names the commit.
        record = Path(config).parents[2] / ".no_exist" / revision / name
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return None


def _is_known_to_lack(source: str, revision: str | None, name: str) -> bool:
    """Whether an earlier download of the whole repository shows that it has no such file."""
    import huggingface_hub as hub

    try:
        return name not in {
            file.path for file in hub.get_cached_repo_tree(source, revision=revision)
        }
    except Exception:  # no listing is cached, or this version keeps none
        # Every repository has this file, and no loader asks for it.
        return isinstance(
            hub.try_to_load_from_cache(source, ".gitattributes", revision=revision), str
        )


def load_pretrained(
    source: str, revision: str | None, trust_remote_code: bool, weights: bool = True
) -> tuple[Any, Any, int]:
    """Return the frozen model, its tokenizer, and the width of its states."""
    require_extra("transformers", "bert", "A pretrained encoder")
    import transformers

    # Left at None, trust_remote_code would ask on the terminal.
    trust = {"trust_remote_code": trust_remote_code}
    # A checkpoint may lack the unused pooler, which is then drawn at random.
    with explain_failure(source), quietly(), torch.random.fork_rng(devices=[]):
        config = transformers.AutoConfig.from_pretrained(source, revision=revision, **trust)
        # Of T5 and its kin, this takes the encoder alone.
        is_listed = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        has_own_model = trust_remote_code and "AutoModel" in getattr(config, "auto_map", {})
        kind: Any = transformers.AutoModel
        if is_listed and not has_own_model:
            kind = transformers.AutoModelForTextEncoding
        if weights:
            model, report = kind.from_pretrained(
                source, revision=revision, output_loading_info=True, **trust
            )
            # transformers would go on with random weights, or with every token unknown.
            if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
                raise ValueError(f"It lacks {len(missing)} weights, such as {min(missing)}.")
        else:
            model = kind.from_config(config, **trust)
        model = model.float().eval().requires_grad_(False)
        width = _measure_width(model)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=revision, **trust)
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("It has no tokenizer files.")
    return model, tokenizer, width


def _measure_width(model: Any) -> int:
    ids = torch.zeros(1, 8, dtype=torch.int64)
    try:
        return model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state.shape[2]
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"A {type(model).__name__} is no text encoder such as BERT, RoBERTa, XLNet or T5: it "
            "gives no states for tokens alone."
        ) from error


@contextmanager
def explain_failure(source: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, Warning):
        raise
    except Exception as error:  # pickle, safetensors and tokenizers share nothing narrower
        if "trust_remote_code" in str(error):
            raise OSError(
                f"The encoder {source!r} comes with Python code that it needs to run. If you trust "
                "its authors, set trust_remote_code=True on the estimator that has encoder= "
                "(AutoTextClassifier, ZeroShotClassifier and suggest_rows take "
                "encoder=BertEmbedder(name, trust_remote_code=True)). Otherwise choose another "
                "encoder."
            ) from error
        if _is_unreachable(error):
            raise OSError(
                f"The encoder {source!r} is not wholly on this machine, and the Hugging Face hub "
                "did not give it. Check the connection; or set HF_ENDPOINT to a mirror; or run "
                f"`hf download {source} --local-dir FOLDER` elsewhere, and give that folder as the "
                "encoder; or take a model that needs no download, such as the recipe nb-svm."
            ) from error
        if pointers := _find_lfs_pointers(source):
            raise OSError(
                f"The encoder {source!r} could not be loaded: {pointers[0]} is only a Git LFS "
                "pointer to the real file. Run `git lfs pull` in that folder, or download the "
                "model with `hf download NAME --local-dir FOLDER`."
            ) from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        # torch's own advice is to load the file as a pickle, which would run whatever is in it.
        if isinstance(error, pickle.UnpicklingError | EOFError):
            cause = "Its weights are damaged, or hold more than tensors."
        raise OSError(
            f"The encoder {source!r} could not be loaded. Set encoder= to a model's name on "
            f"huggingface.co, or to a folder that holds one, and download any damaged file "
            f"again. ({cause})"
        ) from error


def _find_lfs_pointers(source: str) -> list[str]:
    """Files that a clone without Git LFS leaves in the place of large ones."""
    files = [*Path(source).glob("*.*"), *Path(source).glob("[0-9]*/*.*")]
    small = (file for file in sorted(files) if file.is_file() and file.stat().st_size < 1_024)
    return [file.name for file in small if file.read_bytes().startswith(b"version https://git-lfs")]


def _is_unreachable(error: BaseException | None) -> bool:
    from huggingface_hub.errors import LocalEntryNotFoundError

    while error is not None and not isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__
    return error is not None


@contextmanager
def quietly() -> Iterator[None]:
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
