"""The parameters that every network has."""

import os
from typing import Any, ClassVar

import torch
from torch import nn

from sktext.base.params import check_choice, check_counts, check_flags, check_numbers, refuse
from sktext.training.callbacks import name_callbacks
from sktext.training.flat_net import FlatNet, network


@network
class NetworkParameters(FlatNet):
    _parameter_docs: ClassVar[str] = """
    max_epochs : int or "auto", default="auto"
        The most passes over the data. "auto" gives a small corpus more of them.
    time_limit : float, optional
        Stop training this many seconds into `fit`, even within an epoch, and validate once more.
        `partial_fit` has no limit.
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

    @property
    def _rate(self) -> float:
        """`lr` as a number. A network whose default is "auto" says what that is."""
        return self.lr

    def _check_params(self) -> None:
        check_counts(self, "max_epochs", "batch_size", "patience", also=["auto"])
        check_counts(self, "gradient_accumulation_steps", "validations_per_epoch")
        check_numbers(self, "lr", positive=True, also=["auto"] * (type(self).lr == "auto"))
        check_numbers(self, "weight_decay")
        check_numbers(self, "warmup_fraction", below=1)
        check_numbers(self, "time_limit", "max_grad_norm", positive=True, also=[None])
        check_numbers(self, "validation_fraction", positive=True, below=1)
        check_flags(self, "average_weights", "warm_start")
        check_flags(self, "early_stopping", also=["auto"])
        check_flags(self, "accelerate", "cuda_graphs")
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
