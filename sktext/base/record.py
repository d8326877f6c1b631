"""What a model was trained on, as plain data that JSON can hold."""

from typing import Any

from sktext.base.fingerprint import Fingerprint

RECORD_VERSION = 1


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
