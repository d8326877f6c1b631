"""Reading texts in several views, by frozen encoders and by n-grams."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sktext.base.abilities import Ability
from sktext.base.params import check_counts, refuse
from sktext.base.state import SavedState
from sktext.classifiers.evidence import Pool
from sktext.classifiers.heads import unit_rows
from sktext.features.letters import fit_ngrams

if TYPE_CHECKING:
    from sktext.encoders.readers import Reader


@dataclass(eq=False, repr=False, kw_only=True)
class FrozenViews(SavedState):
    """The parameters and the fitted steps of an estimator that tunes no encoder."""

    encoder: Any = "auto"
    max_characters: int | None = None
    device: Any = "auto"
    verbose: int = 0

    @property
    def encoder_source_(self) -> str | None:
        return self.embedders_[0].encoder_source_ if self.embedders_ else None

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows `device`, and an `encoder` that has moved."""
        super().set_params(**params)  # type: ignore[misc]
        embedders = vars(self).get("embedders_", [])
        for embedder in embedders if "device" in params else ():
            embedder.set_params(device=self.device)
        if len(embedders) == 1 and isinstance(params.get("encoder"), str | os.PathLike):
            embedders[0].set_params(encoder=self.encoder)
        return self

    @property
    def _abilities(self) -> Ability:
        return Ability.NONE if self.encoder is None else Ability.TORCH | Ability.EMBEDS

    @property
    def _readers(self) -> list["Reader"]:
        if not self.embedders_:
            return []
        from sktext.encoders.readers import Reader

        return list(map(Reader, self.embedders_, self.clozes_))

    def _read(self, texts: list[str]) -> list[np.ndarray]:
        starts = [text[: self.max_characters_] for text in texts]
        return [view for reader in self._readers for view in reader.read(starts)]

    def _centre(self, views: list[np.ndarray]) -> list[np.ndarray]:
        return [unit_rows(view - centre) for view, centre in zip(views, self.centres_, strict=True)]

    def _check_params(self) -> None:
        check_counts(self, "max_characters", also=[None])
        given = self.encoder if isinstance(self.encoder, list | tuple) else [self.encoder]
        is_known = [isinstance(e, str | os.PathLike) or hasattr(e, "embed") for e in given]
        if self.encoder is not None and not (given and all(is_known)):
            raise refuse(self, "encoder", "'auto', a name, a folder, a BertEmbedder or a list")
        if self.device != "auto":
            from sktext.system.devices import resolve_device

            resolve_device(self.device)

    def _fit_readers(self, texts: list[str], names: list[str], wants_prompt: bool) -> None:
        """`texts` are in a random order. `names` are those of any classes."""
        readers = []
        if self.encoder is not None:
            from sktext.encoders.readers import fit_readers

            how = wants_prompt, self.device, self.verbose
            readers = fit_readers(self.encoder, texts[:1_000], names, *how)
        self.embedders_: list[Any] = [reader.embedder for reader in readers]
        self.clozes_: list[Any] = [reader.cloze for reader in readers]
        self.max_characters_ = self.max_characters

    def _fit_pool(self, texts: list[str]) -> Pool:
        views = self._read(texts)
        self.centres_: list[np.ndarray] = [view.mean(axis=0) for view in views]
        self.ngram_steps_, terms = fit_ngrams(texts)
        kinds = [kind for reader in self._readers for kind in reader.kinds]
        kinds = [f"{k} {n + 1}" if kinds.count(k) > 1 else k for n, k in enumerate(kinds)]
        return Pool([*self._centre(views), terms], [*kinds, "n-grams"])
