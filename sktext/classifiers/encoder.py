"""A fine-tuned pretrained encoder."""

import math
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from skorch.callbacks import ParamMapper
from torch import Tensor, nn

from sktext.base.abilities import Ability
from sktext.base.inputs import object_array
from sktext.base.params import check_counts, check_flags, check_numbers, draw_seed
from sktext.base.state import public
from sktext.classifiers.heads import (
    Head,
    answer,
    centroid_head,
    check_descriptions,
    describe_classes,
    learn_from_unlabelled,
    sample_distinct,
    unmatched_labels,
    weigh_names,
)
from sktext.encoders.encoder import EncoderSettings, Pooling, TokenWindows
from sktext.encoders.estimators import UsesEncoder
from sktext.nn.bert import list_layers
from sktext.nn.layers import TokenStates
from sktext.nn.models import PooledEncoder, ScaledLinear
from sktext.nn.shortcuts import Shortcuts
from sktext.system.devices import explain_out_of_memory
from sktext.system.messages import warn
from sktext.training.batching import EncodedDataset, Windows, plan_batches
from sktext.training.network import Labelled, NetworkClassifier, network
from sktext.training.trainer import Trainer, print_stage, progress_bar

# Of the head: the logits start as this many times the cosines to the classes' centres.
_SCALE = 16.0
_ROWS_PER_CENTRE, _FEWEST_TO_HASTEN = 24, 1_000
_ADDED_VARIANCE, _FEWEST_TUNED, _MOST_BYTES_KEPT = 0.1, 6, 500_000_000
_ROWS_PER_CLASS_TO_SPREAD = 100


def usual_epochs(n_rows: int, n_classes: int) -> int:
    """A small corpus needs more passes, and so does one whose classes are each small."""
    wanted = max(150, 30 * math.sqrt(n_classes)) / math.sqrt(n_rows)
    return min(max(round(wanted), 1), 5)


def count_readings(n_rows: float, n_classes: int, n_epochs: int) -> float:
    """About how many rows could be answered in the time that a fit takes."""
    per_epoch = 2.5 if n_rows >= _FEWEST_TO_HASTEN else 4
    return min(n_rows, _ROWS_PER_CENTRE * n_classes) + per_epoch * n_epochs * n_rows


@public
@network
class EncoderClassifier(UsesEncoder, NetworkClassifier):
    """Fine-tunes a Hugging Face encoder, on anything from a few rows a class to millions.

    A text's vector is the encoder's pooled states, averaged over as many windows as the text
    needs. A linear head starts from the classes' centres and names, and is then trained together
    with the encoder. The saved model holds the whole encoder. It needs the extra ``bert``.

    Some defaults differ from the other networks'. "auto" is 1 to 5 epochs, fewer for more rows.
    `lr` is the encoder's rate, and "auto" is 1e-4 for a small encoder, 5e-5 for BERT-base and 2e-5
    for a larger one. It warms up for a tenth of the steps, and then falls linearly. Gradients are
    clipped to 1, `weight_decay` is 0.01, weights are not averaged, and no rows are held out.

    After tuning, its answers on up to 20,000 of `fit`'s ``unlabelled`` texts are smoothed between
    neighbours, and the head is fitted to those too. That pass follows the callbacks'
    ``on_train_end``, and `time_limit` does not cut it.

    Parameters
    ----------
    encoder : str or path, default="auto"
        A Hugging Face encoder's name or folder. "auto" chooses by the texts' language and the
        device, and names its choice before a download.
    descriptions : dict from label to str, optional
        What the classes mean, where their names don't say. Names and descriptions count only as
        far as the labelled rows bear them out, and only with one label a row.
    max_length : int, optional
        Read only this many tokens of a text. None reads them all, and time grows with them.
    n_tuned_layers : int, None or "auto", default="auto"
        Train only the top layers. None is all of them. So is "auto", except in a `fit` of 1,000
        rows or more on a CPU, which trains the upper half, and six at least. Embeddings are frozen.
    selective_backprop : bool, default=True
        In such a `fit`, take a step's gradient mostly from the rows that are not yet learnt. It is
        right on average, and its variance grows by about a tenth. It is for BERT and RoBERTa
        models, with `accelerate`.
    pooling : {"auto", "mean", "cls"}, default="auto"
        "auto" is a sentence-transformers model's own pooling, or else the mean.
    lowercase, prompt, trust_remote_code
        As in `BertEmbedder`.
    dropout : float, default=0.1
        In the encoder's dropout layers.
    head_lr : float, default=0.001
        The head's learning rate.
    {shared_parameters}

    Attributes
    ----------
    encoder_source_ : str
        The name or the folder of the encoder that was taken.
    {shared_attributes}

    See Also
    --------
    ZeroShotClassifier : For when there are no labels.
    BertEmbedder : A frozen encoder, as a featurizer.
    DistilledClassifier : Passes what it has learnt to a quick model.

    Examples
    --------
    >>> from sktext import EncoderClassifier
    >>> model = EncoderClassifier(encoder=encoder_folder, random_state=0)
    >>> model.fit(["面条好吃", "股票基金"], ["food", "money"]).predict(["面条"]).tolist()
    ['food']
    """

    _abilities = (
        NetworkClassifier._abilities
        | Ability.EMBEDS
        | Ability.TUNES_ENCODER
        | Ability.LEARNS_UNLABELLED
    )
    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012
    _params_read_at_each_fit = ("head_lr", "selective_backprop", "trust_remote_code")

    descriptions: Any = None
    max_length: int | None = None
    n_tuned_layers: int | str | None = "auto"
    selective_backprop: bool = True
    dropout: float = 0.1
    head_lr: float = 1e-3
    lr: Any = "auto"
    warmup_fraction: float = 0.1
    lr_decay: str | None = "linear"
    weight_decay: float = 0.01
    max_grad_norm: float | None = 1.0
    average_weights: bool = False
    early_stopping: bool | str = "auto"

    @explain_out_of_memory()
    def embed(self, X: Any) -> np.ndarray:
        """Return each text's vector, of length 1, as the head sees it."""
        return self._normalize(self._average(self.get_dataset(X).X, is_exact=True))

    @property
    def reader_(self) -> TokenWindows:
        """What turns texts into windows of token ids."""
        return self._live_reader

    @cached_property
    def _live_reader(self) -> TokenWindows:
        return TokenWindows(**self.windows_)

    def build_module(self) -> nn.Module:
        model = self._model_to_tune()
        self._unfreeze(model)
        pool = Pooling(**self.pooling_)
        head = ScaledLinear(len(pool.modes) * self.encoder_width_, len(self.classes_), _SCALE)
        return PooledEncoder(TokenStates(model, self.dropout), pool, head)

    def _unfreeze(self, model: Any) -> None:
        """The embeddings stay frozen, so that words in and out of the labelled rows stay close."""
        if isinstance(self.n_tuned_layers, str | None) or not list_layers(model):
            model.requires_grad_(True)
            getattr(model, "embeddings", model.get_input_embeddings()).requires_grad_(False)
            if isinstance(unused := getattr(model, "pooler", None), nn.Module):
                unused.requires_grad_(False)
        else:
            list_layers(model)[-self.n_tuned_layers :].requires_grad_(True)

    def _check_params(self) -> None:
        super()._check_params()
        self._check_encoder_params()
        check_counts(self, "max_length", also=[None])
        check_counts(self, "n_tuned_layers", also=[None, "auto"])
        check_numbers(self, "dropout", below=1)
        check_numbers(self, "head_lr", positive=True)
        check_flags(self, "selective_backprop")
        check_descriptions(self)

    def _learn_inputs(self, documents: np.ndarray) -> None:
        encoder = self._learn_encoder(documents.tolist(), tune=True, verbose=self.verbose)
        self.pooling_ = asdict(Pooling.choose(encoder.settings, self.pooling, usual=["mean"]))
        self.windows_ = asdict(TokenWindows.of(encoder, self.max_length))
        self._drop("_live_reader")
        named = [] if self._codec.multilabel else self.classes_.tolist()
        if unused := unmatched_labels(self.descriptions or {}, object_array(named)):
            reason = (
                f"the labels are {reprlib.repr(named)}" if named else "a row has several labels"
            )
            warn(f"The descriptions of {reprlib.repr(unused)} are not used, since {reason}.")

    def _encode(self, documents: np.ndarray, device: torch.device) -> Windows:
        reader = self.reader_
        windows = reader.read(documents.tolist())
        return Windows.on_device(windows, reader.padding_id, reader.width, device)

    @property
    def _learning_rate(self) -> float:
        """A wider encoder needs a smaller rate."""
        if self.lr != "auto":
            return self.lr
        width = self.encoder_width_
        return 1e-4 if width < 768 else 5e-5 if width < 1_024 else 2e-5

    def _own_param_groups(self) -> list[tuple[str, dict[str, Any]]]:
        return [("head.*", {"lr": self.head_lr})]

    def _default_epochs(self, train: EncodedDataset) -> int:
        return usual_epochs(len(train), len(self.classes_))

    def _run(self, trainer: Trainer, X: Any, y: Any) -> bool:
        self._drop("_live_answers")
        with self._taking_shortcuts(trainer):
            is_complete = super()._run(trainer, X, y)
        if texts := vars(self).get("_live_unlabelled"):
            self._learn_unlabelled(trainer.train, texts)
        if self._codec.multilabel and trainer.valid is None:
            # A few steps leave it unsure even of its own rows, and those show by how much.
            rows, targets, weights = self._sample_classes(trainer.train, _ROWS_PER_CENTRE)
            vectors = self._normalize(self._average(trainer.train.X, rows))
            self._learn_threshold(answer(self._get_head(), vectors, True), targets > 0.5, weights)
        return is_complete

    @contextmanager
    def _taking_shortcuts(self, trainer: Trainer) -> Iterator[None]:
        encoder, lower = self.module_.encoder, self._list_lower_weights()
        # A GPU replays a step of fixed shapes.
        is_slow = len(trainer.train) >= _FEWEST_TO_HASTEN and self.device_.type == "cpu"
        if is_slow and not trainer.schedule.is_partial:
            for weight in lower:
                weight.requires_grad_(False)
            size = 4 * self.encoder_width_ * trainer.train.X.lengths.sum()
            # A resumed fit would make them anew, in other batches and so with other last bits.
            keeps = not trainer.checkpoint and self.max_epochs_ > 1 and size <= _MOST_BYTES_KEPT
            # L-BFGS compares one batch's gradients with each other.
            samples = self.selective_backprop and not isinstance(self.optimizer_, torch.optim.LBFGS)
            encoder.shortcuts = Shortcuts(_ADDED_VARIANCE * samples, {} if keeps else None)
        try:
            yield
        finally:
            encoder.shortcuts = None
            for weight in lower:
                weight.requires_grad_(True)

    def _list_lower_weights(self) -> list[nn.Parameter]:
        """Those that "auto" may freeze, unless a callback such as `Freezer` does the choosing."""
        layers = list_layers(model := self.module_.encoder.model)
        n_tuned = max(math.ceil(len(layers) / 2), _FEWEST_TUNED)
        is_chosen = any(isinstance(callback, ParamMapper) for _, callback in self.callbacks_)
        if is_chosen or self.module_params_["n_tuned_layers"] != "auto" or n_tuned >= len(layers):
            return []
        # Shared weights, such as MPNet's for positions, would keep the backward pass going down.
        upper = set(layers[-n_tuned:].parameters())
        return [p for p in model.parameters() if p.requires_grad and p not in upper]

    def _init_weights(self, rows: Labelled, train: EncodedDataset) -> Labelled | None:
        """From the centres, since a random head's gradients would undo what the encoder knows."""
        some, targets, weights = self._sample_classes(train, _ROWS_PER_CENTRE)
        vectors = self._average(train.X, some)
        # One more row, at the origin, leaves a corpus of one text a direction.
        self.module_.centre.copy_(vectors.sum(0) / (len(vectors) + 1))
        labelled = self._normalize(vectors), targets, weights
        if self._codec.multilabel:
            self._set_head(*centroid_head(*labelled, None))
            return None
        words = describe_classes(self.classes_, self.descriptions)
        names = weigh_names(*labelled, self._embed(words))
        self._set_head(*centroid_head(*labelled, names))
        # Among a few rows of a class, a telling name is one more to learn from.
        if names.any() and len(train) <= _ROWS_PER_CENTRE * len(words):
            return np.append(rows[0], object_array(words)), rows[1].with_each_class()
        return None

    def _learn_unlabelled(self, train: EncodedDataset, texts: list[str]) -> None:
        texts = sample_distinct(texts, draw_seed(self.random_state))
        print_stage(f"Learning from {len(texts):,} unlabelled texts.", self.verbose)
        rows, targets, weights = self._sample_classes(train, _ROWS_PER_CLASS_TO_SPREAD)
        labelled = self._normalize(self._average(train.X, rows)), targets, weights
        vectors, scale = self._embed(texts, self.verbose), self.module_.head.scale
        weight, bias = learn_from_unlabelled(
            self._get_head(), labelled, vectors, self._codec.multilabel, self.class_weight_
        )
        self._set_head(weight / scale, bias / scale)
        # For a student, who would otherwise have them all read again.
        self._live_answers = texts, answer((weight, bias), vectors, self._codec.multilabel)

    def _get_head(self) -> Head:
        head = self.module_.head
        weight, bias = (head.scale * p.detach().cpu().numpy() for p in (head.weight, head.bias))
        return weight, bias

    def _sample_classes(
        self, train: Any, per_class: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some rows of each class, their targets as a matrix, and their weights."""
        codes = train.codes.cpu().numpy()
        order = np.random.default_rng(draw_seed(self.random_state)).permutation(len(train))
        shuffled = codes[order]
        members = (
            order[shuffled[:, n] if codes.ndim == 2 else shuffled == n]
            for n in range(len(self.classes_))
        )
        rows = np.unique(np.concatenate([order[:per_class], *(m[:per_class] for m in members)]))
        targets = train.targets.cpu().numpy()[rows]
        if targets.ndim == 1:
            targets = targets[:, None] == np.arange(len(self.classes_))
        weights = np.ones(len(rows)) if train.weights is None else train.weights.cpu().numpy()[rows]
        return rows, targets.astype(np.float32), weights

    @torch.no_grad()
    def _set_head(self, weight: np.ndarray, bias: np.ndarray) -> None:
        self.module_.head.weight.copy_(torch.from_numpy(weight))
        self.module_.head.bias.copy_(torch.from_numpy(bias))

    def _embed(self, texts: list[str], verbose: int = 0) -> np.ndarray:
        inputs = self._encode(object_array(texts), self.device_)
        return self._normalize(self._average(inputs, verbose=verbose))

    def _normalize(self, vectors: Tensor) -> np.ndarray:
        return self.module_.normalize(vectors).cpu().numpy()

    @torch.no_grad()
    def _average(
        self, inputs: Any, rows: Any = None, verbose: int = 0, is_exact: bool = False
    ) -> Tensor:
        """The vectors of some rows, or of all, before they are centred.

        Those that a fit learns from have the precision that it trains in.
        """
        rows = np.arange(len(inputs.lengths)) if rows is None else rows
        was_training = self.module_.training
        self._set_mode(training=False)
        plan = plan_batches(inputs.lengths[rows], 256)
        vectors = torch.empty(len(rows), len(self.module_.centre), device=inputs.device)
        # The longest texts come first.
        bar = progress_bar(verbose, "reading", len(plan.spans), may_be_sooner=True)
        is_rough = not is_exact and self._trains_in_bfloat16(inputs.device)
        with bar as advance, torch.autocast(inputs.device.type, torch.bfloat16, is_rough):
            for start, stop, _ in plan.spans:
                places = plan.order[start:stop]
                vectors[places] = self.module_.average(**inputs.as_groups(rows[places]))
                advance()
        self._set_mode(was_training)
        return vectors

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        state["selective_backprop"] = False
        if saved_format < 3 and "encoder_source_" in state:
            # It reads by `windows_` and `pooling_`, which hold what its settings were.
            state |= {"is_tuned_": True, "encoder_settings_": asdict(EncoderSettings())}
