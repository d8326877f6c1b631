"""The base class of every network: a skorch classifier that reads documents."""

import copy
import functools
import inspect
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self, TypeVar, dataclass_transform

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from sktext.base.abilities import Ability
from sktext.base.duplicates import group_copies
from sktext.base.estimator import LabelledClassifier, check_validation_pair
from sktext.base.inputs import (
    check_not_empty,
    check_texts,
    check_unlabelled,
    holds_tokens,
    object_array,
    take_rows,
)
from sktext.base.labels import classes_named_by
from sktext.base.params import (
    check_choice,
    check_counts,
    check_flags,
    check_nested_params,
    check_numbers,
    draw_seed,
    is_count,
    refuse,
    warn_no_effect,
)
from sktext.compose.nesting import usable_unlabelled
from sktext.compose.splits import MOST_HELD_OUT, hold_out
from sktext.nn.fast import use_fast_variants
from sktext.nn.loss import CrossEntropy, logits_of, to_probabilities, weigh_rows, weighted_loss
from sktext.nn.randomness import SeededInit, seed_dropout
from sktext.system.devices import (
    explain_out_of_memory,
    full_float32,
    has_fast_bfloat16,
    resolve_device,
)
from sktext.training.accelerators import RowwiseAdamW
from sktext.training.batching import (
    Batch,
    EncodedDataset,
    Inputs,
    Targets,
    plan_batches,
    plan_in_order,
    plan_inference,
)
from sktext.training.checkpoints import CheckpointFile, hash_settings, make_folder
from sktext.training.compat import (
    NEVER_CALLED,
    explain_method,
    explain_parameter,
    name_callbacks,
    notify_callbacks,
    overrides,
    prepare_callback,
    set_callback_param,
    warn_of_unusable_settings,
    warn_of_what_steps_skip,
)
from sktext.training.trainer import Accumulation, FitState, Schedule, Trainer

_Network = TypeVar("_Network", bound=type)
# Documents, in the form that `_read` gives, and their targets.
Labelled = tuple[Any, Targets]

# As in skorch, these go to the constructors of the criterion and the optimiser.
_PASSED_ON = ("criterion__", "optimizer__")
_PREFIXES = (*_PASSED_ON, "callbacks__")
_ONE_LABEL_LOSSES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.KLDivLoss, nn.MultiMarginLoss)
_SEVERAL_LABEL_LOSSES = (nn.BCEWithLogitsLoss, nn.BCELoss, nn.MultiLabelSoftMarginLoss)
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


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def network(cls: _Network) -> _Network:
    """Make a class's annotated attributes its keyword parameters, after those of its bases.

    ``{shared_parameters}`` and ``{shared_attributes}`` in its docstring become what the bases say
    of theirs. A ``field(default=..., init=False)`` fixes a base's parameter, and hides it.
    """
    # Python 3.13 dedents docstrings and earlier ones don't, so both sides are dedented here.
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "") or " "
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    cls.__init__ = _taking_prefixes(vars(cls)["__init__"])  # type: ignore[misc]
    fixed = {name for name, each in vars(cls)["__dataclass_fields__"].items() if not each.init}
    for kind in ("parameter", "attribute"):
        texts = (inspect.cleandoc(vars(base).get(f"_{kind}_docs", "")) for base in cls.__mro__)
        entries = [entry for text in texts if text for entry in re.split(r"\n(?=\S)", text.strip())]
        shared = [entry for entry in entries if entry.split()[0].rstrip("_") not in fixed]
        cls.__doc__ = cls.__doc__.replace(f"{{shared_{kind}s}}", "\n".join(shared))
    return cls


def _taking_prefixes(init: Callable[..., None]) -> Callable[..., None]:
    named = inspect.signature(init).parameters

    @functools.wraps(init)
    def wrapper(self: "NetworkClassifier", *args: Any, **params: Any) -> None:
        prefixed = {key: params.pop(key) for key in list(params) if key.startswith(_PREFIXES)}
        for key in params.keys() - named.keys():
            if problem := explain_parameter(self, key):
                raise TypeError(problem)
        init(self, *args, **params)
        if prefixed:
            self.set_params(**prefixed)

    return wrapper


@network
class NetworkClassifier(LabelledClassifier, NeuralNetClassifier):
    """Fits, predicts and saves. A subclass says how documents are read, and builds its module.

    Unlike skorch's nets, it takes its parameters from its signature, and changes its weights only
    while it fits. skorch's ``__init__`` is never called, since it would overwrite what was given.
    """

    __metadata_request__fit = {"unlabelled": False}  # noqa: RUF012
    _abilities = Ability.TORCH | Ability.NETWORK

    _parameter_docs: ClassVar[str] = """
    max_epochs : int or "auto", default="auto"
        The most passes over the data. "auto" gives a small corpus more of them.
    time_limit : float, optional
        Stop training this many seconds into `fit`, even within an epoch, and validate once more.
        Without a `checkpoint`, a fit that falls behind speeds up its warm-up and `lr_decay`, so
        that they end in time. `partial_fit` has no limit.
    batch_size : int or "auto", default="auto"
        Rows in a batch; "auto" grows with the corpus from 16 to 128. Long documents come in
        smaller batches.
    gradient_accumulation_steps : int, default=1
        Batches whose gradients add up to one update, for a large step in little memory.
    criterion : torch module, its class or "auto", default="auto"
        The loss of the logits; ``criterion__name`` is an argument of its constructor. "auto" is
        cross-entropy, which takes ``criterion__label_smoothing`` and ``criterion__weight``.
    optimizer : torch optimiser class or "auto", default="auto"
        "auto" is AdamW. ``optimizer__name`` is an argument of its constructor, and
        ``optimizer__param_groups=[("embedding.*", {"lr": 1e-4})]`` sets some parameters apart.
    lr : float, default=0.002
        The learning rate.
    warmup_fraction : float, default=0.0
        The share of `max_epochs` over which the rate rises from 0.
    lr_decay : {"linear", "cosine"}, optional
        How the rate then falls, to reach 0 at `max_epochs`.
    weight_decay : float, default=0.05
        AdamW's decay. Another optimiser takes ``optimizer__weight_decay``.
    max_grad_norm : float, optional
        Clip the gradient to this length.
    average_weights : bool, default=True
        Validate and predict with an average of the recent weights.
    early_stopping : bool or "auto", default=True
        Stop when `monitor` stops improving, and restore the best weights. Without `X_val`, rows
        are held out for it. False holds out none. "auto" is True with `X_val`, and else False.
    validation_fraction : float, default=0.1
        The share of each class to hold out, up to 5,000 rows in all. Copies of a document stay
        on one side, and a class too small to spare a row keeps them all.
    validations_per_epoch : int, default=1
        More than one also validates, and may stop, within an epoch.
    patience : int or "auto", default="auto"
        Validations without improvement before stopping. "auto" is 2, and more if they are close.
    monitor : {"valid_brier", "valid_loss", "valid_acc"}, default="valid_brier"
        What early stopping watches. The Brier score is steadier than accuracy, and unlike the
        loss isn't ruled by a few confident mistakes.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence.
    warm_start : bool, default=False
        Whether `fit` trains the fitted module further, with its classes and vocabulary.
    checkpoint : path, optional
        A folder in which to keep the state of the fit until it ends. If it is killed, or stopped
        by `time_limit`, the same fit goes on from there.
    callbacks : list of skorch callbacks, optional
        They are copied at fit, into `callbacks_`. Tune them as ``callbacks__name__param``.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA or MPS if it passes a trial, or the CPU.
    precision : {"auto", "float32"}, default="auto"
        "auto" trains in bfloat16 on hardware that has it. Prediction is always float32.
    accelerate : bool, default=True
        False runs the plain modules and optimiser, with no graphs or fast variants.
    cuda_graphs : bool, default=True
        On CUDA, replay each recurring shape of step as a graph, where that is possible.
    verbose : int, default=0
        If not 0, show a progress bar and each epoch's scores on standard error.
    random_state : int or RandomState, optional
        One seed gives one result on a given CPU and number of threads. With None, only the
        held-out rows stay the same, so that a fit can go on from another's weights.
    """
    _attribute_docs: ClassVar[str] = """
    classes_ : ndarray of shape (n_classes,)
    module_ : torch module
    history_ : skorch History
        Each epoch's losses and scores.
    max_epochs_, batch_size_ : int
        What "auto" came to.
    """

    max_epochs: int | str = "auto"
    time_limit: float | None = None
    batch_size: int | str = "auto"
    gradient_accumulation_steps: int = 1
    criterion: Any = "auto"
    optimizer: Any = "auto"
    lr: Any = 2e-3
    warmup_fraction: float = 0.0
    lr_decay: str | None = None
    weight_decay: float = 0.05
    max_grad_norm: float | None = None
    average_weights: bool = True
    early_stopping: bool | str = True
    validation_fraction: float = 0.1
    validations_per_epoch: int = 1
    patience: int | str = "auto"
    monitor: str = "valid_brier"
    class_weight: Any = None
    warm_start: bool = False
    checkpoint: Any = None
    callbacks: Any = None
    device: Any = "auto"
    precision: str = "auto"
    accelerate: bool = True
    cuda_graphs: bool = True
    verbose: int = 0
    random_state: Any = None

    # A subclass's other parameters are fixed once its module is built.
    _params_read_at_each_fit: ClassVar[tuple[str, ...]] = ()
    # skorch's cache would hand scorers class indices, in the order of length-sorted batches.
    use_caching = False
    _live_is_training = False
    _live_accumulation = Accumulation()
    _live_took_own_step = False

    __repr__ = BaseEstimator.__repr__
    get_metadata_routing = BaseEstimator.get_metadata_routing
    # skorch's own refuse a torch module, such as a criterion, once the net is fitted.
    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__

    # --- What a subclass fills in ---

    def build_module(self) -> nn.Module:
        """Return a new module that maps a batch of inputs to one logit for each class."""
        raise NotImplementedError

    def _check_params(self) -> None:
        check_counts(self, "max_epochs", "batch_size", "patience", also=["auto"])
        check_counts(self, "gradient_accumulation_steps", "validations_per_epoch")
        check_numbers(self, "lr", positive=True, also=["auto"] * (type(self).lr == "auto"))
        check_numbers(self, "weight_decay")
        check_numbers(self, "warmup_fraction", below=1)
        check_numbers(self, "time_limit", "max_grad_norm", positive=True, also=[None])
        check_numbers(self, "validation_fraction", positive=True, below=1)
        check_flags(self, "average_weights", "warm_start", "accelerate", "cuda_graphs")
        check_flags(self, "early_stopping", also=["auto"])
        check_choice(self, "lr_decay", (None, "linear", "cosine"))
        check_choice(self, "monitor", ("valid_brier", "valid_loss", "valid_acc"))
        check_choice(self, "precision", ("auto", "float32"))
        name_callbacks(self.callbacks)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise refuse(self, "checkpoint", "None or a folder")
        kind = self.criterion if isinstance(self.criterion, type) else type(self.criterion)
        if self.criterion != "auto" and not issubclass(kind, nn.Module):
            raise refuse(self, "criterion", "'auto' or a torch module, such as nn.CrossEntropyLoss")
        if self.optimizer != "auto" and not callable(self.optimizer):
            raise refuse(self, "optimizer", "'auto' or a class, such as torch.optim.SGD")
        if self.optimizer is torch.optim.LBFGS and self.gradient_accumulation_steps > 1:
            raise refuse(self, "gradient_accumulation_steps", "1 with L-BFGS")
        if self.warm_start and self.checkpoint is not None and self.time_limit is not None:
            raise refuse(self, "warm_start", "False for a fit to resume after its time_limit")

    def _read(self, X: Any, *, fitting: bool) -> Any:
        """Validate X, and return its documents in a form that has a length. Here, raw texts."""
        return object_array(check_texts(X))

    def _contents(self, documents: Any) -> Iterable[bytes]:
        """Bytes for each document, equal for copies."""
        return (text.encode(errors="surrogatepass") for text in documents)

    def _take(self, documents: Any, rows: np.ndarray) -> Any:
        return take_rows(documents, rows)

    def _learn_inputs(self, documents: Any) -> None:
        """Learn what `_encode` and `build_module` need, from the training rows alone."""

    def _encode(self, documents: Any, device: torch.device) -> Inputs:
        raise NotImplementedError

    def _encode_for_training(self, documents: Any, device: torch.device) -> Inputs:
        return self._encode(documents, device)

    def _init_weights(self, rows: Labelled, train: EncodedDataset) -> Labelled | None:
        """Set a new module's weights from the rows. Return them with any more to train on."""
        return None

    def _default_epochs(self, train: EncodedDataset) -> int | None:
        """A network's own ``max_epochs="auto"``, if it has one."""
        return None

    @property
    def _learning_rate(self) -> float:
        """`lr` as a number. A network whose default is "auto" says what that is."""
        return self.lr

    def _own_param_groups(self) -> list[tuple[str, dict[str, Any]]]:
        """The model's own ``optimizer__param_groups``. The user's come first."""
        return []

    # --- Fitting ---

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        soft_targets: Any = None,
        unlabelled: Any = None,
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
        unlabelled : texts, optional
            For `EncoderClassifier`, and `HANClassifier`'s embedder. They are not saved.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        is_new = not (self.warm_start and self.__sklearn_is_fitted__())
        if is_new:
            self._drop(*[name for name in vars(self) if name.endswith("_") and "__" not in name])
        given = {"sample_weight": sample_weight, "soft_targets": soft_targets}
        self._live_unlabelled = check_unlabelled(usable_unlabelled(self, unlabelled))
        try:
            self.fit_loop(X, y, X_val=X_val, y_val=y_val, **given)
        except BaseException:
            # A half-trained model must not pass for a fitted one.
            self.initialized_ = not is_new
            raise
        finally:
            self._drop("_live_unlabelled")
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
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng([seed, 0 if is_first else len(self.history)])
        if is_first:
            # The training rows decide the vocabulary, so every warm start splits them alike.
            self.split_seed_: int = 0 if self.random_state is None else seed
        is_seeded = is_first and self.random_state is not None
        splitter = rng if is_seeded else np.random.default_rng(self.split_seed_)

        documents = self._read(X, fitting=is_first)
        check_not_empty(len(documents))
        if is_first and classes is None:
            classes = classes_named_by(soft_targets, y)
        if is_first or partial:
            codes = self._stream_labels(y, len(documents), classes, is_first)
        else:
            codes = self._codec.encode(y, len(documents))
        targets = Targets.check(self._codec, codes, sample_weight, soft_targets)

        rows, held = self._split(documents, targets, splitter, not partial and X_val is None)
        if X_val is not None:
            held = self._read_validation(X, X_val, y_val, like=targets)
        if is_first:
            self._learn_inputs(rows[0])
        train = self._to_dataset(rows, device)
        valid = self._to_dataset(held, device) if held else None

        schedule = self._make_schedule(train, valid is not None, partial)
        self._prepare(rows[1].codes, device, rng, is_first)
        if is_first and (more := self._init_weights(rows, train)) and not partial:
            train = self._to_dataset(more, device)
            schedule = self._make_schedule(train, valid is not None, partial)
        schedule.n_epochs = epochs or (1 if partial else schedule.n_epochs)
        schedule.deadline = math.inf if partial else deadline
        warn_of_unusable_settings(self, valid is not None, partial)
        state = FitState(int(rng.integers(2**31)), dict(rng.bit_generator.state))
        checkpoint = None
        if self.checkpoint is not None and not partial:
            # A seed shows in split_seed_, and a warm start in the weights that it starts from.
            start = None if is_first else self._all_modules()
            checkpoint = CheckpointFile(self, rows, held, epochs, start, self.random_state is None)
        is_complete = self._run(Trainer(self, train, valid, schedule, state, checkpoint), X, y)
        if held and valid and self._codec.multilabel:
            self._learn_threshold(self.predict_proba(valid), held[1].codes, held[1].weights)
        if checkpoint and is_complete:
            checkpoint.delete()
        return self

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

    def check_data(self, X: Any, y: Any = None) -> None:
        """A place for further checks. Documents and labels are checked as they are read."""

    def _split(
        self, documents: Any, targets: Targets, rng: np.random.Generator, may_hold_out: bool
    ) -> tuple[Labelled, Labelled | None]:
        rows = np.flatnonzero(targets.weights)
        held = rows[:0]
        if may_hold_out and self.early_stopping not in (False, "auto"):
            groups = group_copies(self._contents(documents))
            fraction = min(self.validation_fraction, MOST_HELD_OUT / len(rows))
            sides = hold_out(targets.codes[rows], groups[rows], fraction, rng)
            rows, held = (rows[side] for side in sides)
        valid = (self._take(documents, held), targets.take(held)) if len(held) else None
        return (self._take(documents, rows), targets.take(rows)), valid

    def _read_validation(self, X: Any, X_val: Any, y_val: Any, like: Targets) -> Labelled:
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
        weights = np.ones(len(documents)) if like.is_weighted else None
        codes = self._codec.encode(y_val, len(documents))
        return documents, Targets.check(self._codec, codes, weights)

    def _to_dataset(self, rows: Labelled, device: torch.device) -> EncodedDataset:
        documents, targets = rows
        return targets.to_dataset(self._encode_for_training(documents, device))

    def _make_schedule(self, train: EncodedDataset, validates: bool, partial: bool) -> Schedule:
        schedule = Schedule(self, train, validates, partial)
        self.batch_size_: int = schedule.batch_size
        self.max_epochs_, self.patience_ = schedule.n_epochs, schedule.patience
        return schedule

    def _prepare(
        self, codes: np.ndarray, device: torch.device, rng: np.random.Generator, is_first: bool
    ) -> None:
        """Make whatever is missing, or has other settings than it was made with."""
        rates = self.lr, self.weight_decay, self._own_param_groups()
        now = {
            "class_weight": repr(self.class_weight),
            "criterion": hash_settings(self.criterion, self.get_params_for("criterion")),
            "optimizer": hash_settings(self.optimizer, self.get_params_for("optimizer"), rates),
        }
        before = vars(self).get("trained_with_", {})
        changed = {name for name in now if before.get(name) != now[name]}
        if "class_weight" in changed:
            self.class_weight_: np.ndarray = self._codec.weigh_classes(self.class_weight, codes)
        if is_first:
            shared = NetworkClassifier.__dataclass_fields__
            self.module_params_: dict[str, Any] = {
                name: value
                for name, value in self.get_params(deep=False).items()
                if name.partition("__")[0] not in shared and not hasattr(value, "fit")
            }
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

    def _make_modules(self, seed: int) -> None:
        self._drop(*self._attributes_of_type(nn.Module))
        with SeededInit(torch.Generator().manual_seed(seed)):
            self.initialize_module()
        self._live_modules = list(self._attributes_of_type(nn.Module))
        self._seed_dropout(seed)

    def _run(self, trainer: Trainer, X: Any, y: Any) -> bool:
        exact = full_float32(self.device_) if self.precision == "float32" else nullcontext()
        self._live_is_training = True
        try:
            with exact, self._naming_device(), warn_of_what_steps_skip(self, trainer.train):
                return trainer.run(_as_rows(X), _as_rows(y))
        finally:
            self._live_is_training = False

    def check_is_fitted(self, *args: Any, **kwargs: Any) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return vars(self).get("initialized_", False)

    # --- Predicting ---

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

    def get_dataset(self, X: Any, y: Any = None) -> EncodedDataset:
        """Encode documents, and their labels if given, as this fitted net reads them."""
        self.check_is_fitted()
        if isinstance(X, EncodedDataset):
            return X
        # skorch's EpochScoring passes a dataset's inputs.
        if not isinstance(X, Inputs):
            check_counts(self, "batch_size", also=["auto"])
            X = self._encode(self._read(X, fitting=False), self._move_to_device())
        if y is None:
            return EncodedDataset(X)
        return Targets.check(self._codec, self._codec.encode(y, len(X.lengths))).to_dataset(X)

    def get_split_datasets(
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> tuple[EncodedDataset, EncodedDataset | None]:
        """Return the rows that a fit would train on, and those that it would hold out, if any."""
        self.check_is_fitted()
        documents, device = self._read(X, fitting=False), self._move_to_device()
        targets = Targets.check(self._codec, self._codec.encode(y, len(documents)), sample_weight)
        splitter = np.random.default_rng(self.split_seed_)
        train, valid = self._split(documents, targets, splitter, may_hold_out=True)
        return self._to_dataset(train, device), self._to_dataset(valid, device) if valid else None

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

    # --- skorch's steps, which a subclass can override. A batch is (inputs, targets) ---

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Run `train_step_single` and, once enough batches have added up, clip and update."""
        self._live_took_own_step = True
        place, accumulator = self._live_accumulation, self.get_train_step_accumulator()
        optimizers = self._all_optimizers()

        def closure() -> Any:
            if place.is_first:
                for optimizer in optimizers:
                    optimizer.zero_grad()
            step = self.train_step_single(batch, **fit_params)
            accumulator.store_step(step)
            if place.is_last:
                if self.max_grad_norm is not None:
                    parameters = [parameter for _, parameter in self.get_all_learnable_params()]
                    nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
                named = TeeGenerator(self.get_all_learnable_params())
                self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)
            return step["loss"].detach() * place.share

        if not place.is_last:
            closure()
            return accumulator.get_step()
        # L-BFGS calls the closure again and again. Further optimisers use the same gradients.
        optimizers[0].step(closure)
        for optimizer in optimizers[1:]:
            optimizer.step()
        return accumulator.get_step()

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Add one batch's gradients to the parameters', and return its `loss` and `y_pred`."""
        self._set_mode(training=True)
        step = self._forward_and_loss(batch, True, fit_params)
        (step["loss"] * self._live_accumulation.share).backward()
        return step

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        """Return one held-out batch's `loss` and `y_pred`."""
        self._set_mode(training=False)
        with torch.no_grad():
            return self._forward_and_loss(batch, False, fit_params)

    def evaluation_step(self, batch: Batch, training: bool = False) -> Any:
        """Return one batch's logits, for prediction. `training` keeps dropout and gradients on."""
        self.check_is_fitted()
        # A callback may predict in the middle of an epoch.
        was_training = self.module_.training
        self._set_mode(training)
        try:
            with torch.set_grad_enabled(training), full_float32(self.device_):
                return self.infer(batch[0])
        finally:
            self._set_mode(was_training)

    def _forward_and_loss(
        self, batch: Batch, training: bool, fit_params: dict[str, Any]
    ) -> dict[str, Any]:
        inputs, targets = batch
        y_pred = self.infer(inputs, **fit_params)
        loss = self.get_loss(y_pred, targets, X=inputs, training=training)
        if loss.ndim:
            weights = _sample_weight_in(inputs)
            loss = (loss if weights is None else weigh_rows(loss, weights)).mean()
        return {"loss": loss, "y_pred": y_pred}

    def infer(self, x: Mapping[str, Any], **fit_params: Any) -> Any:
        """Return the module's output for a batch's inputs: its logits, in float32."""
        if not isinstance(x, Mapping):
            raise TypeError("infer takes a batch's inputs, from get_iterator. forward takes texts.")
        inputs = {name: value for name, value in x.items() if name != "sample_weight"}
        device = self.device_
        if self.module_.training and self._trains_in_bfloat16(device):
            # Autocast's cache would hand a graph weights that were cast outside it.
            with torch.autocast(device.type, torch.bfloat16, cache_enabled=device.type == "cpu"):
                output = self.module_(**inputs, **fit_params)
            return output.float() if isinstance(output, Tensor) else output
        return self.module_(**inputs, **fit_params)

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """Return the criterion's loss, with rows weighed by ``X["sample_weight"]`` if it is there.

        `y_pred` holds logits, and `y_true` indices into `classes_`; or, for several labels a row or
        soft targets, a column for each class. Losses that the criterion leaves unreduced are not
        weighed here, but by the step that gets them.
        """
        criterion, weights = self.criterion_, None
        y_true = torch.as_tensor(y_true, device=y_pred.device)
        y_true = y_true.float() if y_true.ndim == 2 else y_true
        # Our own criterion weighs the classes itself.
        if self.class_weight is not None and not isinstance(criterion, CrossEntropy):
            by_class = self._live_class_weight
            weights = by_class[y_true] if y_true.ndim == 1 else y_true @ by_class
        is_reduced = getattr(criterion, "reduction", "mean") != "none"
        if is_reduced and (given := _sample_weight_in(X)) is not None:
            weights = given if weights is None else given * weights
        return weighted_loss(criterion, y_pred, y_true, weights)

    @cached_property
    def _live_class_weight(self) -> Tensor:
        return torch.tensor(self.class_weight_, dtype=torch.float32, device=self.device_)

    def _set_mode(self, training: bool) -> None:
        if self.module_.training != training:
            for module in self._attributes_of_type(nn.Module).values():
                module.train(training)

    def _trains_in_bfloat16(self, device: torch.device) -> bool:
        return self.precision == "auto" and has_fast_bfloat16(device)

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """Call this method of the net, and then of each callback."""
        getattr(self, method_name)(self, **cb_kwargs)
        notify_callbacks(self, method_name, cb_kwargs)

    def _overrides_any(self, *hooks: str) -> bool:
        """Whether a subclass or a callback has its own version of any of these methods."""
        pairs: list[Any] = [(callback, Callback) for _, callback in self.callbacks_]
        return any(
            hasattr(base, name) and overrides(owner, base, name)
            for owner, base in [(self, NetworkClassifier), *pairs]
            for name in hooks
        )

    def torch_compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(explain_method(self, "torch_compile"))

    def run_single_epoch(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(explain_method(self, "run_single_epoch"))

    # --- skorch's components. Only modules are saved; the rest is made on first use ---

    def initialize(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} takes its module's size from the data, so it cannot be "
            "initialised without any. Call fit or partial_fit. To keep a model, use joblib.dump "
            "and joblib.load; to resume a fit, set checkpoint to a folder."
        )

    def initialize_module(self) -> Self:
        """Make `module_`. Any further module that an override sets is trained and saved too."""
        self._check_has_data()
        self.module_: Any = self.build_module()
        self._drop("optimizer_")
        return self

    def initialize_criterion(self) -> Self:
        """Make `criterion_`. It is called with logits, and with class indices or a float matrix."""
        self._check_has_data()
        params, multilabel = self.get_params_for("criterion"), self._codec.multilabel
        if self.criterion == "auto":
            given = torch.as_tensor(params.pop("weight", 1.0)).cpu().numpy()
            params |= {"multilabel": multilabel, "weight": self.class_weight_ * given}
        # A copy, since it moves to the device and may learn.
        kind = CrossEntropy if self.criterion == "auto" else copy.deepcopy(self.criterion)
        if isinstance(kind, nn.Module) and params:
            raise refuse(self, "criterion", f"a class, to take criterion__{next(iter(params))}")
        criterion = self._construct("criterion", self.initialized_instance, kind, params)
        if isinstance(criterion, _ONE_LABEL_LOSSES if multilabel else _SEVERAL_LABEL_LOSSES):
            fitting = "BCEWithLogitsLoss" if multilabel else "CrossEntropyLoss"
            raise refuse(self, "criterion", f"one that suits these labels, such as {fitting}")
        if multilabel and self.criterion != "auto" and self.class_weight is not None:
            raise refuse(
                self, "class_weight", "None with this criterion; set criterion__pos_weight"
            )
        self.criterion_ = criterion.to(self.device_)
        self._drop("optimizer_")
        return self

    def initialize_optimizer(self, triggered_directly: Any = None) -> Self:
        """Make `optimizer_`. Any further optimiser that an override sets takes each step too."""
        args, kwargs = self.get_params_for_optimizer("optimizer", self.get_all_learnable_params())
        kind = RowwiseAdamW if self.optimizer == "auto" else self.optimizer
        if kind in (RowwiseAdamW, AdamW, Adam) and "foreach" not in kwargs:
            kwargs.setdefault("fused", True)
        self.optimizer_ = self._construct("optimizer", kind, *args, **kwargs)
        return self

    def initialize_callbacks(self) -> Self:
        """Make `callbacks_`, from copies."""
        defaults = None if self.callbacks == "disable" else self.get_default_callbacks()
        given = name_callbacks(defaults) | name_callbacks(self.callbacks)
        self.callbacks_ = [
            (name, prepare_callback(callback, self._to_labels))
            for name, callback in given.items()
            if callback is not None
        ]
        return self

    def initialize_history(self) -> Self:
        self.history_ = History()
        return self

    @cached_property
    def criterion_(self) -> Any:
        self.initialize_criterion()
        return vars(self)["criterion_"]

    @cached_property
    def optimizer_(self) -> Any:
        self.initialize_optimizer()
        return vars(self)["optimizer_"]

    @cached_property
    def callbacks_(self) -> list[tuple[str, Callback]]:
        self._check_has_data()
        self.initialize_callbacks()
        return vars(self)["callbacks_"]

    def get_default_callbacks(self) -> list[Any]:
        """None, since the trainer itself times, scores and prints."""
        return []

    def get_all_learnable_params(self) -> Iterator[tuple[str, nn.Parameter]]:
        """Yield the name and the value of each parameter of the modules and the criteria."""
        for name, parameter in self._all_modules().named_parameters():
            yield name.partition(".")[2], parameter

    def get_params_for_optimizer(
        self, prefix: str, named_parameters: Iterable[tuple[str, nn.Parameter]]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return an optimiser's arguments. A parameter joins the first group that matches it."""
        kwargs = {"lr": self._learning_rate, **self.get_params_for(prefix)}
        left = list(named_parameters)
        if prefix == "optimizer" and self._uses_adamw():
            kwargs.setdefault("weight_decay", self.weight_decay)

        def take(pattern: str, settings: dict[str, Any]) -> dict[str, Any]:
            chosen = [parameter for name, parameter in left if fnmatchcase(name, pattern)]
            left[:] = [pair for pair in left if not fnmatchcase(pair[0], pattern)]
            return {"params": chosen, **settings}

        groups, names = [], [name for name, _ in left]
        for pattern, settings in kwargs.pop("param_groups", []):
            groups.append(take(pattern, settings))
            if not groups[-1]["params"]:
                raise ValueError(
                    f"{prefix}__param_groups: {pattern!r} matches no parameter that is left. "
                    f"Their names are {', '.join(names[:30])}."
                )
        own = [take(*group) for group in self._own_param_groups()]
        return ([group for group in (*groups, take("*", {}), *own) if group["params"]],), kwargs

    def _all_modules(self) -> nn.ModuleDict:
        """Every module and criterion, by the name of its attribute."""
        return nn.ModuleDict({"criterion_": self.criterion_} | self._attributes_of_type(nn.Module))

    def _all_optimizers(self) -> list[Optimizer]:
        first = {"optimizer_": self.optimizer_}
        return list((first | self._attributes_of_type(Optimizer)).values())

    def _attributes_of_type(self, kind: Any) -> dict[str, Any]:
        fitted = ((name, value) for name, value in vars(self).items() if name.endswith("_"))
        return {name: value for name, value in fitted if isinstance(value, kind)}

    def _drop(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _check_has_data(self) -> None:
        if "class_weight_" not in vars(self):
            self.check_is_fitted()

    def _uses_adamw(self) -> bool:
        kind = self.optimizer
        return kind == "auto" or (isinstance(kind, type) and issubclass(kind, AdamW))

    def _construct(self, name: str, make: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return make(*args, **kwargs)
        except TypeError as error:
            raise ValueError(
                f"{name}={getattr(self, name)!r} cannot be made with the {name}__ parameters "
                f"{self.get_params_for(name)}: {error}. Correct them, or choose another {name}."
            ) from error

    def _to_labels(self, targets: Tensor) -> np.ndarray:
        values = targets.cpu().numpy()
        if values.ndim == 2:
            values = values > 0.5 if self._codec.multilabel else values.argmax(axis=1)
        return self._codec.decode(values)

    # --- The device ---

    @property
    def device_(self) -> torch.device:
        """Where the module is."""
        return next(self.module_.parameters()).device

    def _move_to_device(self) -> torch.device:
        self._move_to(device := resolve_device(self.device, fall_back=True))
        return device

    def _move_to(self, device: torch.device) -> None:
        use_fast_variants(self.module_, self.accelerate)
        if self.device_ == device:
            return
        for module in self._attributes_of_type(nn.Module).values():
            module.to(device)
        for optimizer in self._attributes_of_type(Optimizer).values():
            # Loading puts each moment beside its parameter.
            optimizer.load_state_dict(optimizer.state_dict())
        self._drop("_live_class_weight")
        self._seed_dropout(draw_seed(self.random_state))

    def _seed_dropout(self, seed: int) -> torch.Generator:
        """Give the modules a generator of their own, on their device."""
        generator = torch.Generator(self.device_).manual_seed(seed)
        for module in self._attributes_of_type(nn.Module).values():
            seed_dropout(module, generator)
        return generator

    @contextmanager
    def _naming_device(self) -> Iterator[None]:
        """skorch, and hooks written for it, hand `device` to torch, which cannot read "auto"."""
        outer = vars(self).get("_live_given_device")
        given, self.device = self.device, str(self.device_)
        self._live_given_device = outer or given
        try:
            yield
        finally:
            self.device, self._live_given_device = given, outer

    # --- Parameters, which behave as scikit-learn's do ---

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """A subclass that passes on ``**kwargs``, as skorch's do, has its bases' parameters too."""
        names = set()
        for base in (base for base in cls.__mro__ if "__init__" in vars(base)):
            _, *given = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {p.name for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            if not any(p.kind == p.VAR_KEYWORD for p in given):
                break
        return sorted(names)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `deep` adds ``callbacks__name__param``, among others."""
        params = BaseEstimator.get_params(self, deep)
        params |= {key: value for key, value in vars(self).items() if key.startswith(_PASSED_ON)}
        if deep and isinstance(self.callbacks, list | tuple):
            for name, callback in name_callbacks(self.callbacks).items():
                params[f"callbacks__{name}"] = callback
                if isinstance(callback, Callback):
                    for key, value in callback.get_params().items():
                        params[f"callbacks__{name}__{key}"] = value
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Fitted weights stay as they are until the next `fit`.

        From a callback, `lr` and the optimiser's ``__`` parameters take effect at once.
        """
        own = {key: value for key, value in params.items() if not key.startswith(_PREFIXES)}
        names = self._get_param_names()
        for key in own:
            if key.partition("__")[0] not in names and (problem := explain_parameter(self, key)):
                raise ValueError(problem)
        if any(key.startswith("optimizer__param_groups__") for key in params):
            raise ValueError("Set optimizer__param_groups whole, as [(pattern, settings), ...].")
        check_nested_params(self, own)
        old_rate = self._learning_rate if self._live_is_training else 1.0
        BaseEstimator.set_params(self, **own)
        self.__dict__.update({key: params[key] for key in params if key.startswith(_PASSED_ON)})
        for key in sorted(key for key in params if key.startswith("callbacks__")):
            self.callbacks = set_callback_param(self.callbacks, key, params[key])
        for key, value in params.items() if self._live_is_training else ():
            groups, option = self.optimizer_.param_groups, key.removeprefix("optimizer__")
            if key == "lr":
                for group in groups:
                    group["lr"] = self._learning_rate * (group["lr"] / old_rate)
            elif key.startswith("optimizer__") and option in groups[0]:
                for group in groups:
                    group[option] = value
            elif key in NetworkClassifier.__dataclass_fields__ or key in self.module_params_:
                warn_no_effect(self, key, "until this fit has ended")
        return self

    # --- Saving ---

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Write weights, without the vocabulary and the labels that `joblib.dump` keeps too."""
        self.check_is_fitted()
        super().save_params(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what `save_params` or a `Checkpoint` wrote, into a net fitted on the same rows."""
        if not self.__sklearn_is_fitted__():
            self.initialize()
        try:
            with self._naming_device():
                super().load_params(*args, **kwargs)
        except RuntimeError as error:
            error.add_note(
                "Weights fit only the network, the rows and the random_state that they were saved "
                "with, since those decide the vocabulary. joblib.dump keeps a whole model."
            )
            raise

    @property
    def torch_load_kwargs(self) -> dict[str, Any]:
        return {"weights_only": True}

    def trim_for_prediction(self) -> None:
        """Drop what only training needs: the optimiser, the callbacks and the history."""
        self.check_is_fitted()
        self.callbacks = None
        self._drop("criterion_", "callbacks_", *self._attributes_of_type(Optimizer))
        self.history_.clear()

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


def _as_rows(data: Any) -> Any:
    """skorch's scoring callbacks would take a list for a list of columns."""
    return object_array(list(data)) if isinstance(data, list | tuple) else data


def _sample_weight_in(inputs: Any) -> Tensor | None:
    return inputs.get("sample_weight") if isinstance(inputs, Mapping) else None
