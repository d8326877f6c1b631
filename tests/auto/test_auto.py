import gc
import pickle
import shutil
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from sktext import (
    AutoTextClassifier,
    BertEmbedder,
    EncoderClassifier,
    FewShotClassifier,
    TextAnalyzer,
    TfidfWeighter,
    Word2VecEmbedder,
    compare,
    explain,
    list_candidates,
    make_recipe,
)
from sktext.auto import blending, scheduler
from sktext.auto.blending import Blend, fit_blend
from sktext.evaluation.scores import evaluate, tabulate
from sktext.system.clock import Clock, shared_interruption
from tests.support import (
    FILLER,
    TOPICS,
    assert_same,
    make_corpus,
    make_multilabel_corpus,
    make_noisy_corpus,
    shrink,
)

NEW_TEXTS, NEW_LABELS = make_corpus(60, seed=1)


def auto(**params):
    return AutoTextClassifier(**{"random_state": 0, "device": "cpu"} | params)


_SECONDS = [0.0]


@pytest.fixture
def seconds(monkeypatch):
    """A clock that only the test moves, so that none depends on real time."""
    _SECONDS[0] = 0.0
    monkeypatch.setattr(Clock, "elapsed", property(lambda _: _SECONDS[0]))
    return _SECONDS


@pytest.fixture
def keep_all(monkeypatch):
    monkeypatch.setattr(blending, "fit_blend", lambda s, *_: Blend(np.ones(len(s)), np.zeros(3)))


class Costly(ClassifierMixin, BaseEstimator):
    def __init__(self, seconds_a_row, per_class=False):
        self.seconds_a_row, self.per_class = seconds_a_row, per_class

    def fit(self, X, y):
        self.model_ = make_pipeline(CountVectorizer(analyzer="char"), MultinomialNB()).fit(X, y)
        self.classes_ = self.model_.classes_
        _SECONDS[0] += self.seconds_a_row * len(X) * (len(self.classes_) if self.per_class else 1)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


def test_probabilities_are_honest_and_the_leaderboard_lists_the_members():
    model = auto().fit(*make_noisy_corpus(450))
    texts, labels = make_noisy_corpus(3_000, seed=1)
    scores, confidence = (
        tabulate(evaluate(model, texts, labels)),
        model.predict_proba(texts).max(axis=1),
    )
    assert scores["accuracy"] > 0.76 and scores["calibration_error"] < 0.08
    assert confidence.mean() == pytest.approx(scores["accuracy"], abs=0.02)
    board = model.leaderboard_.drop("blend")
    assert board["weight"].sum() == pytest.approx(1)
    assert set(board.index[board["weight"] > 0]) == {member["name"] for member in model.members_}
    assert (board["note"] == "adds nothing").any()


def test_doubled_rows_do_not_flatter_the_leaderboard():
    texts, labels = make_corpus(200)
    labels = np.random.default_rng(0).permutation(labels)
    assert auto().fit(texts * 2, np.tile(labels, 2)).leaderboard_["accuracy"].max() < 0.48


def test_replies_under_one_title_do_not_flatter_the_leaderboard():
    X = pd.DataFrame({"title": [f"re t{n // 3}" for n in range(450)], "text": make_corpus(450)[0]})
    labels = np.random.default_rng(0).integers(2, size=150).repeat(3)
    assert auto().fit(X, labels).leaderboard_["accuracy"].max() < 0.65


@pytest.mark.parametrize("has_validation", [False, True])
@pytest.mark.parametrize("make", [make_corpus, make_multilabel_corpus])
def test_networks_and_an_encoder_can_join(make, has_validation, encoder_folder, keep_all):
    listed = list_candidates(make(2_001)[0], encoder=encoder_folder, device="cpu")
    wanted = ["words svm", "encoder", "encoder logistic", "vectors svm", "textcnn", "bilstm"]
    candidates = {name: shrink(listed[name], encoder_folder) for name in wanted}
    validation = (
        dict(zip(["X_val", "y_val"], make(30, seed=2), strict=True)) if has_validation else {}
    )
    model = auto(candidates=candidates).fit(*make(90), **validation, unlabelled=NEW_TEXTS)
    assert [member["name"] for member in model.members_] == wanted
    assert has_validation == (set(model.leaderboard_["held_out_rows"]) == {30})
    assert len(model.members_[-1]["models"]) == (1 if has_validation else 5)
    assert model.score(*make(60, seed=1)) > 0.8
    reloaded = pickle.loads(pickle.dumps(model))
    assert_same(reloaded.predict_proba(NEW_TEXTS), model.predict_proba(NEW_TEXTS))


def test_word_vectors_learn_from_unlabelled_texts_which_are_not_saved(keep_all):
    candidates = {"vectors": shrink(list_candidates(make_corpus(500)[0])["vectors svm"])}
    model = auto(candidates=candidates).fit(
        *make_corpus(), unlabelled=["zebra grazes", "a zebra"] * 5
    )
    [vectors] = [s for s in model.members_[0]["steps"] if isinstance(s, Word2VecEmbedder)]
    assert "zebra" in vectors.vocabulary_ and b"zebra grazes" not in pickle.dumps(model)
    with pytest.warns(UserWarning, match="None of the models that were tried learns"):
        auto(candidates=["nb-svm"]).fit(*make_corpus(), unlabelled=NEW_TEXTS)


def test_only_word_vectors_read_unlabelled_texts_and_no_more_than_time_allows(seconds):
    def cut(texts):
        seconds[0] += len(texts) / 100
        return [text.split() for text in texts]

    listed = list_candidates(make_corpus(500)[0], tokenizer=FunctionTransformer(cut))
    candidates = {name: shrink(listed[name]) for name in ("words svm", "vectors svm")}
    seconds[0], model = 0, auto(time_limit=100, candidates=candidates)
    board = model.fit(*make_corpus(), unlabelled=NEW_TEXTS * 500).leaderboard_
    assert "unlabelled=6" in board["note"]["vectors svm"] and seconds[0] < 30
    # Each one's time includes that of the steps that it was the first to need.
    assert board["fit_seconds"]["words svm"] == pytest.approx(0.6)


def test_a_classifier_gets_unlabelled_texts_through_its_steps():
    class Counting(MultinomialNB):
        def fit(self, X, y, unlabelled=None):
            self.shape_ = unlabelled.shape
            return super().fit(X, y)

    model = auto(candidates={"own": make_pipeline(TfidfWeighter(), Counting())})
    fitted = model.fit(*make_corpus(), unlabelled=NEW_TEXTS[:7]).named_estimators_["own"]
    assert fitted.shape_ == (7, fitted.n_features_in_)


def test_any_classifier_can_be_a_candidate_and_compare_takes_the_same(keep_all):
    own = make_pipeline(CountVectorizer(analyzer="char"), MultinomialNB())
    candidates = {"own": own, "recipe": "fast", "listed": list_candidates(NEW_TEXTS)["words svm"]}
    texts, labels = make_corpus()
    table = pd.DataFrame({"title": "", "text": texts})
    model = auto(candidates=candidates).fit(table, labels)
    assert set(model.leaderboard_.index) == {"blend", *candidates}
    assert model.leaderboard_["accuracy"].min() > 0.9 and model.leaderboard_["latency_ms"].min() > 0
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9
    assert compare(table, labels, candidates, cv=2, verbose=0)["accuracy"].min() > 0.9


def test_the_name_auto_stands_for_the_default_candidates():
    texts, labels = make_corpus()
    board = auto(candidates=["fast", "auto"]).fit(texts, labels).leaderboard_
    assert set(board.index) == {"blend", "fast", *list_candidates(texts)}
    board = auto(candidates={"usual": "auto"}).fit(texts, labels).leaderboard_
    assert set(board.index) == {"blend", *list_candidates(texts)}
    with pytest.raises(ValueError, match="Name 'auto', or use list_candidates"):
        auto(candidates=[auto(time_limit=5)]).fit(texts, labels)


def test_a_step_that_reads_labels_never_sees_the_held_out_ones():
    texts = [f"own{n} common" for n in range(200)]
    labels = np.random.default_rng(0).integers(2, size=200)
    leaky = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=100), MultinomialNB())
    assert auto(candidates=[leaky]).fit(texts, labels).leaderboard_["accuracy"].max() < 0.65


def test_a_candidate_that_fails_is_left_out_unless_it_is_the_only_one():
    broken = make_recipe("nb-svm", clf__C=-1)
    for candidates in ({"a": "tfidf-svm", "b": broken}, {"b": broken, "a": "tfidf-svm"}):
        with pytest.warns(UserWarning, match="b failed, and is left out.*C must be"):
            model = auto(candidates=candidates).fit(*make_corpus())
        assert "C must be" in model.leaderboard_["note"]["b"]
    with pytest.raises(ValueError, match="C must be"):
        auto(candidates=[broken]).fit(*make_corpus())
    with pytest.raises(ValueError, match="predict_proba"):
        auto(candidates=[LinearSVC()]).fit(*make_corpus())


class Failing(Costly):
    def fit(self, X, y):
        if _SECONDS[0]:
            raise MemoryError
        return super().fit(X, y)


def test_a_later_fit_that_fails_leaves_the_earlier_one(seconds):
    with pytest.warns(UserWarning, match="Failing is kept, but a later fit failed. MemoryError"):
        model = auto(candidates=[Failing(0.01)]).fit(*make_corpus())
    assert model.leaderboard_.index.tolist() == ["blend", "Failing"]
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9


def test_features_and_models_that_are_done_with_are_let_go(seconds):
    matrices, models, alive = [], [], []

    class Slow(MultinomialNB):
        def fit(self, X, y):
            seconds[0] += 60
            matrices.append(weakref.ref(X))
            models.append(weakref.ref(self))
            return super().fit(X, y)

    class Looking(Costly):
        def fit(self, X, y):
            gc.collect()
            alive.append([sum(ref() is not None for ref in refs) for refs in (matrices, models)])
            return super().fit(X, y)

    candidates = {
        "slow": make_pipeline(TfidfWeighter(), Slow()),
        "next": make_pipeline(TextAnalyzer("texts"), Looking(0)),
    }
    auto(time_limit=400, candidates=candidates).fit(*make_corpus())
    assert alive[-1] == [0, 1]


def test_columns_join_the_blend_and_explain_shows_their_part():
    def table(seed):
        labels = np.random.default_rng(seed).integers(2, size=200)
        return pd.DataFrame({"text": make_corpus(200, seed)[0], "stars": 1 + 4 * labels}), labels

    model, (X, y) = auto(columns=["stars"]).fit(*table(0)), table(1)
    assert model.score(X, y) == 1
    [column] = explain(model, X[:1])[0].columns
    assert column.name == "stars" and column.weight > 1
    with pytest.raises(ValueError, match="price"):
        auto(columns=["price"]).fit(X, y)
    with pytest.raises(ValueError, match="none named columns"):
        auto(columns=["stars"], candidates={"columns": "nb-svm"}).fit(X, y)


def test_processes_give_the_same_model(monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_WORTH_A_PROCESS", 0)
    one, two = (auto(candidates=["nb-svm"], n_jobs=n).fit(*make_noisy_corpus(200)) for n in (1, 2))
    assert_same(one.predict_proba(NEW_TEXTS), two.predict_proba(NEW_TEXTS))


def test_a_slow_blend_is_distilled_to_keep_max_latency(monkeypatch):
    def pretend(_, __, members):
        return sum(1 if member["name"] == "distilled" else 10 for member in members)

    monkeypatch.setattr(AutoTextClassifier, "_measure_latency", pretend)
    texts, labels = make_corpus()
    model = auto(max_latency=5).fit(texts, labels, unlabelled=NEW_TEXTS[:20])
    assert list(model.named_estimators_) == ["distilled"]
    assert model.leaderboard_["note"]["words svm"] == "left out for max_latency"
    assert model.named_estimators_["distilled"].n_training_rows_ == len(texts) + 20
    assert model.named_estimators_["distilled"].teacher is None
    assert pickle.loads(pickle.dumps(model)).score(NEW_TEXTS, NEW_LABELS) > 0.9
    assert "distilled" not in auto(max_latency=500).fit(texts, labels).leaderboard_.index
    assert auto(max_latency=25).fit(texts, labels).leaderboard_["latency_ms"]["blend"] <= 25_000
    with pytest.warns(UserWarning, match="past max_latency=0.5"):
        auto(max_latency=0.5).fit(texts, labels)


def test_a_student_that_fails_leaves_the_quickest_model(monkeypatch):
    monkeypatch.setattr("sktext.DistilledClassifier.fit", lambda *_: 1 / 0)
    model = auto(candidates=["nb-svm"], max_latency=1e-9)
    with pytest.warns(match="past max_latency"), pytest.warns(match="distilled failed"):
        model.fit(*make_corpus())
    assert list(model.named_estimators_) == ["nb-svm"]


def test_time_that_distilling_does_not_need_goes_to_skipped_candidates(seconds):
    candidates = {"first": Costly(0.001), "slow": Costly(0.11)}
    model = auto(time_limit=100, candidates=candidates, max_latency=500).fit(*make_corpus(300))
    assert model.leaderboard_["held_out_rows"]["slow"] > 0 and seconds[0] < 100


class Interrupting(DummyClassifier):
    def fit(self, X, y):
        raise KeyboardInterrupt


def test_ctrl_c_finishes_with_the_best_so_far_and_a_second_stops():
    model = auto(candidates={"first": "nb-svm", "ctrl-c": Interrupting(), "last": "fast"})
    with shared_interruption():
        with pytest.warns(UserWarning, match="finishing with the best so far"):
            model.fit(*make_corpus())
        notes = model.leaderboard_["note"]
        assert (notes["ctrl-c"], notes["last"]) == ("interrupted", "not reached")
        assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9
        # A wrapper's next fit trains its first candidate alone.
        assert model.fit(*make_corpus()).leaderboard_["note"]["ctrl-c"] == "no time"
        with pytest.raises(KeyboardInterrupt), Clock(9).ending_at_ctrl_c(lambda: True):
            raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        auto(candidates=[Interrupting()]).fit(*make_corpus())
    with pytest.raises(KeyboardInterrupt):
        compare(*make_corpus(), [model], verbose=0)


def test_a_first_ctrl_c_while_blending_loses_nothing(monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(blending, "cross_blend", interrupt)
    with pytest.warns(UserWarning, match="finishing with the best so far"):
        model = auto(candidates=["nb-svm"]).fit(*make_corpus())
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9


@pytest.mark.parametrize("as_given", [str, BertEmbedder])
def test_a_fitted_model_follows_an_encoder_that_has_moved(
    as_given, encoder_folder, tmp_path, keep_all
):
    folder = shutil.copytree(encoder_folder, tmp_path / "before")
    model = auto(candidates=["nb-svm"], encoder=as_given(str(folder))).fit(*make_corpus(30))
    saved, expected = pickle.dumps(model), model.predict_proba(NEW_TEXTS)
    moved = folder.rename(tmp_path / "after")
    model = pickle.loads(saved).set_params(encoder=moved, device="cpu")
    assert "few-shot" in model.named_estimators_
    assert_same(model.predict_proba(NEW_TEXTS), expected)


def test_titles_count_apart_from_bodies():
    def frame(n_rows, seed):
        titles, labels = make_corpus(n_rows, seed)
        bodies = np.random.default_rng(seed).permutation(titles)
        return pd.DataFrame({"title": titles, "text": bodies}), labels

    assert auto().fit(*frame(150, 0)).score(*frame(90, 1)) > 0.95


def test_a_target_metric_favours_the_rare_class():
    texts, labels = ["rare or not"] * 40 + ["usual"] * 360, [1, 0, 0, 0] * 10 + [0] * 360
    texts = [f"{text} {row}" for row, text in enumerate(texts)]
    plain, aimed = (auto(metric=m).fit(texts, labels) for m in ("accuracy", "balanced_accuracy"))
    new, truth = ["rare or not", "usual"], [1, 0]
    assert [balanced_accuracy_score(truth, m.predict(new)) for m in (plain, aimed)] == [0.5, 1]


def test_it_skips_what_it_has_no_time_for_and_goes_on(seconds):
    costs = {"first": 0.01, "too slow": 1, "slow": 0.1, "last": 0.01}
    candidates = {name: Costly(cost) for name, cost in costs.items()}
    board = auto(time_limit=100, candidates=candidates).fit(*make_corpus(300)).leaderboard_
    assert board["note"]["too slow"] == "no time"
    assert board["held_out_rows"]["first"] > board["held_out_rows"]["slow"] > 0
    assert board["held_out_rows"]["last"] > 0 and 70 < seconds[0] < 100


def test_it_warns_when_even_the_cheapest_model_is_late(seconds):
    model = auto(time_limit=1, candidates={"first": Costly(0.1), "second": Costly(0.1)})
    with pytest.warns(UserWarning, match="cheapest model alone"):
        model.fit(*make_corpus())
    assert list(model.named_estimators_) == ["first"]
    assert model.score(NEW_TEXTS, NEW_LABELS) > 0.9
    assert model.set_params(time_limit=500).fit(*make_corpus()).leaderboard_["held_out_rows"].all()


def test_a_trial_on_a_few_classes_shows_the_cost_of_many(seconds):
    texts, labels = [f"word{n % 100} other{n}" for n in range(500)], np.arange(500) % 100
    candidates = {"first": Costly(0.001), "one-vs-rest": Costly(0.004, per_class=True)}
    model = auto(time_limit=40, candidates=candidates).fit(texts, labels)
    assert model.leaderboard_["note"]["one-vs-rest"] == "no time" and seconds[0] < 10


@pytest.fixture
def slow_encoder(seconds, encoder_folder, monkeypatch):
    """It reads 75 characters a second, trains at a quarter of that, and notes each fit's rows."""
    sizes, real_fit, real_predict = [], EncoderClassifier.fit, EncoderClassifier.predict_proba

    def read(self, X):
        seconds[0] += sum(len(text[: self.max_length]) for text in X) / 75
        return [text[:9] for text in X]

    def fit(self, X, y, unlabelled=None):
        for _ in range(4 * (5 if self.max_epochs == "auto" else self.max_epochs) - 1):
            read(self, X)
        sizes.append(len(X))
        return real_fit(self, read(self, X), y)

    monkeypatch.setattr(EncoderClassifier, "fit", fit)
    monkeypatch.setattr(
        EncoderClassifier, "predict_proba", lambda m, X: real_predict(m, read(m, X))
    )
    return EncoderClassifier(encoder=encoder_folder), sizes


@pytest.mark.parametrize(
    ("time_limit", "note"),
    [(9_000, ""), (3_500, "max_length=128"), (800, "max_length=64, max_epochs=2")],
)
def test_short_of_time_an_encoder_reads_less(time_limit, note, slow_encoder):
    texts, labels = ["面条股票好"[n % 5] * 290 + f"{n:>10}" for n in range(100)], [0, 1] * 50
    model = auto(time_limit=time_limit, candidates=[slow_encoder[0]])
    assert model.fit(texts, labels).leaderboard_["note"]["EncoderClassifier"] == note
    assert model.leaderboard_["fit_seconds"]["blend"] < time_limit


def test_an_encoder_with_no_time_for_an_epoch_trains_on_fewer_rows(slow_encoder):
    (encoder, sizes), texts = slow_encoder, [f"{n:>30}" for n in range(1_000)]
    model = auto(time_limit=600, candidates={"svm": make_recipe("nb-svm"), "encoder": encoder})
    board = model.fit(texts, [0, 1] * 500).leaderboard_
    assert board["held_out_rows"]["encoder"] > 0 and "% of the rows" in board["note"]["encoder"]
    assert 200 < max(sizes) < 350 and 450 < board["fit_seconds"]["blend"] < 600


@pytest.mark.parametrize(("time_limit", "note"), [(1_700, "epochs=5"), (700, "no time")])
def test_word_vectors_get_three_passes_or_none(time_limit, note, seconds, monkeypatch, keep_all):
    def fit_transform(self, X, y=None, unlabelled=None):
        seconds[0] += len(X) * self.epochs / 10
        return real(self, X)

    real, listed = Word2VecEmbedder.fit_transform, list_candidates(make_corpus(500)[0])
    monkeypatch.setattr(Word2VecEmbedder, "fit_transform", fit_transform)
    model = auto(
        time_limit=time_limit, candidates={k: listed[k] for k in ("nb-svm", "vectors svm")}
    )
    board = model.fit(*make_corpus(1_000)).leaderboard_
    assert board["note"]["vectors svm"] == note
    assert note != "no time" or seconds[0] < time_limit / 10


@pytest.mark.parametrize("is_ahead", [True, False])
def test_word_vectors_are_not_learnt_behind_an_encoder_that_leads(is_ahead, encoder_folder):
    listed = list_candidates(make_corpus(2_001)[0], device="cpu")
    encoder = EncoderClassifier(encoder=encoder_folder, max_length=None if is_ahead else 1)
    rival = DummyClassifier() if is_ahead else make_recipe("nb-svm")
    candidates = {"rival": rival, "encoder": encoder, "vectors": shrink(listed["vectors svm"])}
    board = auto(candidates=candidates).fit(*make_corpus(150)).leaderboard_
    assert (board["held_out_rows"]["vectors"] == 0) == is_ahead
    assert (board["note"]["vectors"] == "the encoder knows words better") == is_ahead


def test_with_no_rows_to_hold_out_it_takes_the_likeliest_best(encoder_folder):
    for encoder in (None, encoder_folder):
        model = auto(encoder=encoder).fit(["面条好吃", "股票基金"], ["food", "money"])
        assert [part.encoder for part in model.named_estimators_.values()] == [encoder]
        assert list(model.named_estimators_) == ["few-shot"]


def test_a_blend_weighs_what_helps_and_drops_noise():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=2_000)
    a, b, noise = (s * np.eye(3)[codes] + rng.normal(size=(2_000, 3)) for s in (1, 1, 0))
    weights, _ = fit_blend([a, b[:1_000], noise], codes, np.ones(2_000), lambda: True, np.zeros(3))
    assert weights == pytest.approx([1, 1, 0], abs=0.2) and weights[2] == 0


@pytest.mark.parametrize("n_rows", [6, 12])
def test_a_few_rows_cannot_unseat_the_few_shot_model(n_rows, encoder_folder):
    descriptions = {name: " ".join(words) for name, words in TOPICS.items()}
    pool, test = make_corpus(90, seed=7)[0], make_corpus(150, seed=8)
    for seed in range(2):
        rows = make_noisy_corpus(n_rows, seed)
        model = auto(encoder=encoder_folder, descriptions=descriptions | {"unseen": "nothing"})
        with pytest.warns(UserWarning, match=r"No row has the described \['unseen'\]"):
            model.fit(*rows, unlabelled=pool)
        assert list(model.named_estimators_) == ["few-shot"]
        assert model.leaderboard_.loc["encoder", "note"] == "too few rows to judge it"
        assert model.classes_.tolist() == list(TOPICS) and model.score(*test) > 0.95


def test_with_rows_enough_a_better_model_does_unseat_it():
    # Only the end of a text tells its class, and the few-shot model is not shown that.
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    texts = [f"{'x' * rng.integers(9)} {['甲 乙 丙', '丙 乙 甲'][n]}" for n in labels]
    blind = FewShotClassifier(None, max_unlabelled=0)
    cut = FunctionTransformer(lambda X: [text[:-5] for text in X])
    model = auto(candidates={"few-shot": make_pipeline(cut, blind), "svm": "tfidf-svm"})
    texts = [f"n{row} {text}" for row, text in enumerate(texts)]
    assert model.fit(texts, labels).leaderboard_.loc["svm", "weight"] > 0.6


def test_a_catch_all_of_few_rows_takes_strange_texts_as_the_unlabelled_ones_suggest():
    rng = np.random.default_rng(0)

    def make(n_known, n_strange, seed):
        texts, labels = make_corpus(n_known, seed)
        strange = [f"{text[:2]} {''.join(rng.choice(list('qxzjkv'), 9))}" for text in FILLER * 40]
        return texts + strange[:n_strange], [*labels, *["other"] * n_strange]

    rows, (pool, truth) = make(60, 4, seed=0), make(150, 150, seed=1)
    scores = {}
    for name in ("other", "zebra"):
        labels = [label.replace("other", name) for label in rows[1]]
        model = auto(candidates=["tfidf-logistic", FewShotClassifier(None)])
        model = pickle.loads(pickle.dumps(model.fit(rows[0], labels, unlabelled=pool)))
        scores[name] = model.predict_proba(pool[150:])[:, model.classes_ == name].mean()
        assert model.score(pool[:150], truth[:150]) > 0.85
    assert scores["other"] > scores["zebra"] + 0.05


def test_two_rows_of_each_of_many_classes_are_enough_to_weigh_tuning(encoder_folder):
    texts = make_corpus(90)[0]
    model = auto(encoder=encoder_folder).fit(texts, np.arange(90) // 2)
    assert model.leaderboard_.loc[["few-shot", "encoder"], "held_out_rows"].min() >= 40


def test_the_time_limit_comes_first():
    assert AutoTextClassifier(900).time_limit == 900


def test_beside_an_encoder_few_rows_still_use_the_columns(encoder_folder):
    labels = np.random.default_rng(0).choice(["x", "y"], 100)
    table = pd.DataFrame({"text": make_corpus(100)[0], "shop": labels})
    model = auto(encoder=encoder_folder, columns=["shop"]).fit(table[:36], labels[:36])
    assert model.score(table[36:], labels[36:]) > 0.9


def test_many_rows_try_tuning_however_few_validate(encoder_folder):
    X_val, y_val = make_multilabel_corpus(20, seed=3)
    model = auto(encoder=encoder_folder, descriptions={"food": "tasty"})
    model.fit(*make_multilabel_corpus(130), X_val=X_val, y_val=y_val)
    assert model.leaderboard_.loc["encoder", "held_out_rows"] == 20


def test_tokens_get_no_few_shot_model():
    texts, labels = make_corpus()
    assert "few-shot" not in auto().fit([text.split() for text in texts], labels).leaderboard_.index
