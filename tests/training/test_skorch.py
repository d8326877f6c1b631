"""skorch's ways, with each recipe of its user guide that applies to a classifier of texts."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNetClassifier, callbacks
from skorch.scoring import loss_scoring
from skorch.utils import to_tensor
from torch import nn
from torch.nn import functional as F

import sktext
from sktext import TextCNNClassifier, make_recipe
from sktext.training.compat import NEVER_CALLED
from sktext.training.network import network
from tests.support import assert_same, make_corpus, make_multilabel_corpus, make_small, shrink

TEXTS, LABELS = make_corpus(90)


def small(cls=TextCNNClassifier, **params):
    return shrink(cls()).set_params(**params)


def weights_of(net):
    return torch.cat([parameter.detach().flatten() for parameter in net.module_.parameters()])


def adam_steps(net):
    (steps,) = {int(state["step"]) for state in net.optimizer_.state.values()}
    return steps


def test_an_overridden_loss_is_the_one_that_trains_and_validates():
    class Seven(TextCNNClassifier):
        def get_loss(self, y_pred, y_true, X=None, training=False):
            return 0 * y_pred.sum() + 7

    net = small(Seven, weight_decay=0.0).fit(TEXTS, LABELS)
    assert net.history[:, ["train_loss", "valid_loss"]] == [[7, 7]] * 3
    assert weights_of(net).equal(weights_of(clone(net).set_params(max_epochs=1).fit(TEXTS, LABELS)))


def test_a_penalty_in_a_subclass_with_its_own_constructor_can_be_searched():
    class Sparse(TextCNNClassifier):
        def __init__(self, *args, lambda1=0.0, **kwargs):
            super().__init__(*args, **kwargs)
            self.lambda1 = lambda1

        def get_loss(self, y_pred, y_true, X=None, training=False):
            loss = super().get_loss(y_pred, y_true, X=X, training=training)
            return loss + self.lambda1 * sum(w.abs().sum() for w in self.module_.parameters())

    net = small(Sparse, n_filters=5)
    search = GridSearchCV(net, {"lambda1": [0.1]}, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.best_estimator_.n_filters == 5
    sizes = [weights_of(n).abs().sum() for n in (search.best_estimator_, net.fit(TEXTS, LABELS))]
    assert sizes[0] < sizes[1] / 2


@pytest.mark.parametrize("cls", [TextCNNClassifier, sktext.HANClassifier])
def test_every_step_can_be_overridden(cls):
    calls = []

    def spy(name):
        def method(self, *args, **kwargs):
            calls.append(name)
            return getattr(cls, name)(self, *args, **kwargs)

        return method

    public = [
        name
        for name, _ in inspect.getmembers(NeuralNetClassifier, inspect.isfunction)
        if not name.startswith(("_", "set_")) and not hasattr(BaseEstimator, name)
    ]
    for_users = {"save_params", "load_params", "trim_for_prediction", "partial_fit", "forward"}
    hooks = set(public) - set(NEVER_CALLED) - for_users
    net = small(type("Spied", (cls,), {name: spy(name) for name in hooks}))
    assert net.fit(TEXTS, LABELS).score(TEXTS, LABELS) == small(cls).fit(TEXTS, LABELS).score(
        TEXTS, LABELS
    )
    net.predict(TEXTS)
    assert set(calls) == hooks
    n_batches = sum(net.history[:, "train_batch_count"])
    assert calls.count("train_step") == calls.count("train_step_single") == n_batches


def test_steps_written_from_scratch_train():
    class Own(TextCNNClassifier):
        def train_step_single(self, batch, **fit_params):
            inputs, targets = batch
            y_pred = self.infer(inputs)
            loss = F.cross_entropy(y_pred, (targets + 1) % 3)
            loss.backward()
            return {"loss": loss, "y_pred": y_pred}

        def validation_step(self, batch, **fit_params):
            return {**super().validation_step(batch), "loss": torch.tensor(3.0)}

    net = small(Own, max_epochs=9, monitor="valid_loss", early_stopping=False)
    net.fit(TEXTS, LABELS, X_val=TEXTS, y_val=LABELS)
    assert net.history[-1, "valid_loss"] == 3
    shifted = net.classes_[(np.searchsorted(net.classes_, LABELS) + 1) % 3]
    assert net.score(TEXTS, shifted) > 0.9


class EveryOtherBatch(TextCNNClassifier):
    def train_step(self, batch, **fit_params):
        step = self.train_step_single(batch, **fit_params)
        if len(self.history[-1, "batches"]) % 2 == 0:
            self.optimizer_.step()
            self.optimizer_.zero_grad()
        return step


def test_accumulating_by_hand():
    net = small(EveryOtherBatch).fit(TEXTS, LABELS)
    assert adam_steps(net) == sum(n // 2 for n in net.history[:, "train_batch_count"])


@pytest.mark.parametrize("name", NEVER_CALLED)
def test_overriding_what_training_never_calls_is_refused(name):
    net = small(type("Own", (TextCNNClassifier,), {name: lambda *_: None}))
    with pytest.raises(TypeError, match=f"does not train through {name}. [A-Za-z]"):
        net.fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("key", "way"),
    [
        ("module__dropout", "plain parameters"),
        ("iterator_train__shuffle", "batch_size"),
        ("train_split", "X_val"),
        ("dataset", "Pipeline"),
        ("compile", "accelerate"),
        ("predict_nonlinearity", "forward"),
    ],
)
def test_skorchs_other_parameters_name_the_way(key, way):
    with pytest.raises(TypeError, match=way):
        TextCNNClassifier(**{key: None})
    with pytest.raises(ValueError, match=way):
        TextCNNClassifier().set_params(**{key: None})


def test_what_a_users_step_leaves_out_is_warned_of():
    class Unweighted(TextCNNClassifier):
        def get_loss(self, y_pred, y_true, X=None, training=False):
            return F.cross_entropy(y_pred, y_true)

    class Weighted(TextCNNClassifier):
        def get_loss(self, y_pred, y_true, X=None, training=False):
            losses = super().get_loss(y_pred, y_true, X, training)
            return (losses * to_tensor(X["sample_weight"], device=self.device)).mean()

    weights = 1 + np.arange(90) % 4
    with pytest.warns(UserWarning, match="sample_weight had no effect"):
        small(Unweighted).fit(TEXTS, LABELS, sample_weight=weights)
    for params in ({"class_weight": "balanced"}, {"criterion__label_smoothing": 0.1}):
        with pytest.warns(UserWarning, match="no effect unless the loss calls criterion_"):
            small(Unweighted, **params).fit(TEXTS, LABELS)
    expected = weights_of(small().fit(TEXTS, LABELS, weights))
    for cls in (Weighted, TextCNNClassifier):
        unreduced = small(cls, criterion__reduction="none").fit(TEXTS, LABELS, weights)
        assert_same(weights_of(unreduced), expected)
    net = small(Weighted, criterion__reduction="none", device="auto")
    assert net.fit(TEXTS, LABELS, np.ones(90), X_val=TEXTS, y_val=LABELS).device == "auto"
    with pytest.warns(UserWarning, match="max_grad_norm=1 has no effect while train_step"):
        small(EveryOtherBatch, max_grad_norm=1).fit(TEXTS, LABELS)


def test_an_optimiser_and_its_parameters_are_set_cloned_and_searched():
    net = shrink(TextCNNClassifier(optimizer=torch.optim.SGD, optimizer__momentum=0.5))
    assert clone(net).get_params()["optimizer__momentum"] == 0.5
    assert "optimizer__momentum=0.5" in repr(net) and "momentum" in net._repr_html_()
    grid = {"clf__optimizer__nesterov": [True], "clf__criterion__label_smoothing": [0.1]}
    search = GridSearchCV(shrink(make_recipe("textcnn", clf=net)), grid, cv=2, error_score="raise")
    best = pickle.loads(pickle.dumps(search.fit(TEXTS, LABELS).best_estimator_[-1]))
    (group,) = best.optimizer_.param_groups
    assert type(best.optimizer_) is torch.optim.SGD
    assert (group["momentum"], group["nesterov"], group["weight_decay"]) == (0.5, True, 0)
    assert best.criterion_.label_smoothing == 0.1


def test_weight_decay_is_adamws():
    def decay(**params):
        return small(max_epochs=1, **params).fit(TEXTS, LABELS).optimizer_.defaults["weight_decay"]

    assert decay(weight_decay=0.3) == decay(weight_decay=0.3, optimizer=torch.optim.AdamW) == 0.3
    assert decay(optimizer__weight_decay=0.2) == 0.2
    with pytest.warns(UserWarning, match="Set optimizer__weight_decay"):
        decay(weight_decay=0.3, optimizer=torch.optim.SGD)
    assert decay(optimizer=torch.optim.SGD, optimizer__weight_decay=0.3) == 0.3


def test_rates_by_parameter_group():
    net = small(optimizer__param_groups=[("embedding.*", {"lr": 0.0})])
    first, last = (clone(net).set_params(max_epochs=n).fit(TEXTS, LABELS).module_ for n in (1, 3))
    assert first.embedding.table.equal(last.embedding.table)
    assert not first.head[-1].weight.equal(last.head[-1].weight)
    with pytest.raises(ValueError, match=r"'embeding.*' matches no parameter.*embedding\.table"):
        small(optimizer__param_groups=[("embeding.*", {})]).fit(TEXTS, LABELS)


def test_l_bfgs_gets_its_closure():
    settings = {"optimizer": torch.optim.LBFGS, "lr": 1, "batch_size": 90, "max_epochs": 1}
    no_dropout = dict.fromkeys(["dropout", "embedding_dropout", "token_dropout"], 0.0)
    net = small(**settings, **no_dropout, optimizer__line_search_fn="strong_wolfe")
    assert net.fit(TEXTS, LABELS).score(TEXTS, LABELS) > 0.9


@pytest.mark.parametrize("criterion", [nn.CrossEntropyLoss, nn.NLLLoss, nn.NLLLoss()], ids=repr)
def test_torchs_criteria_train_as_ours_does_with_every_kind_of_weight(criterion):
    def fit(**params):
        net = small(class_weight={"food": 3}, lr=0.002, **params)
        return net.fit(TEXTS, LABELS, sample_weight=1 + np.arange(90) % 2).predict_proba(TEXTS)

    np.testing.assert_allclose(fit(criterion=criterion), fit(), atol=1e-4)


@pytest.mark.parametrize("criterion", ["auto", nn.CrossEntropyLoss])
def test_a_criterions_weight_moves_the_decision(criterion):
    net = small(criterion=criterion, criterion__weight=torch.tensor([1.0, 9.0]), max_epochs=40)
    assert net.fit(["same"] * 12, ["common"] * 9 + ["rare"] * 3).predict(["same"]) == "rare"


def test_a_criterion_for_several_labels():
    texts, labels = make_multilabel_corpus(200)
    net = small(criterion=nn.BCELoss, max_epochs=9, n_filters=32, dropout=0.0)
    assert net.fit(texts, labels).score(texts, labels) > 0.9
    with pytest.raises(ValueError, match="such as BCEWithLogitsLoss"):
        small(criterion=nn.CrossEntropyLoss).fit(texts, labels)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"optimizer__momentum": 0.9}, "optimizer__ parameters.*momentum"),
        ({"criterion__gamma": 2}, "criterion__ parameters.*gamma"),
        ({"criterion": nn.NLLLoss(), "criterion__weight": None}, "a class"),
        ({"criterion": nn.BCEWithLogitsLoss}, "such as CrossEntropyLoss"),
        ({"callbacks": [callbacks.InputShapeSetter]}, "sized by the data"),
        ({"optimizer__param_groups__0__lr": 0.1}, "param_groups whole"),
        ({"module2__size": 3}, "parameters of your subclass"),
        ({"callbacks__print_log": None}, "verbose"),
        ({"warm_start": True, "checkpoint": "folder", "time_limit": 9}, "warm_start must be False"),
        ({"optimizer": "sgd"}, "torch.optim.SGD"),
        ({"optimizer": torch.optim.LBFGS, "gradient_accumulation_steps": 2}, "1 with L-BFGS"),
    ],
)
def test_what_cannot_be_built_is_explained(params, message):
    with pytest.raises(ValueError, match=message):
        small(**params).fit(TEXTS, LABELS)


def test_a_criterion_that_cannot_weigh_rows_says_so():
    class Lumped(nn.Module):
        def forward(self, logits, targets):
            return F.cross_entropy(logits, targets)

    net = small(criterion=Lumped).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="a loss for each row"):
        net.set_params(class_weight="balanced").fit(TEXTS, LABELS)


@network
class Tempered(TextCNNClassifier):
    def initialize_module(self):
        super().initialize_module()
        self.temperature_ = nn.Linear(3, 3)
        return self

    def initialize_optimizer(self):
        self.optimizer_ = torch.optim.AdamW(self.module_.parameters(), lr=self.lr)
        self.second_optimizer_ = torch.optim.SGD(self.temperature_.parameters(), lr=0.1)
        return self

    def infer(self, x, **fit_params):
        logits = super().infer(x, **fit_params)
        return self.temperature_(logits), logits

    def get_loss(self, y_pred, y_true, *args, **kwargs):
        return super().get_loss(y_pred[0], y_true, *args, **kwargs)


def test_further_modules_optimisers_and_outputs_train_and_are_saved():
    first, net = (small(Tempered, max_epochs=n).fit(TEXTS, LABELS) for n in (1, 9))
    assert not net.temperature_.weight.equal(first.temperature_.weight)
    assert net.score(TEXTS, LABELS) > 0.9
    loaded = pickle.loads(pickle.dumps(net))
    assert_same(loaded.predict_proba(TEXTS), net.predict_proba(TEXTS))
    assert not loaded.partial_fit(TEXTS, LABELS).temperature_.weight.equal(net.temperature_.weight)


def test_warm_start_and_fit_loop_train_the_same_module_further():
    net = small(warm_start=True, max_epochs=2, random_state=None).fit(TEXTS, LABELS)
    module, vocabulary = net.module_, net.vocabulary_
    net.fit(TEXTS, LABELS).fit_loop(TEXTS, LABELS, epochs=1)
    assert (net.module_, net.vocabulary_) == (module, vocabulary)
    assert net.history[:, "epoch"] == [1, 2, 3, 4, 5]
    assert adam_steps(net) == sum(net.history[:, "train_batch_count"])
    with pytest.warns(UserWarning, match="n_filters=3 has no effect on a module that is built"):
        net.set_params(n_filters=3).fit(TEXTS, LABELS)
    assert len(net.set_params(warm_start=False).fit(TEXTS, LABELS).history) == 2
    assert net.module_.pooler.output_size == 9


def test_a_refused_warm_start_loses_no_model():
    net = small(warm_start=True).fit(TEXTS, LABELS)
    expected = net.predict_proba(TEXTS)
    with pytest.raises(ValueError, match="'new' is not among"):
        net.fit(["text"], ["new"])
    assert_same(net.predict_proba(TEXTS), expected)


@pytest.mark.parametrize("cls", [TextCNNClassifier, sktext.HANClassifier])
def test_datasets_iterators_and_loss_scoring_work_on_a_loaded_net(cls):
    net = pickle.loads(pickle.dumps(small(cls, max_epochs=1).fit(TEXTS, LABELS)))
    dataset = net.get_dataset(TEXTS, LABELS)
    logits = torch.cat([net.evaluation_step(batch) for batch in net.get_iterator(dataset)])
    assert_same(logits.softmax(1), probabilities := net.predict_proba(dataset))
    assert loss_scoring(net, TEXTS, LABELS) == pytest.approx(
        log_loss(LABELS, probabilities), abs=1e-6
    )
    assert list(map(len, net.get_split_datasets(TEXTS, LABELS))) == [81, 9]
    before = weights_of(net)
    steps = [net.train_step(batch) for batch in net.get_iterator(dataset, training=True)]
    assert sum(len(step["y_pred"]) for step in steps) == 90
    assert not weights_of(net).equal(before)


def test_forward_can_keep_dropout_on():
    net = small().fit(TEXTS, LABELS)
    assert not net.forward(TEXTS, training=True).equal(net.forward(TEXTS, training=True))
    assert net.forward(TEXTS).equal(net.forward(TEXTS))


def test_methods_that_need_data_say_so(tmp_path):
    net = small()
    for method in (net.initialize_module, net.initialize_criterion, net.trim_for_prediction):
        with pytest.raises(NotFittedError):
            method()
    for call in (net.initialize, lambda: net.load_params(tmp_path / "weights")):
        with pytest.raises(TypeError, match=r"Call fit.*joblib"):
            call()
    with pytest.raises(TypeError, match="partial_fit"):
        net.run_single_epoch(None, True, "train", None)


def test_save_params_and_trim_for_prediction(tmp_path):
    net = small(callbacks=[callbacks.EpochScoring(lambda *_: 0.0)]).fit(TEXTS, LABELS)
    files = {
        f"f_{name}": tmp_path / name for name in ("params", "optimizer", "criterion", "history")
    }
    net.save_params(**files)
    other = small(max_epochs=1).fit(TEXTS, LABELS)
    other.load_params(**files)
    assert (adam_steps(other), len(other.history)) == (adam_steps(net), 3)
    net.trim_for_prediction()
    assert_same(pickle.loads(pickle.dumps(net)).predict_proba(TEXTS), other.predict_proba(TEXTS))


@pytest.mark.parametrize("kind", [callbacks.Checkpoint, callbacks.TrainEndCheckpoint])
def test_load_init_state_goes_on_from_a_checkpoint_with_no_seed(kind, tmp_path):
    texts = [f"{text} only{row}" + f" also{row}" * (row % 2) for row, text in enumerate(TEXTS)]

    def fit():
        saver = kind(
            dirname=tmp_path, **({"monitor": None} if kind is callbacks.Checkpoint else {})
        )
        given = [saver, callbacks.LoadInitState(saver)]
        return small(callbacks=given, random_state=None).fit(texts, LABELS)

    first, second = fit(), fit()
    assert second.vocabulary_ == first.vocabulary_
    assert second.history[:3, "train_loss"] == first.history[:, "train_loss"]
    assert len(second.history) == 6
    assert second.history[3, "train_loss"] < first.history[0, "train_loss"]


@pytest.mark.parametrize("step_every", ["epoch", "batch"])
def test_a_scheduler_keeps_its_place_over_partial_fits_pickling_and_a_new_rate(step_every):
    net = small(
        callbacks=[callbacks.LRScheduler("ExponentialLR", gamma=0.9, step_every=step_every)]
    )

    def decay():
        net.partial_fit(TEXTS, LABELS)
        steps = np.sum(net.history[:, "train_batch_count"]) if step_every == "batch" else None
        return pytest.approx(0.9 ** (steps or len(net.history)))

    for change in (None, None, "pickle", "rate", None):
        if change == "pickle":
            net = pickle.loads(pickle.dumps(net))
        elif change == "rate":
            net.set_params(lr=0.001)
        assert decay() == net.optimizer_.param_groups[0]["lr"] / net.lr


def test_another_name_for_the_device_keeps_adam_and_lets_callbacks_predict():
    class Predicts(callbacks.Callback):
        def on_batch_end(self, net, training, **_):
            net.predict(TEXTS[:2])
            assert net.module_.training == training

    net = small(device="cpu:0", callbacks=[Predicts]).fit(TEXTS, LABELS)
    assert_same(net.predict_proba(TEXTS), small().fit(TEXTS, LABELS).predict_proba(TEXTS))
    net.partial_fit(TEXTS, LABELS).partial_fit(TEXTS, LABELS)
    assert adam_steps(net) == sum(net.history[:, "train_batch_count"])


def test_an_encoders_rate_is_followed_between_partial_fits(encoder_folder):
    net = make_small(sktext.BertChunkClassifier, encoder_folder, tune_encoder=True)
    net.partial_fit(TEXTS, LABELS).set_params(encoder_lr=0.123).partial_fit(TEXTS, LABELS)
    assert [group["lr"] for group in net.optimizer_.param_groups] == [net.lr, 0.123]


def test_freezing_and_unfreezing():
    class Sums(callbacks.Callback):
        def on_epoch_end(self, net, **_):
            net.history.record("sum", net.module_.embedding.table.sum().item())

    given = [callbacks.Freezer("embedding.*"), callbacks.Unfreezer("embedding.*", at=3), Sums]
    first, second, third = small(callbacks=given).fit(TEXTS, LABELS).history[:, "sum"]
    assert first == second != third


def test_default_callbacks_disabling_and_the_history_of_batches():
    class Scored(TextCNNClassifier):
        def get_default_callbacks(self):
            return [("f1", callbacks.EpochScoring("f1_macro"))]

    assert "f1_macro" in small(Scored).fit(TEXTS, LABELS).history[-1]
    net = small(Scored, callbacks="disable").fit(TEXTS, LABELS)
    assert "f1_macro" not in net.history[-1]
    losses, sizes = zip(
        *net.history[-1, "batches", :, ["train_loss", "train_batch_size"]], strict=True
    )
    assert np.average(losses, weights=sizes) == pytest.approx(net.history[-1, "train_loss"])


@pytest.mark.parametrize("X", [["", *TEXTS[1:]], pd.DataFrame({"text": TEXTS})], ids=type)
def test_callbacks_are_given_the_documents(X):
    class Sizes(callbacks.EpochScoring):
        def on_train_end(self, net, X, y):
            assert (len(X), list(y)) == (90, list(LABELS))
            net.history.record("told", True)

    assert small(callbacks=[Sizes("accuracy")]).fit(X, list(LABELS)).history[-1, "told"]


def test_a_callback_can_set_the_rate_and_is_told_of_what_it_cannot():
    class Sets(callbacks.Callback):
        def __init__(self, **params):
            self.params = params

        def on_epoch_end(self, net, **_):
            net.set_params(**self.params)

    net = small(callbacks=[Sets(lr=1e-12, optimizer__eps=0.5)], average_weights=False)
    first = weights_of(small(max_epochs=1, average_weights=False).fit(TEXTS, LABELS))
    assert_same(weights_of(net.fit(TEXTS, LABELS)), first)
    assert net.optimizer_.param_groups[0]["eps"] == 0.5
    with pytest.warns(UserWarning, match="batch_size=3 has no effect until this fit has ended"):
        small(callbacks=[Sets(batch_size=3)]).fit(TEXTS, LABELS)


def test_weights_that_a_callback_changes_stay_changed():
    class Prunes(callbacks.Callback):
        def on_epoch_begin(self, net, **_):
            net.history.record("zeros", int((net.module_.head[-1].weight == 0).sum()))

        def on_epoch_end(self, net, **_):
            net.module_.head[-1].weight.data[0] = 0

    assert small(callbacks=[Prunes]).fit(TEXTS, LABELS).history[:, "zeros"] == [0, 16, 16]


def test_a_new_criterion_is_followed_between_partial_fits():
    net = small(criterion=nn.CrossEntropyLoss()).partial_fit(TEXTS, LABELS)
    net.set_params(criterion=nn.CrossEntropyLoss(label_smoothing=0.2)).partial_fit(TEXTS, LABELS)
    assert net.criterion_.label_smoothing == 0.2


def test_a_criterion_from_an_override_gets_class_weights():
    class Own(TextCNNClassifier):
        def initialize_criterion(self):
            self.criterion_ = nn.CrossEntropyLoss()
            return self

    net = small(Own, class_weight={"rare": 9}, max_epochs=40)
    assert net.fit(["same"] * 12, ["common"] * 9 + ["rare"] * 3).predict(["same"]) == "rare"


def test_kl_divergence_takes_labels_soft_targets_and_weights():
    def first_loss(**given):
        net = small(criterion=nn.KLDivLoss, criterion__reduction="batchmean", max_epochs=1)
        return net.fit(TEXTS, LABELS, X_val=TEXTS, y_val=LABELS, **given).history[0, "train_loss"]

    certain = np.unique(LABELS) == LABELS[:, None]
    assert first_loss(soft_targets=certain, sample_weight=np.ones(90)) == pytest.approx(
        first_loss()
    )
    with pytest.raises(ValueError, match="or KLDivLoss"):
        small(criterion=nn.NLLLoss).fit(TEXTS, LABELS, soft_targets=certain)


def test_a_warm_start_keeps_its_first_weights_if_it_finds_no_better():
    net = small(warm_start=True, max_epochs=9, random_state=np.random.RandomState(0))
    before = weights_of(net.fit(TEXTS, LABELS))
    wrong = np.roll(LABELS, 1)
    assert weights_of(net.fit(TEXTS, wrong, X_val=TEXTS, y_val=LABELS)).equal(before)
    first, second = (net.get_split_datasets(TEXTS, LABELS)[1].X.lengths for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_partial_fit_reads_all_its_rows_whatever_the_time_limit():
    assert small(time_limit=1e-9).partial_fit(TEXTS, LABELS).history[-1, "train_batch_count"] == 6
