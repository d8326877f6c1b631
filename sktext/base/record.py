"""A model's record of what it was trained on: plain data, which JSON can hold."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_BITS_A_TEXT = 12
_FALSE_ALARMS = 0.001
RECORD_VERSION = 1


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A Bloom filter of training texts, too coarse to confirm a guess at one.

    About one in sixteen of all other texts passes it too. So it says little of any one text, but
    of many rows it tells how many were trained on, and which surely were not. Texts are given by
    their digests, of which 0 is an empty text's.
    """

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


def make_record(**fields: Any) -> dict[str, Any]:
    empty = dict.fromkeys(["recipe", "label_separator", "level_separator", "rows", "held_out"])
    return {"version": RECORD_VERSION, "columns": {}, **empty, "fingerprint": None, **fields}


def read_record(model: Any) -> dict[str, Any]:
    """Any model's record, which is empty if it has none."""
    # Another library's estimator was unpickled by its own code, which migrates nothing of ours.
    return migrate_record(getattr(model, "__dict__", {})).get("record_") or make_record()


def outdate_record(model: Any) -> None:
    """After more training its columns and fingerprint still hold, but nothing else."""
    if record := vars(model).get("record_"):
        model.record_ = record | dict.fromkeys(["rows", "held_out", "words", "calibration"])


def fingerprint_of(model: Any) -> Fingerprint | None:
    saved = read_record(model)["fingerprint"]
    return saved and Fingerprint.from_json(saved)


def migrate_record(state: dict[str, Any]) -> dict[str, Any]:
    """A model's attributes, with `record_` for the two that formats 1 and 2 had in its place."""
    state = dict(state)
    layout, digests = state.pop("data_layout_", None) or {}, state.pop("training_digests_", None)
    if layout or digests is not None:
        state["record_"] = make_record(
            recipe=state.get("recipe_name"),
            columns=layout.get("columns", {}),
            label_separator=layout.get("separator"),
            level_separator=layout.get("level_separator"),
            fingerprint=None if digests is None else Fingerprint.of(digests).to_json(),
        )
    return state
