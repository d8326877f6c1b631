"""How an encoder expects to be used, from its vocabulary and its sentence-transformers files."""

import json
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from sktext.features.pretrained import explain_failure, find_file
from sktext.system.warning import warn

NORMALIZE = {"kind": "normalize"}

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


@dataclass(frozen=True)
class EncoderSettings:
    """Plain data, which a fitted model saves. The defaults leave the text and the states alone."""

    lowercase: bool = False
    strip_accents: bool = False
    prompt: str = ""
    max_length: int | None = None  # of a window, with its markers and prompt
    # The pooling that picks [CLS]: "lasttoken" for XLNet, and None if there is no such token.
    cls_pooling: str | None = "cls"
    # A sentence-transformers model's own, and the layers that follow it.
    pooling: tuple[str, ...] = ()
    n_unpooled: int = 0  # the tokens of a prompt that it leaves out
    layers: tuple[dict[str, Any], ...] = ()


def read_settings(
    source: str, revision: str | None, tokenizer: Any, lowercase: bool | str, prompt: str | None
) -> EncoderSettings:
    """`lowercase` and `prompt` overrule the model's own, unless they are "auto" and None."""
    markers = tokenizer("")["input_ids"]
    ends = {"cls": markers[:1], "lasttoken": markers[-1:]}
    cls_pooling = next((mode for mode in ends if ends[mode] == [tokenizer.cls_token_id]), None)
    with explain_failure(source):
        own = _SentenceModel(source, revision).read(tokenizer)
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


def without_accents(text: str) -> str:
    """As BERT's own tokenizer strips them."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFD", text)
    return text.translate({ord(c): None for c in set(text) if unicodedata.category(c) == "Mn"})


def _folding_for(tokenizer: Any) -> dict[str, Any]:
    """What a tokenizer keeps although its vocabulary lacks it, and so would lose as unknown."""
    pieces = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
    alphabet = "".join(set("".join(p for p in pieces if not _MARKER.fullmatch(p))))
    word = min((p for p in pieces if p.isascii() and p.isalpha()), default="a")
    if alphabet != alphabet.lower() or tokenizer.tokenize(word.upper()) == tokenizer.tokenize(word):
        return {}
    letters = "".join(filter(str.isalpha, alphabet))
    return {"lowercase": True, "strip_accents": without_accents(letters) == letters}


@dataclass
class _SentenceModel:
    source: str
    revision: str | None

    def read(self, tokenizer: Any) -> dict[str, Any]:
        modules = self._json("modules.json")
        if not modules:
            return {}
        text = self._json("sentence_bert_config.json")
        model = self._json("config_sentence_transformers.json")
        length = text.get("max_seq_length") or tokenizer.model_max_length
        settings: dict[str, Any] = {
            "lowercase": bool(text.get("do_lower_case")),
            "prompt": (model.get("prompts") or {}).get(model.get("default_prompt_name")) or "",
            "max_length": min(length, _LONGEST_OWN_WINDOW),
            "layers": (),
        }
        for module in modules:
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                settings |= self._pooling(folder)
            elif kind == "Normalize":
                settings["layers"] += (NORMALIZE,)
            elif kind == "Dense" and "pooling" in settings and (dense := self._dense(folder)):
                settings["layers"] += (dense,)
            elif kind not in ("Transformer", "Dropout"):
                warn(
                    f"The encoder {self.source!r} has a module that sktext cannot run, "
                    f"{module['type']}. It and those after it are left out, so the vectors differ "
                    "from those of sentence-transformers."
                )
                break
        return settings

    def _pooling(self, folder: str) -> dict[str, Any]:
        config = json.loads(self._require(folder, "config.json").read_bytes())
        flagged = [mode for mode, flag in _POOLING_FLAGS.items() if config.get(flag)]
        modes = config.get("pooling_mode") or flagged or "mean"
        modes = (modes,) if isinstance(modes, str) else tuple(modes)
        if unknown := set(modes) - _POOLING_FLAGS.keys():
            raise ValueError(f"Its pooling, {min(unknown)!r}, is unknown.")
        return {"pooling": modes, "include_prompt": config.get("include_prompt", True)}

    def _dense(self, folder: str) -> dict[str, Any] | None:
        from safetensors.torch import load_file

        config = json.loads(self._require(folder, "config.json").read_bytes())
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        if config.get("use_residual") or activation not in ("Identity", "Tanh", "ReLU", "GELU"):
            return None
        if file := self._find(folder, "model.safetensors"):
            weights = load_file(file)
        else:
            file = self._require(folder, "pytorch_model.bin")
            weights = torch.load(file, map_location="cpu", weights_only=True)
        arrays = {k.removeprefix("linear."): v.float().numpy().copy() for k, v in weights.items()}
        return {"kind": "dense", "activation": activation, **arrays}

    def _json(self, name: str) -> Any:
        file = self._find("", name)
        return json.loads(file.read_bytes()) if file else {}

    def _find(self, folder: str, name: str) -> Path | None:
        return find_file(self.source, self.revision, str(PurePosixPath(folder, name)))

    def _require(self, folder: str, name: str) -> Path:
        if file := self._find(folder, name):
            return file
        raise ValueError(f"It lacks {folder}/{name}, which its modules.json calls for.")
