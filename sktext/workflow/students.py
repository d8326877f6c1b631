"""The students of `distill_model`: a few of the teacher's layers, and how many are quick enough."""

import copy
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import sktext
from sktext.base.abilities import Ability
from sktext.base.inputs import check_texts
from sktext.compose.nesting import find
from sktext.meta.distillation import time_one_text
from sktext.system.messages import inform

MIDDLE = "middle"
# A few layers have much to learn.
_SETTINGS: Any = {"lr": 2e-4, "max_epochs": 3, "n_tuned_layers": None, "random_state": 0}


@contextmanager
def listing_students(
    teacher: Any, given: Any, X: Any, max_latency: float | None, settings: Mapping[str, Any] | None
) -> Iterator[list[Any]]:
    """Any `given` student, and then any middle one, whose layers are in a temporary folder."""
    if max_latency is not None and not max_latency > 0:
        raise ValueError(f"`max_latency=` must be seconds, such as 0.01; got {max_latency!r}.")
    tuned = find(teacher, Ability.TUNES_ENCODER)
    if given is None and not tuned:
        raise ValueError(
            "A middle student takes its layers from a tuned encoder, which this teacher lacks. "
            "Leave `student=` out, or train the teacher with `model='encoder'`."
        )
    students = [] if given is None else [given]
    if not tuned or (students and max_latency is None):
        yield students
        return
    from sktext.nn.bert import list_layers

    depth = len(list_layers(tuned[0].module_.encoder.model))
    depths = [max(depth // 4, 1)] if max_latency is None else range(max(depth // 2, 1), 0, -1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for n_layers in depths:
            middle = _cut_down(tuned[0], n_layers, Path(folder, str(n_layers)))
            if not students:
                middle.set_params(
                    **{k.removeprefix("clf__"): v for k, v in (settings or {}).items()}
                )
            if max_latency is None or _time_untrained(middle, X) <= max_latency:
                inform(f"The middle student has {n_layers} of the teacher's {depth} layers.")
                students.append(middle)
                break
        if not students:
            raise ValueError(
                "No layer of the teacher's is as quick as `max_latency=` asks. Raise that, or "
                "leave `student=` out."
            )
        yield students


def _cut_down(tuned: Any, n_layers: int, folder: Path) -> Any:
    from sktext.encoders.loading import save_encoder
    from sktext.nn.bert import list_layers

    layers = list_layers(whole := tuned.module_.encoder.model)
    model = copy.deepcopy(whole, {id(layers): copy.deepcopy(layers[:n_layers])})
    model.config.num_hidden_layers = n_layers
    if getattr(model.config, "layer_types", None):
        model.config.layer_types = model.config.layer_types[:n_layers]
    tokenizer = copy.deepcopy((encoder := tuned._get_encoder()).tokenizer)
    tokenizer.model_max_length = encoder.settings.max_length or tokenizer.model_max_length
    save_encoder(replace(encoder, model=model, tokenizer=tokenizer), folder, weights=True)
    kept = {
        name: getattr(tuned, name)
        for name in ("max_length", "pooling", "trust_remote_code", "device")
    }
    reading = {name: tuned.encoder_settings_[name] for name in ("lowercase", "prompt")}
    return sktext.EncoderClassifier(encoder=str(folder), **kept, **reading, **_SETTINGS)


def _time_untrained(student: Any, X: Any) -> float:
    trial = copy.deepcopy(student).set_params(max_epochs=1, verbose=0).fit(["a", "b"], [0, 1])
    return time_one_text(trial, check_texts(X))


def keep_student(model: Any, teacher: Any, given: Any) -> Any:
    """Leave the fitted model only the student that was chosen, and return what to call it."""
    students = model.student if isinstance(model.student, list) else [model.student]
    source = getattr(model.student_, "encoder", None)
    if not (given == MIDDLE or (students[1:] and source == students[1].encoder)):
        model.student = students[0]
        return given
    # The folder is gone, and the student holds its own weights.
    source = find(teacher, Ability.TUNES_ENCODER)[0].encoder_source_
    model.student = students[-1].set_params(encoder=source)
    model.student_.encoder = model.student_.encoder_param_ = model.student_.encoder_source_ = source
    model.student_.module_params_["encoder"] = source
    return MIDDLE
