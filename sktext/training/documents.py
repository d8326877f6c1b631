"""From a user's documents and labels to datasets on a device, and their batches."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from sktext.base.duplicates import group_copies
from sktext.base.inputs import check_not_empty, holds_tokens
from sktext.base.labels import classes_named_by
from sktext.base.params import check_counts, draw_seed
from sktext.compose.splits import MOST_HELD_OUT, hold_out
from sktext.nn.fast import use_fast_variants
from sktext.system.devices import resolve_device
from sktext.training.batching import Batch, EncodedDataset, Inputs, plan_batches, plan_in_order
from sktext.training.steps import SkorchSteps
from sktext.training.targets import Targets

# Documents, in the form that `_read` gives, and their targets.
Labelled = tuple[Any, Targets]


class DocumentNet(SkorchSteps):
    """A subclass fills in `_read`, `_contents` and `_encode`, and perhaps their neighbours."""

    batch_size_: int
    split_seed_: int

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
        splitter = np.random.default_rng(self.split_seed_)
        train, valid = self._split(documents, targets, splitter, may_hold_out=True)
        return self._label(*train, device), self._label(*valid, device) if valid else None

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

    def _read_labelled(
        self, X: Any, y: Any, classes: Any, partial: bool, **targets: Any
    ) -> Labelled:
        """Read a fit's rows. A first fit learns how to read them, and the classes."""
        is_first = not self.__sklearn_is_fitted__()
        documents = self._read(X, fitting=is_first)
        check_not_empty(n_rows := len(documents))
        if is_first and classes is None:
            classes = classes_named_by(targets["soft_targets"], y)
        if is_first or partial:
            codes = self._stream_labels(y, n_rows, classes, is_first)
        else:
            codes = self._codec.encode(y, n_rows)
        return documents, Targets.check(self._codec, codes, **targets)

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

    def _label(self, documents: Any, targets: Targets, device: torch.device) -> EncodedDataset:
        return targets.label(self._encode_for_training(documents, device))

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
