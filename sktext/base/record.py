"""What a model was trained on, as plain data that JSON can hold."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_BITS_A_TEXT = 12
_FALSE_ALARMS = 0.001
RECORD_VERSION = 1


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Texts are given by their digests, of which 0 is an empty text's."""

    bits: np.ndarray
    n_texts: int

    @classmethod
    def of(cls, digests: np.ndarray) -> Self:
        digests = np.unique(digests[digests != 0])
        # A power of two, so that a smaller filter can be tiled over a larger.
        bits = np.zeros(2 ** (_BITS_A_TEXT * max(len(digests), 1)).bit_length(), bool)
        bits[digests % np.uint64(len(bits))] = True
        return cls(bits, len(digests))

    def including(self, digests: np.ndarray) -> Self:
        added = self.of(digests[~self.passes(digests)])
        size = max(len(self.bits), len(added.bits))
        bits = np.resize(self.bits, size) | np.resize(added.bits, size)
        return type(self)(bits, self.n_texts + added.n_texts)

    def passes(self, digests: np.ndarray) -> np.ndarray:
        return self.bits[digests % np.uint64(len(self.bits))] & (digests != 0)

    def share_of(self, digests: np.ndarray) -> float:
        """The estimated share of these texts that it holds, or 0 if chance explains their hits."""
        from scipy.special import bdtrc

        digests, chance = digests[digests != 0], self.bits.mean()
        hits = self.passes(np.unique(digests))
        if not hits.any() or bdtrc(hits.sum() - 1, len(hits), chance) > _FALSE_ALARMS:
            return 0.0
        return max(float((self.passes(digests).mean() - chance) / (1 - chance)), 0.0)

    def to_json(self) -> dict[str, Any]:
        packed = np.packbits(self.bits).tobytes()
        return {"texts": self.n_texts, "bits": base64.b64encode(packed).decode()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(saved["bits"]), np.uint8))
        return cls(bits.astype(bool), saved["texts"])


def read_record(model: Any) -> dict[str, Any]:
    attributes = dict(getattr(model, "__dict__", {}))
    if "training_digests_" in attributes:
        return {"fingerprint": Fingerprint.of(attributes["training_digests_"]).to_json()}
    return attributes.get("record_") or {}


def update_record(model: Any, **fields: Any) -> None:
    model.record_ = {"version": RECORD_VERSION} | read_record(model) | fields


def fingerprint_of(model: Any) -> Fingerprint | None:
    saved = read_record(model).get("fingerprint")
    return saved and Fingerprint.from_json(saved)
