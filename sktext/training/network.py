"""The base class of every network: the estimator that users see."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from skorch.history import History
from torch import Tensor, nn
from torch.optim import Optimizer

from sktext.base.classifier import check_validation_pair
from sktext.base.inputs import check_not_empty, holds_tokens, object_array
from sktext.base.params import check_counts, draw_seed, is_count
from sktext.base.transformer import tag_text_input
from sktext.nn.fast.dispatch import use_fast_variants
from sktext.nn.loss import to_probabilities
from sktext.nn.randomness import DrawFrom
from sktext.system.devices import explain_out_of_memory, full_float32, resolve_device
from sktext.training.alternatives import NEVER_CALLED, explain_method
from sktext.training.batching import (
    Batch,
    EncodedDataset,
    Inputs,
    plan_batches,
    plan_in_order,
    plan_inference,
)
from sktext.training.checkpoints import make_folder, open_checkpoint
from sktext.training.flat_net import network
from sktext.training.ignored import warn_of_ignored_settings
from sktext.training.parameters import NetworkParameters
from sktext.training.schedule import Schedule
from sktext.training.state import FitState
from sktext.training.steps import SkorchSteps, logits_of, overrides
from sktext.training.targets import Targets, classes_named_by
from sktext.training.trainer import Trainer
from sktext.validation.splits import MOST_HELD_OUT, group_copies, hold_out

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


class NetworkClassifier(SkorchSteps):
    """Owns labels, seeding, devices, the validation split, prediction and saving.

    A subclass says how its documents are read (`_read`, `_contents`, `_take`, `_learn_inputs`
    and `_encode`) and builds its module.
    """

    # A subclass's other parameters are fixed once its module is built.
    _params_read_at_each_fit: ClassVar[tuple[str, ...]] = ()

    batch_size_: int

    def _read(self, X: Any, *, fitting: bool) -> Any:
        """Validate X, and return its documents in a form that has a length."""
        raise NotImplementedError

    def _contents(self, documents: Any) -> Iterable[bytes]:
        """Bytes for each document, equal for copies."""
        raise NotImplementedError

    def _take(self, documents: Any, rows: np.ndarray) -> Any:
        return documents[rows]

    def _learn_inputs(self, documents: Any) -> None:
        """Learn what `_encode` and `build_module` need, from the training rows alone."""

    def _encode(self, documents: Any, device: torch.device) -> Inputs:
        raise NotImplementedError

    def _encode_for_training(self, documents: Any, device: torch.device) -> Inputs:
        return self._encode(documents, device)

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
        seed, n_done = draw_seed(self.random_state), 0 if is_first else len(self.history)
        rng = np.random.default_rng([seed, n_done])
        documents = self._read(X, fitting=is_first)
        check_not_empty(n_rows := len(documents))
        if is_first and classes is None:
            classes = classes_named_by(soft_targets, y)
        if is_first or partial:
            codes = self._stream_labels(y, n_rows, classes, is_first)
        else:
            codes = self._codec.encode(y, n_rows)
        targets = Targets.check(self._codec, codes, sample_weight, soft_targets)
        splitter = rng if is_first and self.random_state is not None else self._splitter(seed)
        rows, held = self._split(documents, targets, splitter, not partial and X_val is None)
        if is_first:
            self._learn_inputs(self._take(documents, rows))
        train = self._label(documents, targets, rows, device)
        valid = self._label(documents, targets, held, device) if len(held) else None
        if X_val is not None:
            valid = self._label_validation(X, X_val, y_val, device)

        schedule = replace(self._make_schedule(train, valid, epochs, partial), deadline=deadline)
        self._prepare(codes[rows], device, draw_seed(rng.integers(2**31)) if is_first else None)
        state = FitState(int(rng.integers(2**31)), dict(rng.bit_generator.state))
        checkpoint = None
        if self.checkpoint is not None and not partial:
            run = None if self.random_state is None else seed, n_done, epochs
            facts = targets.codes, targets.weights, targets.soft, run
            validation = valid and (valid.y, valid.X.lengths)
            checkpoint = open_checkpoint(self, self._contents(documents), facts, validation)
        trainer = Trainer(self, train, valid, schedule, state, checkpoint)
        with (
            warn_of_ignored_settings(self, train, valid, partial),
            full_float32(device) if self.precision == "float32" else nullcontext(),
        ):
            trainer.run(_as_rows(X), _as_rows(y))
        return self

    @explain_out_of_memory()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        logits = torch.cat(list(self.forward_iter(X)))
        return to_probabilities(logits.double(), self._codec.multilabel).numpy()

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

    def get_dataset(self, X: Any, y: Any = None) -> EncodedDataset:
        """Encode documents, and their labels if given, as this fitted net reads them."""
        self.check_is_fitted()
        if isinstance(X, EncodedDataset):
            return X
        # skorch's EpochScoring passes a dataset's inputs.
        if hasattr(type(X), "shape_of"):
            inputs = X
        else:
            check_counts(self, "batch_size", also=["auto"])
            inputs = self._encode(self._read(X, fitting=False), self._move_to_device())
        if y is None:
            return EncodedDataset(inputs)
        codes = self._codec.encode(y, len(inputs.lengths))
        return Targets.check(self._codec, codes).label(inputs)

    def get_split_datasets(
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> tuple[EncodedDataset, EncodedDataset | None]:
        """Return the rows that a fit would train on, and those that it would hold out, if any."""
        self.check_is_fitted()
        documents, device = self._read(X, fitting=False), self._move_to_device()
        targets = Targets.check(self._codec, self._codec.encode(y, len(documents)), sample_weight)
        splitter = self._splitter(draw_seed(self.random_state))
        rows, held = self._split(documents, targets, splitter, may_hold_out=True)
        valid = self._label(documents, targets, held, device) if len(held) else None
        return self._label(documents, targets, rows, device), valid

    def get_iterator(self, dataset: EncodedDataset, training: bool = False) -> Iterator[Batch]:
        """Return a dataset's batches: in the rows' order, or for `training` as a fit makes them."""
        if not isinstance(dataset, EncodedDataset):
            raise TypeError("get_iterator takes what get_dataset(X, y) returns.")
        size = self.batch_size_ if self.batch_size == "auto" else int(self.batch_size)
        if training:
            rng = np.random.default_rng(draw_seed(self.random_state))
            plan = plan_batches(dataset.X.lengths, size, rng)
        else:
            plan = plan_in_order(dataset.X.lengths, size)
        return (dataset.batch(rows) for rows in plan.rows(dataset.X))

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

    def _splitter(self, seed: int) -> np.random.Generator:
        """The training rows decide the vocabulary, so they stay the same under saved weights."""
        return np.random.default_rng(0 if self.random_state is None else seed)

    def _split(
        self, documents: Any, targets: Targets, rng: np.random.Generator, may_hold_out: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(targets.weights)
        if not (may_hold_out and self.early_stopping):
            return rows, rows[:0]
        groups = group_copies(self._contents(documents))
        fraction = min(self.validation_fraction, MOST_HELD_OUT / len(rows))
        kept, held = hold_out(targets.codes[rows], groups[rows], fraction, rng)
        return rows[kept], rows[held]

    def _label(
        self, documents: Any, targets: Targets, rows: np.ndarray, device: torch.device
    ) -> EncodedDataset:
        return targets.take(rows).label(
            self._encode_for_training(self._take(documents, rows), device)
        )

    def _label_validation(
        self, X: Any, X_val: Any, y_val: Any, device: torch.device
    ) -> EncodedDataset:
        try:
            documents = self._read(X_val, fitting=False)
            check_not_empty(len(documents))
            if holds_tokens(X) and not holds_tokens(X_val) and not vars(self).get("tokenizer"):
                raise ValueError("It holds raw texts, but X holds tokens.")
        except ValueError as error:
            raise ValueError(
                f"X_val: {error} In a Pipeline, transform_input=['X_val'] sends X_val through "
                "the earlier steps, under sklearn.set_config(enable_metadata_routing=True)."
            ) from error
        targets = Targets.check(self._codec, self._codec.encode(y_val, len(documents)))
        return targets.label(self._encode_for_training(documents, device))

    def _make_schedule(
        self, train: EncodedDataset, valid: EncodedDataset | None, epochs: int | None, partial: bool
    ) -> Schedule:
        schedule = Schedule.for_corpus(self, train.X.lengths, validates=valid is not None)
        self.batch_size_, self.max_epochs_ = schedule.batch_size, schedule.n_epochs
        self.patience_ = schedule.patience
        if partial:
            schedule = replace(schedule, averages_weights=False, warmup_fraction=0.0, lr_decay=None)
        return replace(schedule, n_epochs=epochs or schedule.n_epochs)

    def _prepare(self, codes: np.ndarray, device: torch.device, seed: int | None) -> None:
        """Make a new module if `seed` is given, and whatever else is missing or has changed."""
        before, now = vars(self).get("trained_with_", {}), self._training_settings()
        changed = {name for name in now if before.get(name) != now[name]}
        if "class_weight" in changed:
            self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
        if seed is not None:
            self.module_params_ = self._module_params()
            self._make_modules(seed)
            self.initialize_history()
        self._move_to(device)
        if changed & {"class_weight", "criterion"} or "criterion_" not in vars(self):
            with DrawFrom(torch.Generator().manual_seed(seed or 0)):
                self.initialize_criterion()
            self._all_modules().to(device)
        if changed or "optimizer_" not in vars(self):
            self.initialize_optimizer()
        if vars(self).get("_live_callbacks") is not self.callbacks or "callbacks_" not in vars(
            self
        ):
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
            "criterion": repr((self.criterion, self.get_params_for("criterion"))),
            "optimizer": repr((self.optimizer, self.get_params_for("optimizer"), *rates)),
        }

    def _make_modules(self, seed: int) -> None:
        self._drop(*self._attributes_of_type(nn.Module))
        with DrawFrom(torch.Generator().manual_seed(seed)):
            self.initialize_module()
        self._live_modules = list(self._attributes_of_type(nn.Module))
        self._seed_dropout(seed)

    def _move_to_device(self) -> torch.device:
        self._move_to(device := resolve_device(self.device, fall_back=True))
        return device

    def _move_to(self, device: torch.device) -> None:
        use_fast_variants(self.module_, self.accelerate)
        if self._module_device() == device:
            return
        for module in self._attributes_of_type(nn.Module).values():
            module.to(device)
        for optimizer in self._attributes_of_type(Optimizer).values():
            # Loading puts each moment beside its parameter.
            optimizer.load_state_dict(optimizer.state_dict())
        self._seed_dropout(draw_seed(self.random_state))

    def _export_state(self) -> dict[str, Any]:
        remade = {"callbacks_", "history_", *self._attributes_of_type(nn.Module | Optimizer)}
        state = {k: v for k, v in super()._export_state().items() if k not in remade}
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

    def __sklearn_tags__(self) -> Tags:
        return tag_text_input(super().__sklearn_tags__())


def _as_rows(data: Any) -> Any:
    """skorch's scoring callbacks would take a list for a list of columns."""
    return object_array(list(data)) if isinstance(data, list | tuple) else data
