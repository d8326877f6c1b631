import os
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from sktext import (
    JiebaTokenizer,
    LogisticClassifier,
    OpenSetClassifier,
    TfidfWeighter,
    compare,
    make_recipe,
    write_report,
)
from sktext.evaluation.report.wording import verdict
from sktext.evaluation.scores import Outcomes, evaluate, interval, paired_p_value, tabulate
from tests.support import make_corpus, make_multilabel_corpus, make_noisy_corpus, shrink

TEXTS, LABELS = make_noisy_corpus(120)
FITS = []


class Spy(TransformerMixin, BaseEstimator):
    """Notes the rows of each fit, and stops at the one that it is told to."""

    stop_at = None

    def fit(self, X, y=None):
        if len(FITS) == Spy.stop_at:
            raise KeyboardInterrupt
        FITS.append(len(X))
        return self

    def transform(self, X):
        return X


@pytest.fixture(autouse=True)
def _forget_fits():
    FITS.clear()


def spied(C):
    return make_pipeline(JiebaTokenizer(), Spy(), TfidfWeighter(), LogisticClassifier(C))


def test_scores_are_those_of_scikit_learn_on_the_same_folds(capsys):
    models = {"ours": make_recipe("nb-svm"), "plain": make_pipeline(TfidfVectorizer(), LinearSVC())}
    table = compare(TEXTS, LABELS, models, cv=3, metric="balanced_accuracy")
    assert "fold 3 of 3, plain" in capsys.readouterr().err
    assert table["balanced_accuracy"].is_monotonic_decreasing and table["p_value"].iloc[0] == 1
    for name, row in table.iterrows():
        found = cross_val_predict(models[name], TEXTS, LABELS, cv=table.details.folds)
        assert row["accuracy"] == pytest.approx(np.mean(found == LABELS))
        assert row["macro_f1"] == pytest.approx(f1_score(LABELS, found, average="macro"))
        assert row["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(LABELS, found))
        assert row["macro_f1_low"] < row["macro_f1"] < row["macro_f1_high"]
        assert min(row[["fit_seconds", "rows_per_second", "megabytes"]]) > 0


def test_shuffled_labels_on_doubled_rows_score_chance():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(400, size=6)) for _ in range(200)]
    labels = rng.permutation(np.arange(200) % 2)
    X, y = texts + [text.upper() + " " for text in texts], np.tile(labels, 2)
    memoriser = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(1))
    assert np.mean(cross_val_predict(memoriser, X, y) == y) > 0.95
    models = ["tfidf-svm", "nb-svm", shrink(make_recipe("textcnn")), memoriser]
    table = compare(X, y, models, cv=3, verbose=0)
    assert table["accuracy"].between(0.38, 0.62).all()


def test_groups_and_the_copies_that_link_them_stay_in_one_fold():
    texts, groups = [TEXTS[-1], *TEXTS[1:]], np.arange(120) // 6
    for train, held in compare(texts, LABELS, "nb-svm", groups=groups, verbose=0).details.folds:
        assert not set(groups[train]) & set(groups[held])
        assert (0 in held) == (119 in held)


@pytest.mark.parametrize(
    "cv",
    [
        StratifiedKFold(3, shuffle=True, random_state=0),
        GroupKFold(3),
        ShuffleSplit(3, test_size=0.4, random_state=0),
        TimeSeriesSplit(2),
        [(np.arange(120) < 80, list(range(80, 120)))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_splitter_gives_the_folds(cv):
    groups = np.arange(120) // 7 if isinstance(cv, GroupKFold) else None
    model, texts = make_recipe("nb-svm"), np.array(TEXTS, dtype=object)
    table = compare(TEXTS, LABELS, model, cv=cv, groups=groups, verbose=0)
    right = [
        model.fit(texts[train], LABELS[train]).predict(texts[test]) == LABELS[test]
        for train, test in check_cv(cv).split(texts, LABELS, groups)
    ]
    (row,) = table.itertuples()
    assert row.accuracy == pytest.approx(np.concatenate(right).mean())
    assert row.accuracy_low < row.accuracy < row.accuracy_high
    outcomes = table.details.outcomes["nb-svm"]
    assert (outcomes.classes[outcomes.truth.argmax(axis=1)] == LABELS[table.details.rows]).all()


def test_a_splitter_that_parts_duplicates_warns():
    X, y = TEXTS + [text.upper() for text in TEXTS[:7]], [*LABELS, *LABELS[:7]]
    with pytest.warns(UserWarning, match="tests 14 rows .* cv=5"):
        compare(X, y, "nb-svm", cv=KFold(2), verbose=0)
    for cv in (5, StratifiedGroupKFold(2)):
        for _, held in compare(X, y, "nb-svm", cv=cv, verbose=0).details.folds:
            assert (np.isin(range(7), held) == np.isin(range(120, 127), held)).all()


def test_the_cache_tells_folds_apart_by_their_training_rows(tmp_path):
    for n_rows in (40, 80):
        compare(TEXTS, LABELS, spied(1), cv=[(range(n_rows), range(80, 120))], cache=tmp_path)
    assert FITS == [40, 80]


def test_a_report_on_some_rows_keeps_their_numbers(tmp_path):
    texts, labels = make_corpus(90)
    labels[77] = labels[76]
    table = compare(texts, labels, "nb-svm", cv=[(range(60), range(60, 90))], verbose=0)
    write_report(table, tmp_path / "report.html")
    page = re.sub(r"<[^>]*>|\s", "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert re.search(r"78moneysport[\d.]+" + "".join(texts[77].split()), page)


def test_a_step_that_works_in_place_changes_no_other_model():
    def model(*steps):
        return make_pipeline(TfidfVectorizer(), *steps, LogisticClassifier(random_state=0))

    scaled = model(StandardScaler(with_mean=False, copy=False))
    alone, after = (
        compare(TEXTS, LABELS, models, cv=2, verbose=0).details.outcomes["b"].probabilities
        for models in ({"b": model()}, {"a": scaled, "b": model()})
    )
    np.testing.assert_allclose(alone, after)


def test_an_edited_word_list_or_a_damaged_file_is_not_resumed_from(tmp_path, capsys):
    def is_cached():
        model = make_recipe("nb-svm", tok__stop_words=tmp_path / "words")
        compare(TEXTS, LABELS, model, cv=2, cache=tmp_path)
        return "(cached)" in capsys.readouterr().err

    (tmp_path / "words").write_text("the")
    assert [is_cached(), is_cached()] == [False, True]
    (tmp_path / "words").write_text("bank")
    assert not is_cached()
    for file in tmp_path.glob("*.trial"):
        file.write_bytes(b"")
    assert not is_cached()


def test_equal_steps_are_fitted_once_a_fold_and_texts_tokenised_once(monkeypatch):
    cut, sizes = JiebaTokenizer._tokenize, []
    monkeypatch.setattr(
        JiebaTokenizer,
        "_tokenize",
        lambda self, texts: sizes.append(len(texts)) or cut(self, texts),
    )
    table = compare(TEXTS, LABELS, [spied(1), spied(2)], cv=3, verbose=0)
    assert [len(fold.train) for fold in table.details.folds] == FITS
    assert [size for size in sizes if size > 1] == [120]


def test_a_failure_is_reported_and_the_others_go_on():
    models = {"broken": make_recipe("nb-svm", clf__C=-1), "sound": "nb-svm"}
    with pytest.warns(UserWarning, match="broken failed"):
        table = compare(TEXTS, LABELS, models, cv=2, verbose=0)
    assert table.index.tolist() == ["sound", "broken"]
    assert "C must be" in table["error"]["broken"] and table["accuracy"]["sound"] > 0.6


def test_an_interrupted_run_resumes_and_other_data_does_not(tmp_path, monkeypatch):
    def run(labels=LABELS):
        return compare(TEXTS, labels, [spied(1)], cv=3, cache=tmp_path, verbose=0)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Spy, "stop_at", 2)
        run()
    resumed = run()
    assert len(FITS) == 3
    pd.testing.assert_frame_equal(run(), resumed)
    run(LABELS[::-1])
    assert len(FITS) == 6


def test_the_cache_is_private_and_holds_no_text(tmp_path):
    def run():
        models = [make_pipeline(CountVectorizer(), LinearSVC(random_state=0)), "nb-svm"]
        return compare(texts, LABELS, models, cv=2, cache=tmp_path / "folds", verbose=0)

    texts = [f"{text} swordfish" for text in TEXTS]
    first, resumed, files = run(), run(), list((tmp_path / "folds").iterdir())
    assert len(files) == 4 and not any(b"swordfish" in file.read_bytes() for file in files)
    if os.name == "posix":
        assert [p.stat().st_mode & 0o777 for p in (files[0].parent, *files)] == [0o700] + [
            0o600
        ] * 4
    pd.testing.assert_frame_equal(first, resumed)
    before, after = (t.details.models["nb-svm"].predict_proba(texts) for t in (first, resumed))
    np.testing.assert_allclose(before, after)


def test_a_class_that_only_the_model_has_is_scored_as_evaluate_scores_it(tmp_path):
    model = OpenSetClassifier(make_recipe("nb-svm"), known_recall=0.7, random_state=0)
    model.fit(*make_noisy_corpus(90, seed=5))
    expected, models = tabulate(evaluate(model, TEXTS, LABELS)), [FrozenEstimator(model), "nb-svm"]
    assert "other" in expected["classes"]
    for _ in ("fitted", "cached"):
        table = compare(TEXTS, LABELS, dict(enumerate(models)), cv=2, cache=tmp_path, verbose=0)
        for metric in ("accuracy", "macro_f1"):
            assert table[metric]["0"] == pytest.approx(expected[metric])
    write_report(table, tmp_path / "report.html")


def test_several_labels_and_titles():
    texts, labels = make_multilabel_corpus()
    X = pd.DataFrame({"title": texts, "text": "今天"}, index=range(90, 0, -1))
    plain = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(3))
    assert compare(X, labels, ["tfidf-svm", plain], cv=3, verbose=0)["micro_f1"].min() > 0.75


def test_the_verdict_tells_a_real_lead_from_a_tie():
    texts, labels = make_corpus(90)
    table = compare(texts, labels, ["nb-svm", DummyClassifier()], cv=3, verbose=0)
    assert "more than chance" in verdict(table, "accuracy")
    table = compare(texts, labels, {"a": "nb-svm", "b": "nb-svm"}, cv=3, verbose=0)
    assert "cannot tell it from b" in verdict(table, "accuracy")


def outcomes_of(right):
    return Outcomes.from_codes(np.arange(2), np.ones(len(right), int), np.asarray(right, int))


def test_the_paired_test_is_mcnemars():
    first, second = outcomes_of([1] * 90 + [0] * 10), outcomes_of([0] * 18 + [1] * 82)
    found = paired_p_value(first, second, "accuracy", np.arange(100), np.random.default_rng(0))
    assert found == pytest.approx(binomtest(18, 28).pvalue, abs=0.03)


def test_copies_do_not_narrow_an_interval():
    right, rng = np.arange(100) < 70, np.random.default_rng(0)
    once = interval(outcomes_of(right), "accuracy", np.arange(100), rng)
    copied = interval(outcomes_of(right.repeat(9)), "accuracy", np.arange(100).repeat(9), rng)
    assert once == pytest.approx((0.605, 0.785), abs=0.02) and copied == pytest.approx(
        once, abs=0.02
    )


@pytest.mark.parametrize("metric", ["macro_f1", "balanced_accuracy"])
def test_a_rare_class_is_in_every_resample(metric):
    truth = np.repeat([0, 1, 2], [200, 200, 2])
    chosen = np.where(np.arange(402) % 20 == 0, 1 - truth % 2, truth % 2)
    outcomes = Outcomes.from_codes(np.arange(3), truth, chosen)
    # Two classes score 0.95, give or take 0.021, and the third scores 0.
    expected = np.array([0.95 - 0.021, 0.95 + 0.021]) * 2 / 3
    found = interval(outcomes, metric, np.arange(402), np.random.default_rng(0))
    assert found == pytest.approx(expected, abs=0.005)


def test_an_interval_over_many_rare_classes_surrounds_its_score():
    truth, rng = np.arange(900) // 3, np.random.default_rng(0)
    chosen = np.where(rng.random(900) < 0.6, truth, rng.permutation(truth))
    outcomes = Outcomes.from_codes(np.arange(300), truth, chosen)
    low, high = interval(outcomes, "macro_f1", np.arange(900), rng)
    assert (low + high) / 2 == pytest.approx(outcomes.score("macro_f1"), abs=0.003)
    assert 0.04 < high - low < 0.08


@pytest.mark.parametrize(
    ("options", "message", "remedy"),
    [
        ({"y": [0] * 119 + [1]}, "class 1, .* more distinct", {"y": [0] * 118 + [1] * 2}),
        ({"y": np.arange(120) // 60, "cv": KFold(2)}, "let cv be a number", {"cv": 2}),
        ({"cache": __file__}, "must be a folder", {"cache": "folder"}),
        ({"cv": 1}, "at least 2", {"cv": 2}),
        ({"cv": "5"}, r"KFold\(5\)", {"cv": KFold(5)}),
        ({"cv": [(range(120), [])]}, "both of its sides", {"cv": [(range(99), range(99, 120))]}),
        ({"metric": "auc"}, "macro_f1", {"metric": "macro_f1"}),
        ({"models": []}, "Name at least one", {"models": ["nb-svm"]}),
        ({"models": [3]}, "or classifiers", {"models": [DummyClassifier()]}),
        ({"groups": [1, 2]}, "one value for each", {"groups": range(120)}),
        ({"groups": [None, *range(119)]}, "even if its own", {"groups": [-1, *range(119)]}),
        ({"groups": [0] * 120}, "or add rows", {"groups": [0] * 60 + [1] * 60}),
        ({"groups": [0, 1] * 60, "cv": 5}, "Lower cv", {"cv": 2}),
    ],
)
def test_mistakes_name_a_remedy_that_works(options, message, remedy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"y": LABELS, "models": "nb-svm", "cv": 2} | options
    with pytest.raises(ValueError, match=message):
        compare(TEXTS, **options)
    assert compare(TEXTS, **options | remedy)["error"].tolist() == [""]


def test_a_cached_fold_that_comes_first_under_another_seed_has_its_model(tmp_path):
    for seed in range(4):
        options = {"cv": 3, "groups": np.arange(120) // 40, "cache": tmp_path}
        table = compare(TEXTS, LABELS, ["nb-svm"], random_state=seed, **options)
        assert table["megabytes"].iloc[0] > 0.001
