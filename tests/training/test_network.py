import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from skorch import NeuralNetClassifier, callbacks

import sktext
from sktext import HANClassifier, JiebaTokenizer, TextCNNClassifier, Word2VecEmbedder
from sktext.training.batching import plan_batches
from sktext.training.sequence_network import SequenceClassifier
from tests.support import assert_same, make_corpus, public_estimators, shrink

TEXTS, LABELS = make_corpus(90)
VALID = dict(zip(("X_val", "y_val"), make_corpus(30, seed=1), strict=True))


def small(cls=TextCNNClassifier, **params):
    return shrink(cls()).set_params(**params)


class Sizes(callbacks.Callback):
    def on_epoch_end(self, net, dataset_train, dataset_valid):
        net.history.record("sizes", (len(dataset_train), len(dataset_valid or [])))


def test_it_is_a_skorch_net_whose_module_follows_its_parameters():
    net = small(kernel_sizes=(1, 5), n_filters=7, embedding_dim=9).fit(TEXTS, LABELS)
    assert isinstance(net, NeuralNetClassifier)
    shapes = [tuple(layer.weight.shape) for layer in net.module_.pooler.convolutions.filters]
    assert shapes == [(7, 9, 1), (7, 9, 5)]
    assert net.history[:, "epoch"] == [1, 2, 3]
    assert_same(net.forward(TEXTS).softmax(1), net.predict_proba(TEXTS))


def test_texts_and_their_tokens_train_the_same_model():
    tokens = JiebaTokenizer().fit_transform(TEXTS)
    expected = small().fit(TEXTS, LABELS).predict_proba(tokens)
    assert_same(small().fit(tokens, LABELS).predict_proba(TEXTS), expected)


def test_set_params_never_touches_fitted_weights():
    net = small().fit(TEXTS, LABELS)
    expected = net.predict_proba(TEXTS)
    net.set_params(batch_size=1, device="cpu", n_filters=99, lr=9.0, max_length=1)
    assert_same(net.predict_proba(TEXTS), expected)
    restored = pickle.loads(pickle.dumps(net))
    assert_same(restored.predict_proba(TEXTS), expected)
    assert restored.n_filters == 99


def test_who_is_held_out():
    def sizes(fit_params=(), **params):
        net = small(callbacks=[Sizes], max_epochs=1, **params)
        return net.fit(TEXTS, LABELS, **dict(fit_params)).history[-1, "sizes"]

    assert sizes() == (81, 9)
    assert sizes(early_stopping=False) == (90, 0)
    assert sizes(VALID) == (90, 30)
    assert sizes({"sample_weight": np.arange(90) < 50}, early_stopping=False) == (50, 0)


def test_early_stopping_restores_the_best_weights():
    noise = np.random.default_rng(0).permutation(LABELS)
    net = small(max_epochs=50, patience=3, monitor="valid_loss").fit(TEXTS, noise, **VALID)
    losses = net.history[:, "valid_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 3 == net.best_epoch_ + 3
    assert log_loss(VALID["y_val"], net.predict_proba(VALID["X_val"])) == pytest.approx(min(losses))


def test_validation_rows_pass_through_a_pipeline():
    steps = Word2VecEmbedder(8), small(callbacks=[Sizes])
    with sklearn.config_context(enable_metadata_routing=True):
        steps[1].set_fit_request(sample_weight=True)
        pipeline = make_pipeline(*steps, transform_input=["X_val"])
        pipeline.fit(TEXTS, LABELS, sample_weight=np.arange(90) < 50, **VALID)
        assert pipeline[-1].history[-1, "sizes"] == (50, 30)
        with pytest.raises(ValueError, match="transform_input"):
            make_pipeline(*steps, transform_input=None).fit(TEXTS, LABELS, **VALID)


def test_class_weight_moves_the_decision():
    X, y = ["same"] * 12, ["common"] * 9 + ["rare"] * 3
    for class_weight, share in [(None, 0.25), ("balanced", 0.5), ({"rare": 9}, 0.75)]:
        net = small(class_weight=class_weight, max_epochs=60, dropout=0.0).fit(X, y)
        assert net.predict_proba(X)[0, 1] == pytest.approx(share, abs=0.08)


def test_fits_in_threads_do_not_disturb_each_other():
    def fit(seed):
        return small(random_state=seed).fit(TEXTS, LABELS).predict_proba(TEXTS)

    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(fit, [0, 0, 1])
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, other)


def test_a_loss_that_is_not_finite_raises():
    with pytest.raises(FloatingPointError, match="Lower lr"):
        small(lr=1e30).fit(TEXTS, LABELS)


def test_ctrl_c_propagates_and_leaves_no_fitted_model():
    class Interrupt(callbacks.Callback):
        def on_epoch_end(self, net, **_):
            raise KeyboardInterrupt

    net = small(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        net.fit(TEXTS, LABELS)
    with pytest.raises(NotFittedError):
        net.predict(TEXTS)


def test_skorchs_early_stopping_is_no_interrupt():
    stopper = callbacks.EarlyStopping(patience=1, threshold=0.99)
    assert len(small(callbacks=[stopper], max_epochs=9).fit(TEXTS, LABELS).history) == 2


def test_skorch_callbacks_work_and_stay_out_of_the_pickle(tmp_path):
    scheduler = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    given = [
        callbacks.EpochScoring("accuracy", lower_is_better=False, name="scored"),
        callbacks.BatchScoring("accuracy", lower_is_better=False, name="by_batch"),
        callbacks.Checkpoint(dirname=tmp_path, load_best=True),
        callbacks.GradientNormClipping(1.0),
        scheduler,
    ]
    net = small(callbacks=given, device="auto").fit(TEXTS, LABELS, **VALID)
    assert net.history[:, "scored"] == pytest.approx(net.history[:, "valid_acc"])
    assert net.history[-1, "batches", -1, "by_batch"] == pytest.approx(net.history[-1, "valid_acc"])
    assert net.history[:2, "event_lr"] == [0.02, 0.01]
    assert (tmp_path / "params.pt").exists() and net.device == "auto"
    assert not hasattr(scheduler, "lr_scheduler_")
    assert b"AdamW" not in pickle.dumps(net)


def test_a_grid_reaches_a_callbacks_parameter():
    net = small(callbacks=[("lr", callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5))])
    search = GridSearchCV(net, {"callbacks__lr__gamma": [0.1]}, cv=2).fit(TEXTS, LABELS)
    rate = search.best_estimator_.optimizer_.param_groups[0]["lr"]
    assert rate == pytest.approx(0.02 * 0.1**3)
    assert net.get_params()["callbacks__lr__gamma"] == 0.5


def test_training_never_calls_the_public_predict(monkeypatch):
    monkeypatch.setattr(TextCNNClassifier, "predict_proba", None)
    assert 0 <= small().fit(TEXTS, LABELS).history[-1, "valid_acc"] <= 1


def test_a_saved_net_is_little_more_than_its_weights():
    net = small(n_filters=256).fit(TEXTS, LABELS)
    assert len(pickle.dumps(net)) < 1.1 * 4 * sum(p.numel() for p in net.module_.parameters())


def test_a_missing_device_stops_a_fit_but_not_a_prediction():
    net = small().fit(TEXTS, LABELS)
    expected = net.predict_proba(TEXTS)
    net = pickle.loads(pickle.dumps(net.set_params(device="cuda:99")))
    with pytest.warns(UserWarning, match="the CPU is used"):
        assert_same(net.predict_proba(TEXTS), expected)
    with pytest.raises(ValueError, match="device='auto'"):
        clone(net).fit(TEXTS, LABELS)


def test_cutting_much_of_the_corpus_warns():
    with pytest.warns(UserWarning, match="max_length=2 cuts off"):
        net = small(max_length=2).fit(TEXTS, LABELS)
    assert_same(*net.predict_proba(["足球 比赛", "足球 比赛 银行"]))


@pytest.mark.parametrize(
    ("n_tokens", "params", "length", "dropout"),
    [
        (20, {}, 256, 0.1),
        (20, {"max_length": None}, None, 0.1),
        (600, {}, 512, 0.1),
        (700, {}, 700, 0.3),
        (4_200, {}, 4_096, 0.3),
        (700, {"token_dropout": 0.2}, 700, 0.2),
    ],
)
def test_a_textcnn_reads_on_if_it_would_lose_much(n_tokens, params, length, dropout):
    documents = [["same"] * (n_tokens - 1) + [last] for last in "ab"]
    net = small(max_epochs=1, **params).fit(documents, [0, 1])
    for model in (net, pickle.loads(pickle.dumps(net))):
        assert (model.max_length_, model.module_.embedding.token_dropout.rate) == (length, dropout)
    first, second = net.predict_proba(documents)
    assert np.allclose(first, second, rtol=0, atol=1e-7) == (n_tokens > (length or n_tokens))


@pytest.mark.parametrize(
    ("cls", "max_length"), [(sktext.BiLSTMClassifier, "auto"), (TextCNNClassifier, 512)]
)
def test_long_texts_are_otherwise_cut_with_a_warning(cls, max_length):
    with pytest.warns(UserWarning, match="max_length=512 cuts off 27%"):
        net = small(cls, max_epochs=1, max_length=max_length).fit(
            [["a"] * 700, ["b"] * 700], [0, 1]
        )
    assert net.module_.embedding.token_dropout.rate == 0.1


def test_defaults_follow_the_size_of_the_corpus():
    few, many = (
        small(sktext.BPNNClassifier, max_epochs="auto", early_stopping=False).fit(*make_corpus(n))
        for n in (30, 3_000)
    )
    assert few.batch_size_ < many.batch_size_
    assert len(few.history) > len(many.history)


def test_frozen_vectors_have_no_table_and_unseen_words_keep_their_vectors():
    embedder = Word2VecEmbedder(8).fit(TEXTS, unlabelled=["volleyball match", "volleyball team"])
    for tune in (False, True):
        net = small(tune_embeddings=tune).fit(embedder.transform(TEXTS), LABELS)
        assert (
            net.module_.embedding.table is not None and net.module_.embedding.table.any()
        ) == tune
        assert not np.allclose(*net.predict_proba(embedder.transform(["volleyball", "unseen"])))
    with pytest.raises(ValueError, match="fitted on EmbeddedDocuments of 8-wide"):
        net.predict(TEXTS)


@pytest.mark.parametrize("fusion", ["row", "columns"])
@pytest.mark.parametrize(
    "cls",
    [
        c
        for c in public_estimators()
        if issubclass(c, SequenceClassifier) and c is not HANClassifier
    ],
)
def test_every_sequence_network_reads_weights_and_document_vectors(cls, fusion):
    documents = Word2VecEmbedder(6, epochs=1).fit_transform([*TEXTS[:20], ""])
    rng = np.random.default_rng(0)
    weights, extra = rng.random(len(documents.tokens.ids), np.float32), rng.random((21, 3))
    fused = replace(documents, weights=weights, document_vectors=extra)
    net = small(cls, fusion=fusion, max_epochs=1).fit(fused, LABELS[:21])
    expected = net.predict_proba(fused)
    for change in [{"weights": weights[::-1].copy()}, {"document_vectors": extra[::-1]}]:
        assert not np.allclose(net.predict_proba(replace(fused, **change)), expected)
    assert_same([net.predict_proba(fused[[row]])[0] for row in range(21)], expected)


def test_partial_fit_keeps_its_classes_and_goes_on_after_loading():
    net = small(max_epochs=1).partial_fit(TEXTS[:2], LABELS[:2], classes=LABELS)
    assert net.classes_.tolist() == ["food", "money", "sport"]
    vocabulary = dict(net.vocabulary_)
    net = pickle.loads(pickle.dumps(net)).partial_fit(TEXTS, LABELS)
    assert (len(net.history), net.vocabulary_) == (2, vocabulary)
    with pytest.raises(ValueError, match="'new' is not among"):
        net.partial_fit(["text"], ["new"])


def test_verbose_writes_to_standard_error_only(capsys):
    small().fit(TEXTS, LABELS)
    assert capsys.readouterr() == ("", "")
    small(verbose=1).fit(TEXTS, LABELS)
    out, err = capsys.readouterr()
    assert (out, err.count("valid_acc")) == ("", 3)


def test_batches_cover_each_row_once_in_few_widths_and_bounded_size():
    lengths = np.random.default_rng(0).integers(0, 3_000, 2_000)
    plan = plan_batches(lengths, 64, np.random.default_rng(0))
    assert sorted(row for a, b, _ in plan.spans for row in plan.order[a:b]) == list(range(2_000))
    assert all(lengths[plan.order[a:b]].max() <= w <= 32_768 // (b - a) for a, b, w in plan.spans)
    assert len({width for _, _, width in plan.spans}) < 30


def test_partial_fit_follows_a_changed_rate_and_class_weight():
    net = small().partial_fit(TEXTS, LABELS)
    net.set_params(lr=1e-5, class_weight={"food": 3}).partial_fit(TEXTS, LABELS)
    assert net.optimizer_.param_groups[0]["lr"] == 1e-5
    assert net.criterion_.class_weight.tolist() == [3, 1, 1]


def test_numpy_sizes_and_a_column_named_batch():
    frame = pd.DataFrame({"text": TEXTS, "batch": 1})
    net = small(sktext.BiGRUClassifier, hidden_size=np.int64(4)).fit(frame, LABELS)
    assert_same(net.predict_proba(frame), net.predict_proba(TEXTS))


def test_skorchs_progress_bar(capsys):
    small(callbacks=[callbacks.ProgressBar()]).fit(TEXTS, LABELS)
    assert "it/s" in capsys.readouterr().err


def test_callbacks_set_between_partial_fits_act():
    net = small().partial_fit(TEXTS, LABELS).set_params(callbacks=[Sizes])
    assert net.partial_fit(TEXTS, LABELS).history[-1, "sizes"] == (90, 0)
