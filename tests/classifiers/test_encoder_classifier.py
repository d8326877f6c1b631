import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from skorch.callbacks import Callback, Freezer

from sktext import BertEmbedder, EncoderClassifier, compare, explain, make_recipe
from sktext.classifiers.heads import (
    answer,
    centroid_head,
    describe_classes,
    learn_from_unlabelled,
    weigh_names,
)
from sktext.encoders import choice
from sktext.nn.fast import encode_bert
from sktext.nn.layers import TokenStates
from sktext.training import trainer
from tests.encoders.test_loading import SMALL, add_modules, build, byte_tokenizer, keep_case
from tests.support import (
    assert_same,
    build_encoder,
    make_corpus,
    make_multilabel_corpus,
    run_python,
)

TEXTS, LABELS = make_corpus(30)
NEW_TEXTS, NEW_LABELS = make_corpus(60, seed=1)


def fit(folder, X=TEXTS, y=LABELS, unlabelled=None, **params):
    params = {"random_state": 0, "max_epochs": 1, "device": "cpu"} | params
    return EncoderClassifier(encoder=folder, **params).fit(X, y, unlabelled=unlabelled)


def test_a_real_encoder_learns_from_two_rows_a_class():
    texts = ["I want my money back", "Please return the payment", "Parcel lost", "Where is my box"]
    model = EncoderClassifier(device="cpu", random_state=0)
    model.fit(texts, ["refund", "refund", "delivery", "delivery"])
    assert model.encoder_source_ == "sentence-transformers/all-MiniLM-L6-v2"
    unseen = ["The courier never came", "Reimburse me"]
    assert model.predict(unseen).tolist() == ["delivery", "refund"]


def test_the_head_starts_from_the_centres(encoder_folder):
    model = fit(encoder_folder, lr=1e-9, head_lr=1e-9)
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.7
    texts, lists = make_multilabel_corpus()
    model = fit(encoder_folder, texts, lists, lr=1e-9, head_lr=1e-9)
    truth = np.array([[name in row for name in model.classes_] for row in lists])
    assert ((model.predict_proba(texts) > 0.5) == truth).mean() > 0.7


def test_names_count_only_where_the_labelled_rows_bear_them_out():
    rng, axes = np.random.default_rng(0), np.eye(8, 40)
    targets = np.tile(np.eye(8), (2, 1))
    vectors = targets @ axes + rng.normal(0, 0.35, (16, 40))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    labelled = vectors, targets, np.ones(16)
    plain, helped, misled = (
        centroid_head(*labelled, weigh_names(*labelled, names))[0]
        for names in (0 * axes, axes, np.roll(axes, 1, axis=0))
    )
    assert np.trace(helped @ axes.T) > np.trace(plain @ axes.T) + 1
    assert_same(misled, plain)


@pytest.mark.parametrize(("n_rows", "worth", "n_added"), [(30, 1, 3), (30, 0, 0), (90, 1, 0)])
def test_among_few_rows_a_name_that_counts_is_trained_on(
    n_rows, worth, n_added, encoder_folder, monkeypatch
):
    monkeypatch.setattr("sktext.classifiers.encoder.weigh_names", lambda *given: worth * given[-1])
    model = fit(encoder_folder, *make_corpus(n_rows))
    assert sum(model.history[-1, "batches", :, "train_batch_size"]) == n_rows + n_added
    assert model.n_training_rows_ == n_rows


def test_names_are_read_as_words():
    classes = np.array(["card_arrival", "TopUp/failed", "__label__退款", "x"])
    expected = ["card arrival", "top up failed", "退款", "Other things"]
    assert describe_classes(classes, {"x": "Other things"}) == expected


@pytest.mark.parametrize("multilabel", [False, True])
def test_unlabelled_rows_move_the_boundary_into_the_gap_between_clusters(multilabel):
    def on_circle(angles):
        return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)

    # The labelled rows put the boundary at 0.87, inside the first cluster.
    known = on_circle(np.array([0.0, 1.74]))
    unlabelled = on_circle(np.r_[np.linspace(0, 0.9, 30), np.linspace(1.5, 2, 30)])
    head = 8 * (known - known[::-1]), np.zeros(2)
    labelled = known, np.eye(2), np.ones(2)
    refitted = learn_from_unlabelled(head, labelled, unlabelled, multilabel, np.ones(2))
    before, after = (answer(each, unlabelled, multilabel) for each in (head, refitted))
    truth = np.repeat([0, 1], 30)
    assert (before.argmax(axis=1) != truth).any()
    assert (after.argmax(axis=1) == truth).all()
    assert after.max(axis=1).mean() == pytest.approx(before.max(axis=1).mean(), abs=0.02)


def test_unlabelled_texts_are_used_checked_and_not_saved(encoder_folder):
    unlabelled = [*NEW_TEXTS, "a private remark"]
    plain, taught = fit(encoder_folder), fit(encoder_folder, unlabelled=unlabelled)
    assert_same(taught.embed(TEXTS), plain.embed(TEXTS))
    assert np.abs(taught.predict_proba(NEW_TEXTS) - plain.predict_proba(NEW_TEXTS)).max() > 0.01
    assert b"private remark" not in pickle.dumps(taught)
    assert_same(fit(encoder_folder, unlabelled=[]).predict_proba(TEXTS), plain.predict_proba(TEXTS))
    assert np.isfinite(fit(encoder_folder, unlabelled=[""]).predict_proba(TEXTS)).all()
    with pytest.raises(ValueError, match="unlabelled: Row 1"):
        fit(encoder_folder, unlabelled=["fine", None])


def test_rows_are_held_out_only_on_request(encoder_folder):
    assert "valid_acc" not in fit(encoder_folder).history[-1]
    assert "valid_acc" in fit(encoder_folder, early_stopping=True).history[-1]
    model = EncoderClassifier(encoder=encoder_folder, max_epochs=1)
    assert "valid_acc" in model.fit(TEXTS, LABELS, X_val=NEW_TEXTS, y_val=NEW_LABELS).history[-1]


def test_the_saved_model_needs_no_folder_and_the_shared_encoder_is_untouched(tmp_path):
    folder = build_encoder(tmp_path / "encoder")
    frozen = BertEmbedder(folder, cache_size=0).fit(TEXTS)
    before = frozen.transform(TEXTS)
    model = fit(folder, lr=0.01)
    assert_same(frozen.transform(TEXTS), before)
    shutil.rmtree(folder)
    loaded = pickle.loads(pickle.dumps(model))
    assert_same(loaded.predict_proba(NEW_TEXTS), model.predict_proba(NEW_TEXTS))
    loaded.set_params(warm_start=True).fit(TEXTS, LABELS)
    assert len(loaded.history) == 2


def test_a_long_text_is_read_to_its_end_unless_max_length_says_otherwise(encoder_folder):
    pair = ["今天 " * 100 + ending * 30 for ending in ("足球 ", "股票 ")]
    whole, cut = fit(encoder_folder).embed(pair), fit(encoder_folder, max_length=200).embed(pair)
    assert np.abs(whole[0] - whole[1]).max() > 0.05
    assert_same(cut[0], cut[1])


def test_padding_stays_within_any_number_of_positions(tmp_path):
    folder = build_encoder(tmp_path, max_positions=50)
    model = fit(folder, [text * 9 for text in TEXTS])
    assert [len(window) for window in model.reader_.read(["today " * 50])[0]] == [50, 4]
    assert model.score([text * 9 for text in NEW_TEXTS], NEW_LABELS) > 0.7


def test_further_training_keeps_the_head_though_the_history_is_gone(encoder_folder):
    model = fit(encoder_folder, lr=1e-9, head_lr=1e-9)
    before = model.predict_proba(NEW_TEXTS)
    model.trim_for_prediction()
    assert_same(model.partial_fit(TEXTS[:2], LABELS[:2]).predict_proba(NEW_TEXTS), before)


def test_a_fit_killed_among_the_unlabelled_texts_is_not_tuned_again(
    encoder_folder, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("sktext.classifiers.encoder.learn_from_unlabelled", lambda *_: 1 / 0)
        fit(encoder_folder, unlabelled=NEW_TEXTS, checkpoint=tmp_path)
    resumed = fit(encoder_folder, unlabelled=NEW_TEXTS, checkpoint=tmp_path)
    assert resumed.resumed_from_step_ == 2 and not any(tmp_path.iterdir())
    whole = fit(encoder_folder, unlabelled=NEW_TEXTS)
    assert_same(resumed.predict_proba(NEW_TEXTS), whole.predict_proba(NEW_TEXTS))


def test_metadata_routing_needs_no_request_for_unlabelled_texts(encoder_folder):
    direct = fit(encoder_folder, unlabelled=NEW_TEXTS)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(direct)).fit(TEXTS, LABELS, unlabelled=NEW_TEXTS)
    assert_same(routed.predict_proba(NEW_TEXTS), direct.predict_proba(NEW_TEXTS))


def test_a_description_that_is_not_used_is_reported(encoder_folder):
    with pytest.warns(UserWarning, match=r"of \['meals'\] are not used.*'food'"):
        fit(encoder_folder, descriptions={"meals": "noodles", "Money": "bank"})
    with pytest.warns(UserWarning, match="several labels"):
        fit(encoder_folder, *make_multilabel_corpus(20), descriptions={"money": "bank"})


def test_recomputing_activations_gives_the_same_weights(encoder_folder, monkeypatch):
    texts = [text * 20 for text in TEXTS]
    monkeypatch.setattr("sktext.training.batching.Windows.tokens_per_group", 256)
    recomputed = fit(encoder_folder, texts, lr=1e-3).predict_proba(TEXTS)
    monkeypatch.setattr("sktext.nn.models._TUNED_GROUPS_TO_KEEP", 1_000)
    assert_same(fit(encoder_folder, texts, lr=1e-3).predict_proba(TEXTS), recomputed)


def test_titles_are_read_and_class_weights_count(encoder_folder):
    titled = pd.DataFrame({"title": TEXTS, "text": "今天"})
    assert fit(encoder_folder, titled).score(titled, LABELS) > 0.7
    twins, labels = TEXTS[:1] * 8, ["a", "b"] * 4
    for heavy in "ab":
        model = fit(encoder_folder, twins, labels, class_weight={heavy: 9}, max_epochs=5)
        assert model.predict(twins[:1]) == [heavy]


def test_capitals_and_prompts_reach_the_encoder_as_its_own_tokenizer_gives_them(tmp_path):
    folder = add_modules(keep_case(tmp_path), {"pooling_mode": "mean"}, prompt="the ")
    frozen, texts = BertEmbedder(folder).fit(TEXTS), ["The MATCH Today", "", "[SEP] bank"]
    ours = fit(folder).reader_.read(texts)
    assert [w.tolist() for [w] in ours] == [w.tolist() for [w] in frozen._read_windows(texts)]


def test_only_the_chosen_layers_are_trained(tmp_path):
    sizes = SMALL | {"num_hidden_layers": 3, "intermediate_size": 16}
    start = build(tmp_path, "bert", byte_tokenizer("[CLS] $A [SEP]"), **sizes).state_dict()
    for n_layers, expected in [(None, {"0", "1", "2"}), (1, {"2"})]:
        tuned = fit(tmp_path, n_tuned_layers=n_layers).module_.encoder.model.state_dict()
        changed = [name for name in start if not torch.equal(start[name], tuned[name])]
        assert {name.removeprefix("encoder.layer.")[0] for name in changed} == expected


@pytest.mark.parametrize("kind", ["bert", "mpnet"])
def test_the_lower_layers_are_frozen_for_a_long_fit_alone(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("sktext.classifiers.encoder._FEWEST_TO_HASTEN", len(TEXTS))
    sizes = SMALL | {"num_hidden_layers": 8, "intermediate_size": 16}
    build(tmp_path, kind, byte_tokenizer("[CLS] $A [SEP]"), **sizes)
    trained = []

    class Watcher(Callback):
        def on_grad_computed(self, net, **_):
            weights = net.module_.encoder.model.named_parameters()
            names = (name.removeprefix("encoder.layer.") for name, p in weights if p.requires_grad)
            trained[:] = sorted({name[0] for name in names})

    model = fit(tmp_path, callbacks=[Watcher()], max_epochs=1, warm_start=True)
    assert trained == [*"234567"]
    for go_on, n_rows in [(model.partial_fit, len(TEXTS)), (model.fit, len(TEXTS) - 1)]:
        go_on(TEXTS[:n_rows], LABELS[:n_rows])
        assert trained[:8] == [*"01234567"]
    with pytest.warns(UserWarning, match="no effect"):
        model.set_params(n_tuned_layers=1).fit(TEXTS, LABELS)
    assert trained == [*"234567"]
    fit(tmp_path, callbacks=[Watcher()], max_epochs=1, n_tuned_layers=None)
    assert trained[:8] == [*"01234567"]
    fit(tmp_path, callbacks=[Watcher(), Freezer("encoder.*")]).partial_fit(TEXTS, LABELS)
    assert trained == []


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_skipping_the_padding_changes_no_state_or_gradient(kind, tmp_path):
    sizes = SMALL | {"num_hidden_layers": 2, "intermediate_size": 16}
    layer = TokenStates(build(tmp_path, kind, byte_tokenizer("$A"), **sizes), dropout=0.0)
    mask = torch.arange(7) < torch.tensor([[7], [1], [4]])
    ids = (torch.arange(21).view(3, 7) + 5).where(mask, layer.model.config.pad_token_id)
    weights = [*layer.model.encoder.parameters()]
    results = []
    for states in (layer(ids, mask), encode_bert(layer, ids, mask)):
        results.append([states[mask], *torch.autograd.grad(states[mask].pow(3).sum(), weights)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
    with torch.no_grad():
        for _ in range(2):
            states = encode_bert(layer, ids, mask)[mask]
            torch.testing.assert_close(states, layer(ids, mask)[mask], atol=1e-4, rtol=1e-4)
            weights[4].data.mul_(30)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(
            encode_bert(layer, ids, mask)[mask], layer(ids, mask)[mask], atol=0.1, rtol=0.1
        )


@pytest.mark.parametrize(
    ("kind", "template", "sizes"),
    [
        ("t5", "$A [SEP]", {"d_ff": 16, "d_kv": 8, "num_decoder_layers": 1}),
        ("xlnet", "$A [SEP] [CLS]", {"d_inner": 16, "d_head": 8, "d_model": 16}),
        ("gpt2", "$A", {"eos_token_id": 3, "bos_token_id": 3}),
        ("mpnet", "[CLS] $A [SEP]", {"intermediate_size": 16}),
        ("distilbert", "[CLS] $A [SEP]", {"hidden_dim": 16}),
    ],
)
def test_other_architectures_are_tuned_saved_and_seeded(kind, template, sizes, tmp_path):
    build(tmp_path, kind, byte_tokenizer(template), **SMALL, **sizes)
    texts, generator = ["the match", "", "today " * 50], torch.get_rng_state()
    model = fit(tmp_path)
    assert torch.equal(torch.get_rng_state(), generator)
    together = pickle.loads(pickle.dumps(model)).predict_proba(texts)
    assert_same(together, np.vstack([model.predict_proba([text]) for text in texts]))


def test_explain_and_compare_take_it(encoder_folder):
    model = make_recipe("encoder", clf__encoder=encoder_folder, clf__max_epochs=1)
    [explanation] = explain(model.fit(TEXTS, LABELS), ["the goal today"], label="sport")
    assert explanation.top(1)[0].text == "goal"
    assert "tuned" in str(compare(TEXTS, LABELS, {"tuned": model, "svm": "tfidf-svm"}, cv=2))


@pytest.mark.parametrize(
    ("texts", "device", "tuned", "expected"),
    [
        (["a café in town", "ok", "123"], "cpu", True, "all-MiniLM-L6-v2"),
        (["a good film"], "cuda", True, "all-mpnet-base-v2"),
        (["这个iPhone很好"], "cpu", True, "bert-base-chinese"),
        (["这个iPhone很好"], "cpu", False, "multilingual"),
        (["很好", "good"], "cpu", True, "multilingual"),
        (["je veux annuler ma commande", "le colis est en retard"], "cpu", True, "multilingual"),
        (["Wo ist mein Paket?", "Die Rechnung ist falsch"], "cpu", False, "multilingual"),
        (["mi tarjeta no funciona", "quiero cancelar el pedido"], "cpu", True, "multilingual"),
        (["saya tidak bisa masuk", "kartu saya sudah hilang"], "cpu", True, "multilingual"),
        (["where is my card", "ik wil mijn geld terug"], "cpu", True, "multilingual"),
        (["car rental", "used car price", "car wash", "play despacito"], "cpu", True, "all-MiniLM"),
        (
            ["set alarm", "die hard", "café menu", "pour over", "flights to LA"],
            "cpu",
            True,
            "all-Mini",
        ),
        (["хороший фильм"], "cuda", True, "multilingual"),
    ],
)
def test_auto_follows_language_and_device(texts, device, tuned, expected, monkeypatch, capsys):
    monkeypatch.setattr(choice, "is_downloaded", lambda _: False)
    name = choice.resolve_encoder("auto", texts, torch.device(device), similarity=not tuned)
    assert expected in name
    assert name in (said := capsys.readouterr().err) and "MB to download" in said
    monkeypatch.setattr(choice, "is_downloaded", lambda _: True)
    choice.resolve_encoder("auto", texts, torch.device(device), similarity=not tuned)
    assert not capsys.readouterr().err


@pytest.mark.slow
def test_without_the_hub_the_error_gives_the_ways_round(tmp_path):
    code = """if True:
        import sktext
        try:
            sktext.EncoderClassifier().fit(["good", "bad"], [1, 0])
        except OSError as error:
            print(error)"""
    said = run_python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)).stdout
    assert all(way in said for way in ("HF_ENDPOINT", "--local-dir", "nb-svm"))


def test_progress_gives_the_time_left(encoder_folder, monkeypatch, capsys):
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_LINES", 0)
    fit(encoder_folder, unlabelled=NEW_TEXTS, verbose=1)
    said = capsys.readouterr().err
    assert "epoch   1  step 2 of 2  about 0:00:00 left" in said
    assert "reading  step 1 of 1  at most 0:00:00 left" in said
