"""The base class of every network."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from textwrap import dedent
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import torch
from sklearn.utils import Tags
from skorch.history import History
from torch import Tensor, nn

from sktext.base.classifier import check_validation_pair
from sktext.base.inputs import check_not_empty, check_sample_weight, holds_tokens
from sktext.base.params import check_choice, check_counts, check_flags, check_numbers, draw_seed
from sktext.base.transformer import tag_text_input
from sktext.nn.loss import RowLoss, to_probabilities
from sktext.nn.randomness import DrawFrom, seed_dropout
from sktext.system.devices import explain_out_of_memory, resolve_device
from sktext.training.batching import Inputs, LabelledInputs, plan_batches
from sktext.training.loop import TrainingLoop
from sktext.training.optimizer import RowwiseAdamW
from sktext.training.weights import WeightAverage
from sktext.validation.splits import MOST_HELD_OUT, group_copies, hold_out

_Network = TypeVar("_Network", bound=type)

_LIVE_ATTRIBUTES = ("module_", "criterion_", "optimizer_", "callbacks_", "history_")


@dataclass_transform(kw_only_default=True, eq_default=False)
def network(cls: _Network) -> _Network:
    """Make a class's annotated attributes its keyword parameters, after those of its bases.

    ``{shared_parameters}`` in its docstring becomes what the bases say of theirs.
    """
    shared = [vars(base).get("_parameter_docs", "") for base in cls.__mro__]
    indented = "\n    ".join("".join(dedent(text).lstrip() for text in shared).splitlines())
    cls.__doc__ = (cls.__doc__ or " ").replace("{shared_parameters}", indented)
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    return cls


@network
class NetworkClassifier(TrainingLoop):
    """Owns labels, seeding, devices, the validation split, prediction and saving.

    A subclass says how its documents are read (`_read`, `_contents`, `_take`, `_learn_inputs`
    and `_encode`) and builds its module.
    """

    _parameter_docs: ClassVar[str] = """
    max_epochs : int or "auto", default="auto"
        The most passes over the data. "auto" gives a small corpus more of them.
    time_limit : float, optional
        Stop training this many seconds into `fit`, even within an epoch, and validate once more.
    batch_size : int or "auto", default="auto"
        Rows in a step; "auto" grows with the corpus from 16 to 128. Long documents come in
        smaller batches.
    lr : float, default=0.002
        AdamW's learning rate.
    weight_decay : float, default=0.05
        AdamW's decay.
    max_grad_norm : float, optional
        Clip the gradient to this length.
    average_weights : bool, default=True
        Validate and predict with an average of the recent weights.
    early_stopping : bool, default=True
        Stop when `monitor` stops improving, and restore the best weights. Without `X_val`, rows
        are held out for it. False holds out none.
    validation_fraction : float, default=0.1
        The share of each class to hold out, up to 5,000 rows in all. Copies of a document stay
        on one side, and a class too small to spare a row keeps them all.
    patience : int or "auto", default="auto"
        Epochs without improvement before stopping. "auto" is 2, and more for short epochs.
    monitor : {"valid_brier", "valid_loss", "valid_acc"}, default="valid_brier"
        What early stopping watches. The Brier score is steadier than accuracy, and unlike the
        loss isn't ruled by a few confident mistakes.
    class_weight : "balanced" or dict from label to float, optional
        Weighs each class's rows; with several labels a row, each label's presence.
    callbacks : list of skorch callbacks, optional
        They are copied at fit, into `callbacks_`. Tune them as ``callbacks__name__param``.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA, then MPS, then the CPU.
    precision : {"auto", "float32"}, default="auto"
        "auto" trains in bfloat16 on hardware that has it. Prediction is always float32.
    cuda_graphs : bool, default=True
        On CUDA, replay each recurring shape of step as a graph, where that is possible.
    verbose : int, default=0
        If not 0, show a progress bar and each epoch's scores on standard error.
    random_state : int or RandomState, optional
        One seed gives one result on a given CPU and number of threads.
    """

    max_epochs: int | str = "auto"
    time_limit: float | None = None
    batch_size: int | str = "auto"
    lr: float = 2e-3
    weight_decay: float = 0.05
    max_grad_norm: float | None = None
    average_weights: bool = True
    early_stopping: bool = True
    validation_fraction: float = 0.1
    patience: int | str = "auto"
    monitor: str = "valid_brier"
    class_weight: Any = None
    callbacks: Any = None
    device: Any = "auto"
    precision: str = "auto"
    cuda_graphs: bool = True
    verbose: int = 0
    random_state: Any = None

    def build_module(self) -> nn.Module:
        """Return a new module that maps a batch of inputs to one logit for each class."""
        raise NotImplementedError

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

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.module_.parameters())}]

    @explain_out_of_memory()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train a new module.

        Parameters
        ----------
        X : documents
        y : labels
            Strings or integers; or, for several a row, lists of them or a 0/1 matrix.
        sample_weight : array of shape (n_rows,), optional
        X_val, y_val : optional
            Rows to validate on, in the form of X and y. None of X is then held out.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        self._forget()
        device = resolve_device(self.device)
        rng = np.random.default_rng(draw_seed(self.random_state))
        documents = self._read(X, fitting=True)
        check_not_empty(len(documents))
        codes = self._learn_labels(y, len(documents))
        weights = check_sample_weight(sample_weight, len(documents))
        rows, held = self._split(
            documents, codes, weights, rng, self.early_stopping and X_val is None
        )

        training = self._take(documents, rows)
        self._learn_inputs(training)
        train, valid = self._label(training, codes[rows], weights[rows], device), None
        if X_val is not None:
            valid = self._label_validation(X, X_val, y_val, device)
        elif len(held):
            valid = self._label(self._take(documents, held), codes[held], weights[held], device)

        self._resolve_schedule(train, stops_early=self.early_stopping and valid is not None)
        self._start(codes[rows], rng, device)
        average = WeightAverage(self.module_) if self.average_weights else None
        try:
            self._run_epochs(train, valid, self.max_epochs_, average, rng, deadline)
        except BaseException:
            # A half-trained model must not pass for a fitted one.
            self.initialized_ = False
            raise
        return self

    @explain_out_of_memory()
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows, holding none out.

        The first call fixes the classes (`classes`, or else those in y) and the vocabulary.
        Later, a new label is an error, and a new token counts as unknown. Changing `lr`,
        `weight_decay` or `class_weight` between calls starts a new optimiser.
        """
        self._check_params()
        is_first = not self.__sklearn_is_fitted__()
        device = resolve_device(self.device)
        documents = self._read(X, fitting=is_first)
        check_not_empty(len(documents))
        codes = self._stream_labels(y, len(documents), classes, is_first)
        if is_first:
            self._learn_inputs(documents)
        weights = check_sample_weight(sample_weight, len(documents))
        train = self._label(documents, codes, weights, device)
        self._resolve_schedule(train, stops_early=False)
        n_done = 0 if is_first else len(self.history)
        rng = np.random.default_rng([draw_seed(self.random_state), n_done])
        if is_first:
            self._start(codes, rng, device)
        elif (
            "optimizer_" not in vars(self)
            or self._module_device() != device
            or self.trained_with_ != self._training_settings()
        ):
            if self.trained_with_["class_weight"] != repr(self.class_weight):
                self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
            self._prepare_training(rng, device)
        elif self._live_callbacks is not self.callbacks:
            self.initialize_callbacks()
        self._run_epochs(train, None, 1, None, rng)
        return self

    @explain_out_of_memory()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        logits = next(self.forward_iter(X))
        return to_probabilities(logits.double(), self._codec.multilabel).numpy()

    def forward_iter(self, X: Any, training: bool = False, device: Any = "cpu") -> Iterator[Tensor]:
        """Yield the logits of all the rows, in their order, as one tensor."""
        self.check_is_fitted()
        if training:
            raise ValueError("Prediction has no training mode. Call module_ itself for that.")
        # skorch's scoring callbacks pass a batch, or inputs that are encoded already.
        if isinstance(X, dict) and any(isinstance(value, Tensor) for value in X.values()):
            yield self._infer(X).to(device)
            return
        if not hasattr(type(X), "batch"):
            check_counts(self, "batch_size", also=["auto"])
            X = self._encode(self._read(X, fitting=False), self._move_to_device())
        logits = torch.empty(len(X.lengths), len(self.classes_), device=self._module_device())
        for rows, _, outputs in self._evaluate(X):
            logits[rows] = outputs
        yield logits.to(device)

    def _move_to_device(self) -> torch.device:
        device = resolve_device(self.device, fall_back=True)
        if self._module_device() != device:
            self.module_.to(device)
            self.__dict__.pop("optimizer_", None)
        return device

    def _check_params(self) -> None:
        check_counts(self, "max_epochs", "batch_size", "patience", also=["auto"])
        check_numbers(self, "lr", positive=True)
        check_numbers(self, "weight_decay")
        check_numbers(self, "time_limit", "max_grad_norm", positive=True, also=[None])
        check_numbers(self, "validation_fraction", positive=True, below=1)
        check_flags(self, "average_weights", "early_stopping", "cuda_graphs")
        check_choice(self, "monitor", ("valid_brier", "valid_loss", "valid_acc"))
        check_choice(self, "precision", ("auto", "float32"))

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]

    def _split(
        self,
        documents: Any,
        codes: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        holds_out: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(weights)
        if not holds_out:
            return rows, rows[:0]
        groups = group_copies(self._contents(documents))
        fraction = min(self.validation_fraction, MOST_HELD_OUT / len(rows))
        kept, held = hold_out(codes[rows], groups[rows], fraction, rng)
        return rows[kept], rows[held]

    def _label(
        self, documents: Any, codes: np.ndarray, weights: np.ndarray, device: torch.device
    ) -> LabelledInputs:
        return LabelledInputs(
            self._encode_for_training(documents, device),
            self._codec.decode(codes),
            torch.tensor(codes, device=device),
            torch.tensor(weights / weights.mean(), dtype=torch.float32, device=device),
        )

    def _label_validation(
        self, X: Any, X_val: Any, y_val: Any, device: torch.device
    ) -> LabelledInputs:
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
        codes = self._codec.encode(y_val, len(documents))
        return self._label(documents, codes, np.ones(len(codes)), device)

    def _resolve_schedule(self, train: LabelledInputs, stops_early: bool) -> None:
        """Scale to the corpus what is left on "auto". Learning takes steps, not epochs."""

        def resolve(given: int | str, wanted: float, lowest: int, highest: int) -> int:
            return int(np.clip(math.ceil(wanted), lowest, highest) if given == "auto" else given)

        size = 2 ** round(math.log2(math.sqrt(len(train)) / 2))
        self.batch_size_ = resolve(self.batch_size, size, 16, 128)
        n_steps = len(plan_batches(train.X.lengths, self.batch_size_).spans)
        self.patience_ = resolve(self.patience, 200 / n_steps, 2, 15)
        if stops_early:
            self.max_epochs_ = resolve(self.max_epochs, 5_000 / n_steps, 15, 60)
        else:
            self.max_epochs_ = resolve(self.max_epochs, 600 / n_steps, 6, 40)

    def _start(self, codes: np.ndarray, rng: np.random.Generator, device: torch.device) -> None:
        self.class_weight_ = self._codec.weigh_classes(self.class_weight, codes)
        self.module_params_ = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in NetworkClassifier.__dataclass_fields__ and not hasattr(value, "fit")
        }
        self.module_ = self._new_module(draw_seed(rng.integers(2**31)))
        self.history_ = History()
        self._prepare_training(rng, device)
        self.initialized_ = True

    def _new_module(self, seed: int) -> nn.Module:
        with DrawFrom(torch.Generator().manual_seed(seed)):
            return self.build_module()

    def _prepare_training(self, rng: np.random.Generator, device: torch.device) -> None:
        self.module_.to(device)
        seed_dropout(self.module_, torch.Generator(device).manual_seed(int(rng.integers(2**31))))
        criterion = RowLoss(torch.tensor(self.class_weight_, dtype=torch.float32)).to(device)
        optimizer = RowwiseAdamW(
            self._parameter_groups(), lr=self.lr, weight_decay=self.weight_decay, fused=True
        )
        # skorch allows these to be assigned only inside its own initialisation.
        self.__dict__.update(criterion_=criterion, optimizer_=optimizer)
        self.initialize_callbacks()
        self.trained_with_: dict[str, str] = self._training_settings()

    def _training_settings(self) -> dict[str, str]:
        return {name: repr(getattr(self, name)) for name in ("lr", "weight_decay", "class_weight")}

    def _export_state(self) -> dict[str, Any]:
        attributes = super()._export_state()
        state = {name: value for name, value in attributes.items() if name not in _LIVE_ATTRIBUTES}
        if self.__sklearn_is_fitted__():
            weights = self.module_.state_dict()
            state["weights"] = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
            state["epochs"] = [{**record, "batches": []} for record in self.history]
        return state

    def _import_state(self, state: dict[str, Any]) -> None:
        weights, epochs = state.pop("weights", None), state.pop("epochs", None)
        if weights is not None:
            # The module is the one that was fitted, whatever set_params has changed since.
            self.__dict__.update(state, **state["module_params_"])
            self.__dict__["module_"] = self._new_module(seed=0).eval()
            self.module_.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
            self.history_ = History(epochs)
        self.__dict__.update(state)

    def __sklearn_tags__(self) -> Tags:
        return tag_text_input(super().__sklearn_tags__())
