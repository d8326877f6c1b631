"""The base class of every network: the estimator that users see."""

import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from skorch.history import History
from torch import Tensor, nn
from torch.optim import Optimizer

from sktext.base.estimator import check_validation_pair, tag_text_input
from sktext.base.inputs import object_array
from sktext.base.params import draw_seed, is_count
from sktext.nn.loss import to_probabilities
from sktext.nn.randomness import SeededInit
from sktext.system.devices import explain_out_of_memory, full_float32, resolve_device
from sktext.training.alternatives import NEVER_CALLED, explain_method
from sktext.training.batching import (
    EncodedDataset,
    plan_inference,
)
from sktext.training.checkpoints import make_folder, open_checkpoint
from sktext.training.documents import DocumentNet, Labelled
from sktext.training.fingerprint import fingerprint
from sktext.training.flat_net import network
from sktext.training.ignored import warn_of_unusable_settings, warn_of_what_steps_skip
from sktext.training.parameters import NetworkParameters
from sktext.training.schedule import Schedule
from sktext.training.state import FitState
from sktext.training.steps import logits_of, overrides
from sktext.training.trainer import Trainer

__all__ = ["NetworkClassifier", "network"]

_ADDED_IN_FORMAT_2 = {
    "gradient_accumulation_steps": 1,
    "criterion": "auto",
    "optimizer": "auto",
    "warmup_fraction": 0.0,
    "lr_decay": None,
    "validations_per_epoch": 1,
    "warm_start": False,
    "checkpoint": None,
    "accelerate": True,
}


class NetworkClassifier(DocumentNet):
    """Fits, predicts and saves. A subclass says how documents are read, and builds its module."""

    # A subclass's other parameters are fixed once its module is built.
    _params_read_at_each_fit: ClassVar[tuple[str, ...]] = ()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        soft_targets: Any = None,
    ) -> Self:
        """Train a new module, or with `warm_start` the fitted one.

        Parameters
        ----------
        X : documents
        y : labels
            Strings or integers; or, for several a row, lists of them or a 0/1 matrix.
        sample_weight : array of shape (n_rows,), optional
        X_val, y_val : optional
            Rows to validate on, in the form of X and y. None of X is then held out.
        soft_targets : array of shape (n_rows, n_classes), optional
            Probabilities to learn instead of y, such as a teacher's. The columns are those of
            `predict_proba`; a DataFrame's name the classes, and may name some that y lacks.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        is_new = not (self.warm_start and self.__sklearn_is_fitted__())
        if is_new:
            self._drop(*[name for name in vars(self) if name.endswith("_") and "__" not in name])
        given = {"sample_weight": sample_weight, "soft_targets": soft_targets}
        try:
            self.fit_loop(X, y, X_val=X_val, y_val=y_val, **given)
        except BaseException:
            # A half-trained model must not pass for a fitted one.
            self.initialized_ = not is_new
            raise
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        soft_targets: Any = None,
    ) -> Self:
        """Train for one more epoch on these rows, holding none out.

        The first call fixes the classes (`classes`, or else those in y) and the vocabulary.
        Later, a new label is an error, and a new token counts as unknown. Changing the
        optimiser, its rates or the loss between calls starts a new optimiser.
        """
        given = {"sample_weight": sample_weight, "soft_targets": soft_targets}
        self.fit_loop(X, y, 1, classes=classes, partial=True, **given)
        return self

    @explain_out_of_memory()
    def fit_loop(
        self,
        X: Any,
        y: Any = None,
        epochs: int | None = None,
        *,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        soft_targets: Any = None,
        classes: Any = None,
        partial: bool = False,
    ) -> Self:
        """Train the module further, or a new one if there is none, for up to `epochs`.

        `fit` calls it, and so does `partial_fit`, with `partial`. None is `max_epochs`.
        """
        self._check_call(X, y, epochs, partial)
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        is_first, device = not self.__sklearn_is_fitted__(), resolve_device(self.device)
        rng, splitter = self._make_generators(is_first)
        given = {"sample_weight": sample_weight, "soft_targets": soft_targets}
        documents, targets = self._read_labelled(X, y, classes, partial, **given)
        rows, held = self._split(documents, targets, splitter, not partial and X_val is None)
        if X_val is not None:
            held = self._read_validation(X, X_val, y_val, like=targets)
        if is_first:
            self._learn_inputs(rows[0])
        train, valid = self._label(*rows, device), self._label(*held, device) if held else None

        schedule = self._make_schedule(train, valid is not None, epochs, partial, deadline)
        self._prepare(rows[1].codes, device, rng, is_first)
        if is_first and (more := self._start_weights(rows, train)) and not partial:
            train = self._label(*more, device)
            schedule = self._make_schedule(train, valid is not None, epochs, partial, deadline)
        warn_of_unusable_settings(self, valid is not None, partial)
        state = FitState(int(rng.integers(2**31)), dict(rng.bit_generator.state))
        checkpoint = None
        if self.checkpoint is not None and not partial:
            # A seed shows in split_seed_, and a warm start in the weights that it starts from.
            start = None if is_first else self._all_modules()
            checkpoint = open_checkpoint(self, rows, held, epochs, start, self.random_state is None)
        is_complete = self._run(Trainer(self, train, valid, schedule, state, checkpoint), X, y)
        if checkpoint and is_complete:
            checkpoint.delete()
        return self

    @explain_out_of_memory()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        return to_probabilities(self.forward(X).double(), self._codec.multilabel).numpy()

    def forward_iter(self, X: Any, training: bool = False, device: Any = "cpu") -> Iterator[Tensor]:
        """Yield the logits of all the rows, in their order, as one tensor."""
        self.check_is_fitted()
        # skorch's BatchScoring passes a batch's inputs.
        if isinstance(X, dict) and any(isinstance(value, Tensor) for value in X.values()):
            yield logits_of(self.evaluation_step((X, None), training=training)).to(device)
            return
        dataset = self.get_dataset(X)
        logits = torch.empty(len(dataset), len(self.classes_), device=dataset.X.device)
        for rows in plan_inference(dataset.X, self.batch_size).rows(dataset.X):
            output = self.evaluation_step(dataset.batch(rows), training=training)
            logits[rows.indices] = logits_of(output).float()
        yield logits.to(device)

    def _check_call(self, X: Any, y: Any, epochs: int | None, partial: bool) -> None:
        """Refuse what cannot work before any time is spent."""
        self._check_params()
        if epochs is not None and not is_count(epochs):
            raise ValueError(f"epochs must be an integer of at least 1, or None; got {epochs!r}.")
        for name in NEVER_CALLED:
            if overrides(self, NetworkClassifier, name):
                raise TypeError(explain_method(self, name))
        if self.checkpoint is not None and not partial:
            make_folder(self.checkpoint)
        self.check_training_readiness()
        self.check_data(X, y)

    def _make_generators(self, is_first: bool) -> tuple[np.random.Generator, np.random.Generator]:
        """One for the training, and one for the split, which is the same at every warm start."""
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng([seed, 0 if is_first else len(self.history)])
        if is_first:
            # The training rows decide the vocabulary, which saved weights depend on.
            self.split_seed_ = 0 if self.random_state is None else seed
        is_same = is_first and self.random_state is not None
        return rng, rng if is_same else np.random.default_rng(self.split_seed_)

    def _run(self, trainer: Trainer, X: Any, y: Any) -> bool:
        exact = full_float32(self.device_) if self.precision == "float32" else nullcontext()
        self._live_is_training = True
        try:
            with exact, self._naming_device(), warn_of_what_steps_skip(self, trainer.train):
                return trainer.run(_as_rows(X), _as_rows(y))
        finally:
            self._live_is_training = False

    def _make_schedule(
        self,
        train: EncodedDataset,
        validates: bool,
        epochs: int | None,
        partial: bool,
        deadline: float,
    ) -> Schedule:
        schedule = Schedule.for_corpus(self, train.X.lengths, validates, self._usual_epochs(train))
        self.batch_size_, self.max_epochs_ = schedule.batch_size, schedule.n_epochs
        self.patience_ = schedule.patience
        if partial:
            plain: Any = {"averages_weights": False, "warmup_fraction": 0.0, "lr_decay": None}
            return replace(schedule, n_epochs=epochs or 1, **plain)
        return replace(schedule, n_epochs=epochs or schedule.n_epochs, deadline=deadline)

    def _start_weights(self, rows: Labelled, train: EncodedDataset) -> Labelled | None:
        """Set a new module's weights from the rows. Return them with any more to train on."""
        return None

    def _usual_epochs(self, train: EncodedDataset) -> int | None:
        """A network's own ``max_epochs="auto"``, if it has one."""
        return None

    def _prepare(
        self, codes: np.ndarray, device: torch.device, rng: np.random.Generator, is_first: bool
    ) -> None:
        """Make whatever is missing, or has other settings than it was made with."""
        before, now = vars(self).get("trained_with_", {}), self._training_settings()
        changed = {name for name in now if before.get(name) != now[name]}
        if "class_weight" in changed:
            self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
        if is_first:
            self.module_params_ = self._module_params()
            self._make_modules(draw_seed(rng.integers(2**31)))
            self.initialize_history()
        self._move_to(device)
        if changed & {"class_weight", "criterion"} or "criterion_" not in vars(self):
            self._drop("_live_class_weight")
            with SeededInit(torch.Generator().manual_seed(self.split_seed_)):
                self.initialize_criterion()
            self._all_modules().to(device)
        if changed or "optimizer_" not in vars(self):
            try:
                self.initialize_optimizer()
            except TypeError as error:
                error.add_note('To call self.optimizer, set it to a class; "auto" is not one.')
                raise
        has_changed = vars(self).get("_live_callbacks") is not self.callbacks
        if has_changed or "callbacks_" not in vars(self):
            self._live_callbacks = self.callbacks
            self.initialize_callbacks()
        self.trained_with_: dict[str, str] = now
        self.initialized_ = True

    def _module_params(self) -> dict[str, Any]:
        shared = NetworkParameters.__dataclass_fields__
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name.partition("__")[0] not in shared and not hasattr(value, "fit")
        }

    def _training_settings(self) -> dict[str, str]:
        rates = self.lr, self.weight_decay, self._own_param_groups()
        return {
            "class_weight": repr(self.class_weight),
            "criterion": fingerprint(self.criterion, self.get_params_for("criterion")),
            "optimizer": fingerprint(self.optimizer, self.get_params_for("optimizer"), rates),
        }

    def _make_modules(self, seed: int) -> None:
        self._drop(*self._attributes_of_type(nn.Module))
        with SeededInit(torch.Generator().manual_seed(seed)):
            self.initialize_module()
        self._live_modules = list(self._attributes_of_type(nn.Module))
        self._seed_dropout(seed)

    def _export_state(self) -> dict[str, Any]:
        remade = {"callbacks_", "history_", *self._attributes_of_type(nn.Module | Optimizer)}
        state = {k: v for k, v in super()._export_state().items() if k not in remade}
        state["device"] = vars(self).get("_live_given_device") or self.device
        if self.__sklearn_is_fitted__():
            weights = nn.ModuleDict({k: vars(self)[k] for k in self._live_modules}).state_dict()
            state["weights"] = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
            state["epochs"] = [{**record, "batches": []} for record in self.history]
        return state

    def _import_state(self, state: dict[str, Any]) -> None:
        weights, epochs = state.pop("weights", None), state.pop("epochs", None)
        if weights is not None:
            # The module is the one that was fitted, whatever set_params has changed since.
            self.__dict__.update(state, **state["module_params_"])
            self._make_modules(seed=0)
            modules = nn.ModuleDict(self._attributes_of_type(nn.Module)).eval()
            modules.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
            self.history_ = History(epochs)
        self.__dict__.update(state)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            state |= _ADDED_IN_FORMAT_2 | state
            if "weights" in state:
                state["weights"] = {f"module_.{k}": v for k, v in state["weights"].items()}
                seed = state["random_state"]
                state["split_seed_"] = draw_seed(seed) if is_count(seed, minimum=0) else 0

    def __sklearn_tags__(self) -> Tags:
        return tag_text_input(super().__sklearn_tags__())


def _as_rows(data: Any) -> Any:
    """skorch's scoring callbacks would take a list for a list of columns."""
    return object_array(list(data)) if isinstance(data, list | tuple) else data
