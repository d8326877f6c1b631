"""skorch's ``initialize_`` methods: the module, the criterion, the optimiser and the callbacks."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.history import History
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from sktext.base.params import refuse, warn_no_effect
from sktext.nn.loss import CrossEntropy
from sktext.training.accelerators.rowwise import RowwiseAdamW
from sktext.training.alternatives import explain_method
from sktext.training.callbacks import name_callbacks, notify_callbacks, prepare_callback
from sktext.training.parameters import NetworkParameters

_ONE_LABEL_LOSSES = (nn.CrossEntropyLoss, nn.NLLLoss, nn.KLDivLoss, nn.MultiMarginLoss)
_SEVERAL_LABEL_LOSSES = (nn.BCEWithLogitsLoss, nn.BCELoss, nn.MultiLabelSoftMarginLoss)


class Components(NetworkParameters):
    """Only modules are saved. The rest is made on first use, so a loaded net trains on."""

    module_: Any
    module_params_: dict[str, Any]
    class_weight_: np.ndarray

    # skorch's cache would hand scorers class indices, in the order of length-sorted batches.
    use_caching = False
    _live_is_training = False

    def build_module(self) -> nn.Module:
        """Return a new module that maps a batch of inputs to one logit for each class."""
        raise NotImplementedError

    def _own_param_groups(self) -> list[tuple[str, dict[str, Any]]]:
        """The model's own ``optimizer__param_groups``. The user's come first."""
        return []

    def initialize(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} takes its module's size from the data, so it cannot be "
            "initialised without any. Call fit or partial_fit. To keep a model, use joblib.dump "
            "and joblib.load; to resume a fit, set checkpoint to a folder."
        )

    def torch_compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(explain_method(self, "torch_compile"))

    def run_single_epoch(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(explain_method(self, "run_single_epoch"))

    def initialize_module(self) -> Self:
        """Make `module_`. Any further module that an override sets is trained and saved too."""
        self._check_has_data()
        self.module_ = self.build_module()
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
        given = name_callbacks(self.callbacks)
        if self.callbacks != "disable":
            given = name_callbacks(self.get_default_callbacks()) | given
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

    @property
    def device_(self) -> torch.device:
        """Where the module is."""
        return next(self.module_.parameters()).device

    def get_default_callbacks(self) -> list[Any]:
        """None, since the trainer itself times, scores and prints."""
        return []

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """Call this method of the net, and then of each callback."""
        getattr(self, method_name)(self, **cb_kwargs)
        notify_callbacks(self, method_name, cb_kwargs)

    def get_all_learnable_params(self) -> Iterator[tuple[str, nn.Parameter]]:
        """Yield the name and the value of each parameter of the modules and the criteria."""
        for name, parameter in self._all_modules().named_parameters():
            yield name.partition(".")[2], parameter

    def get_params_for_optimizer(
        self, prefix: str, named_parameters: Iterable[tuple[str, nn.Parameter]]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return an optimiser's arguments. A parameter joins the first group that matches it."""
        kwargs, left = {"lr": self._rate, **self.get_params_for(prefix)}, list(named_parameters)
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

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Write weights, without the vocabulary and the labels that `joblib.dump` keeps too."""
        self.check_is_fitted()
        super().save_params(*args, **kwargs)

    @property
    def torch_load_kwargs(self) -> dict[str, Any]:
        return {"weights_only": True}

    def trim_for_prediction(self) -> None:
        """Drop what only training needs: the optimiser, the callbacks and the history."""
        self.check_is_fitted()
        self.callbacks = None
        self._drop("criterion_", "callbacks_", *self._attributes_of_type(Optimizer))
        self.history_.clear()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Fitted weights stay as they are until the next `fit`.

        From a callback, `lr` and the optimiser's ``__`` parameters take effect at once.
        """
        old_rate = self._rate if self._live_is_training else 1.0
        super().set_params(**params)
        for key, value in params.items() if self._live_is_training else ():
            groups, option = self.optimizer_.param_groups, key.removeprefix("optimizer__")
            if key == "lr":
                for group in groups:
                    group["lr"] = self._rate * (group["lr"] / old_rate)
            elif key.startswith("optimizer__") and option in groups[0]:
                for group in groups:
                    group[option] = value
            elif key in NetworkParameters.__dataclass_fields__ or key in self.module_params_:
                warn_no_effect(self, key, "until this fit has ended")
        return self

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

    def _attributes_of_type(self, kind: Any) -> dict[str, Any]:
        fitted = ((name, value) for name, value in vars(self).items() if name.endswith("_"))
        return {name: value for name, value in fitted if isinstance(value, kind)}

    def _drop(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _to_labels(self, targets: Tensor) -> np.ndarray:
        values = targets.cpu().numpy()
        return self._codec.decode(self._codec.choose(values) if values.ndim == 2 else values)
