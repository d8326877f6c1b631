"""Schedules, accumulation, validation within an epoch, soft targets and resuming."""

import pickle
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import log_loss
from skorch import callbacks

import sktext
from sktext import TextCNNClassifier, Word2VecEmbedder
from sktext.training import accelerators, checkpoints
from sktext.training.trainer import Trainer
from tests.support import assert_same, make_corpus, make_multilabel_corpus, make_small, shrink

TEXTS, LABELS = make_corpus(90)
NOISE = np.random.default_rng(0).permutation(LABELS)
VALID = dict(zip(("X_val", "y_val"), make_corpus(30, seed=1), strict=True))
NO_DROPOUT = dict.fromkeys(["dropout", "embedding_dropout", "token_dropout"], 0.0)


def small(cls=TextCNNClassifier, encoder=None, **params):
    return make_small(cls, encoder, precision="float32").set_params(**params)


def rates(**params):
    seen = []

    class Rates(callbacks.Callback):
        def on_grad_computed(self, net, named_parameters, **_):
            seen.append([group["lr"] for group in net.optimizer_.param_groups])

    given = [Rates, *params.pop("callbacks", [])]
    settings = {"batch_size": 18, "max_epochs": 2, "early_stopping": False, "lr": 0.01}
    small(**settings, **params, callbacks=given).fit(TEXTS, LABELS)
    return np.array(seen).T / 0.01


def test_warm_up_and_decay_scale_every_group():
    groups = [("head.*", {"lr": 0.001})]
    head, rest = rates(warmup_fraction=0.2, lr_decay="linear", optimizer__param_groups=groups)
    assert_same(rest, [1 / 2, 1, *np.arange(8, 0, -1) / 8])
    assert_same(head, rest / 10)
    assert_same(rates(lr_decay="cosine")[0], (1 + np.cos(np.pi * np.arange(10) / 10)) / 2)


def test_a_fit_that_falls_behind_its_time_limit_still_ends_its_decay(monkeypatch, tmp_path):
    now = [0.0]

    class Slow(callbacks.Callback):
        def on_batch_end(self, net, **_):
            now[0] += 10

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    how = {"lr_decay": "linear", "callbacks": [Slow]}
    assert_same(rates(time_limit=101, **how)[0], np.arange(10, 0, -1) / 10)
    assert_same(rates(time_limit=41, **how)[0], [1, 0.8, 0.6, 0.4, 0.2])
    # This one can go on later.
    assert_same(rates(time_limit=41, checkpoint=tmp_path, **how)[0], [1, 0.9, 0.8, 0.7, 0.6])


def test_warm_up_multiplies_a_schedulers_rate():
    halving = [callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)]
    (found,) = rates(warmup_fraction=0.8, callbacks=halving)
    assert_same(found, np.minimum(np.arange(1, 11) / 8, 1) * np.repeat([1, 0.5], 5))


def test_accumulated_batches_make_the_step_of_one_large_batch():
    def fit(batch_size, n_batches):
        net = small(optimizer=torch.optim.SGD, lr=0.5, early_stopping=False, max_grad_norm=0.3)
        net.set_params(**NO_DROPOUT, batch_size=batch_size, gradient_accumulation_steps=n_batches)
        return net.fit(TEXTS, LABELS).predict_proba(TEXTS)

    assert_same(fit(20, 5), fit(90, 1))
    assert not np.allclose(fit(20, 1), fit(90, 1), atol=1e-3)


def test_validating_within_an_epoch_stops_there_and_keeps_the_best_weights():
    net = small(validations_per_epoch=4, batch_size=4, patience=2, monitor="valid_loss")
    net.set_params(max_epochs=30).fit(TEXTS, NOISE, **VALID)
    found = [scores for record in net.history for scores in record["validations"]]
    steps, losses = ([scores[name] for scores in found] for name in ("step", "valid_loss"))
    assert steps == [6, 12, 18, 23, 29, 35, 41, 46, 52, 58, 64, 69][: len(steps)]
    assert len(losses) == np.argmin(losses) + 1 + 2
    assert sum(net.history[:, "train_batch_count"]) == steps[-1]
    assert log_loss(VALID["y_val"], net.predict_proba(VALID["X_val"])) == pytest.approx(min(losses))


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"lr_decay": "linear"}, "on partial_fit"),
        ({"checkpoint": "folder"}, "on partial_fit"),
        ({"validations_per_epoch": 2}, "with no rows to validate on"),
    ],
)
def test_what_a_partial_fit_cannot_do_is_warned_of(params, reason):
    with pytest.warns(UserWarning, match=f"has no effect {reason}"):
        small(**params).partial_fit(TEXTS, LABELS)


def test_soft_targets_are_learnt_in_place_of_the_labels():
    soft = np.where(np.unique(LABELS) == LABELS[:, None], 0.6, 0.2)
    net = small(max_epochs=30, **NO_DROPOUT).fit(TEXTS, LABELS, soft_targets=soft)
    assert np.abs(net.predict_proba(TEXTS) - soft).mean() < 0.03
    assert min(net.history[:, "valid_brier"]) < 0.02 and net.history[-1, "valid_acc"] == 1


def test_certain_soft_targets_are_the_labels():
    texts, lists = make_multilabel_corpus()
    for X, y in [(TEXTS, LABELS), (texts, lists)]:
        net = small(class_weight="balanced", lr=0.002).fit(X, y)
        certain = [np.isin(net.classes_, row) for row in y]
        found = clone(net).fit(X, y, soft_targets=certain).predict_proba(X)
        np.testing.assert_allclose(found, net.predict_proba(X), atol=1e-4)


def test_a_frame_of_soft_targets_names_the_classes_in_any_order():
    soft = pd.DataFrame({"yes": [0.5] * 8, "unseen": 0.1, "no": 0.4})
    net = small(max_epochs=60, **NO_DROPOUT).fit(["same"] * 8, ["yes"] * 8, soft_targets=soft)
    assert net.classes_.tolist() == ["no", "unseen", "yes"]
    np.testing.assert_allclose(net.predict_proba(["same"])[0], [0.4, 0.1, 0.5], atol=0.03)


@pytest.mark.parametrize(
    ("soft", "message"),
    [
        (np.ones((90, 2)) / 2, "each of the 3 classes"),
        (np.ones((90, 3)), "adding up to 1"),
        (np.full((90, 3), np.nan), "probabilities"),
        (np.tile([2.0, -1, 0], (90, 1)), "from 0 to 1"),
        (pd.DataFrame(np.ones((90, 3)) / 3), "'food' is not among"),
    ],
)
def test_bad_soft_targets_are_explained(soft, message):
    with pytest.raises(ValueError, match=message):
        small().fit(TEXTS, LABELS, soft_targets=soft)


class Killed(BaseException):
    pass


@contextmanager
def killed_at(n_steps):
    step = Trainer._step

    def fatal(trainer, batches):
        if trainer.state.step == n_steps:
            raise Killed
        step(trainer, batches)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Trainer, "_step", fatal)
        yield


def kill(net, at_step, X=TEXTS):
    with killed_at(at_step):
        clone(net).fit(X, LABELS)


def scores(net):
    return [{k: v for k, v in record.items() if k != "dur"} for record in net.history]


SCHEDULED = {
    "warmup_fraction": 0.3,
    "lr_decay": "cosine",
    "validations_per_epoch": 3,
    "gradient_accumulation_steps": 2,
    "batch_size": 4,
}
CALLBACKS = [
    callbacks.LRScheduler("ReduceLROnPlateau", patience=0, threshold=0.9),
    callbacks.LRScheduler("ExponentialLR", gamma=0.99, step_every="batch"),
    callbacks.EpochScoring("f1_macro", lower_is_better=False),
    callbacks.EarlyStopping(patience=3, threshold=0.9),
    callbacks.Freezer("head.*"),
]


@pytest.mark.parametrize(
    ("cls", "params", "resumed_from"),
    [
        (TextCNNClassifier, {}, 12),
        (TextCNNClassifier, SCHEDULED, 11),
        (TextCNNClassifier, {"callbacks": CALLBACKS, "validations_per_epoch": 6}, 14),
        (TextCNNClassifier, {"criterion__weight": torch.tensor([1.0, 2, 3])}, 12),
        (sktext.BiLSTMClassifier, {"optimizer": torch.optim.SGD, "optimizer__momentum": 0.9}, 12),
        (sktext.HANClassifier, {"embedder": Word2VecEmbedder(8, epochs=1)}, 12),
        (sktext.BertChunkClassifier, {"tune_encoder": True}, 12),
    ],
)
def test_a_resumed_fit_is_an_unbroken_one(cls, params, resumed_from, encoder_folder, tmp_path):
    net = small(cls, encoder_folder, **params, max_epochs=5)
    unbroken = clone(net).fit(TEXTS, LABELS)
    kill(net.set_params(checkpoint=tmp_path), at_step=14)
    assert net.fit(TEXTS, LABELS).resumed_from_step_ == resumed_from
    np.testing.assert_array_equal(net.predict_proba(TEXTS), unbroken.predict_proba(TEXTS))
    assert scores(net) == scores(unbroken)
    assert list(tmp_path.iterdir()) == []


def test_so_it_is_with_a_large_table_and_a_write_at_any_step(tmp_path, monkeypatch):
    monkeypatch.setattr(accelerators, "_LARGE_TABLE", 0)
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_WRITES", -1)
    texts = [
        text + "".join(f" w{row // 2}x{n}" for n in range(20)) for row, text in enumerate(TEXTS)
    ]
    net = small(sktext.BPNNClassifier, batch_size=2, max_epochs=2)
    expected = clone(net).fit(texts, LABELS).predict_proba(texts)
    for at_step in (5, 47):
        kill(net.set_params(checkpoint=tmp_path), at_step, texts)
    assert net.fit(texts, LABELS).resumed_from_step_ == 47 and net.module_.embedding.sparse
    np.testing.assert_array_equal(net.predict_proba(texts), expected)


def test_a_fit_that_ran_out_of_time_goes_on(tmp_path):
    expected = small().fit(TEXTS, LABELS).predict_proba(TEXTS)
    net = small(checkpoint=str(tmp_path / "new" / "folder"), time_limit=1e-9)
    assert [net.fit(TEXTS, LABELS).resumed_from_step_ for _ in range(8)] == list(range(8))
    net.set_params(time_limit=None).fit(TEXTS, LABELS)
    np.testing.assert_array_equal(net.predict_proba(TEXTS), expected)


@pytest.mark.parametrize("cls", [TextCNNClassifier, sktext.HANClassifier])
def test_a_fit_with_no_seed_resumes(cls, tmp_path):
    net = small(cls, checkpoint=tmp_path, random_state=None, max_epochs=9)
    if cls is sktext.HANClassifier:
        net.set_params(embedder=Word2VecEmbedder(8, epochs=1))
    texts = [f"{text} only{row}" for row, text in enumerate(TEXTS)]
    kill(net, 14, texts)
    assert net.fit(texts, LABELS).resumed_from_step_ == 12
    assert pickle.loads(pickle.dumps(net)).history[-1, "train_loss"] < net.history[0, "train_loss"]


@pytest.mark.parametrize(
    ("params", "data"),
    [
        ({"lr": 0.001}, {}),
        ({"dropout": 0.1}, {}),
        ({"random_state": 1}, {}),
        ({"criterion__label_smoothing": 0.1}, {}),
        ({"criterion": torch.nn.CrossEntropyLoss(torch.ones(3))}, {}),
        ({"callbacks": [callbacks.LRScheduler("ExponentialLR", gamma=0.5)]}, {}),
        ({}, {"y": NOISE}),
        ({}, {"X": [TEXTS[3], *TEXTS[1:]]}),
        ({}, {"sample_weight": 1 + np.arange(90) % 2}),
        ({}, VALID),
    ],
)
def test_another_fits_checkpoint_is_neither_used_nor_lost(params, data, tmp_path):
    kill(net := small(checkpoint=tmp_path), 14)
    with pytest.warns(UserWarning, match="checkpoint of other data or settings"):
        other = clone(net).set_params(**params).fit(**{"X": TEXTS, "y": LABELS} | data)
    assert (other.resumed_from_step_, net.fit(TEXTS, LABELS).resumed_from_step_) == (0, 12)


def test_nor_is_one_that_differs_only_deep_inside(tmp_path):
    documents = Word2VecEmbedder(6, epochs=1).fit_transform(TEXTS)
    swapped = [text.replace("bank", "goal") for text in VALID["X_val"]]

    def fit(gamma=0.9, class_weight=1.0, token_weight=1.0, **given):
        net = small(checkpoint=tmp_path, time_limit=1e-9)
        net.set_params(criterion=torch.nn.CrossEntropyLoss(torch.tensor([1, 1, class_weight])))
        net.set_params(callbacks=[callbacks.LRScheduler("ExponentialLR", gamma=gamma)])
        weights = np.full(len(documents.tokens.ids), token_weight, np.float32)
        X = TEXTS if given else replace(documents, weights=weights)
        return net.fit(X, LABELS, **given).resumed_from_step_

    assert [fit(), fit()] == [0, 1]
    with pytest.warns(UserWarning, match="other data or settings"):
        others = [fit(gamma=0.5), fit(class_weight=2.0), fit(token_weight=2.0), fit(**VALID)]
        assert [*others, fit(**VALID | {"X_val": swapped}), fit(**VALID)] == [0, 0, 0, 0, 0, 1]


def test_a_killed_warm_start_resumes_only_from_the_same_model(tmp_path):
    net = small(warm_start=True, early_stopping=False, checkpoint=tmp_path)
    saved, other = (pickle.dumps(clone(net).fit(TEXTS, y)) for y in (LABELS, NOISE))
    with killed_at(14):
        pickle.loads(saved).fit(TEXTS, LABELS)
    with pytest.warns(UserWarning, match="other data or settings"):
        assert pickle.loads(other).fit(TEXTS, LABELS).resumed_from_step_ == 0
    assert pickle.loads(saved).fit(TEXTS, LABELS).resumed_from_step_ == 12


def test_soft_targets_pass_through_a_pipeline_that_repeats_rows():
    soft = pd.DataFrame({"yes": [0.7] * 12, "no": 0.3})
    model = shrink(sktext.make_recipe("d2v-lenet", d2v__lam=1.0), max_epochs=100, dropout=0.0)
    # One held-out row would stop it at a random epoch.
    model.set_params(clf__early_stopping=False)
    model.fit(TEXTS[:12], ["yes"] * 12, clf__soft_targets=soft)
    assert model.predict_proba(TEXTS[:12])[:, 1].mean() == pytest.approx(0.7, abs=0.05)


def test_a_damaged_checkpoint_or_a_bad_folder_is_explained(tmp_path):
    kill(net := small(checkpoint=tmp_path), 14)
    (file,) = tmp_path.iterdir()
    with pytest.raises(ValueError, match="checkpoint must be a folder"):
        clone(net).set_params(checkpoint=file).fit(TEXTS, LABELS)
    for damaged in (file.read_bytes()[:999], b"", b"other"):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="Delete it"):
            net.fit(TEXTS, LABELS)
    file.unlink()
    assert net.fit(TEXTS, LABELS).resumed_from_step_ == 0
