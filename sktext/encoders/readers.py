"""The frozen encoders that read texts for a model which tunes nothing, and the views they give."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from sktext.encoders import fit_embedder
from sktext.encoders.choice import detect_language, resolve_encoder
from sktext.encoders.cloze import Cloze, word_vectors
from sktext.encoders.estimators import BertEmbedder
from sktext.preprocessing.segmenter import CHINESE
from sktext.system.devices import resolve_device

# Tokens times weights. A core of a CPU does this much in two or three minutes.
_CPU_BUDGET = 4e12


class Reader(NamedTuple):
    """A sentence encoder gives one view. A masked language model, which has a `cloze`, two."""

    embedder: BertEmbedder
    cloze: dict[str, Any] | None

    @property
    def kinds(self) -> list[str]:
        return ["prompt", "token states"] if self.cloze else ["sentence vectors"]

    def read(self, texts: list[str]) -> list[np.ndarray]:
        if self.cloze is None:
            return [self.embedder.embed(texts)]
        return Cloze(**self.cloze).read(self.embedder, texts)

    def read_names(self, names: list[str], centre: np.ndarray) -> list[np.ndarray | None]:
        """Where each view would have texts that these names describe. `centre` is the first's."""
        if self.cloze is None:
            return [self.embedder.embed(names) - centre]
        is_readable = _are_chinese(names) == (self.cloze["language"] == "Chinese")
        return [word_vectors(self.embedder, names) if is_readable else None, None]

    def cost(self, texts: list[str]) -> float:
        """The tokens that it would read, times the weights that each passes through."""
        if self.cloze is None:
            windows = [w for each in self.embedder._read_windows(texts, warn=False) for w in each]
        else:
            windows = Cloze(**self.cloze).windows(self.embedder, texts)
        model = self.embedder._get_encoder().model
        n_weights = model.num_parameters(exclude_embeddings=True)
        return float(sum(map(len, windows)) * n_weights)


def fit_readers(
    encoder: Any, texts: list[str], names: list[str], wants_prompt: bool, device: Any, verbose: int
) -> list[Reader]:
    """`encoder` is one or a list. In Chinese, "auto" adds a masked language model if it helps."""
    encoders = list(encoder) if isinstance(encoder, list | tuple) else [encoder]
    language = detect_language(texts or names)
    if encoders == ["auto"] and language == "Chinese" and (wants_prompt or _are_chinese(names)):
        encoders += [
            resolve_encoder("auto", texts or names, resolve_device(device), False, verbose)
        ]
    # An English encoder could not read Chinese names.
    sample = names if language == "English" and _are_chinese(names) else texts or names
    readers = []
    for each in encoders:
        embedder = fit_embedder(each, sample, verbose, device=device)
        # Set after the fit, so that the copy is only made for saving.
        embedder.embed_encoder |= not isinstance(each, BertEmbedder)
        cloze = Cloze.of(embedder, language)
        readers.append(Reader(embedder, None if cloze is None else asdict(cloze)))
    return readers


def count_affordable(readers: list[Reader], sample: list[str]) -> float:
    """How many texts like these can be read in a few minutes."""
    on_cpu = [r for r in readers if resolve_device(r.embedder.device).type == "cpu"]
    cost = sum(reader.cost(sample) for reader in on_cpu)
    return _CPU_BUDGET * len(sample) / cost if cost else np.inf


def _are_chinese(names: list[str]) -> bool:
    return 2 * sum(bool(CHINESE.search(name)) for name in names) >= len(names) > 0
