import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from sktext import (
    DistilledClassifier,
    FastClassifier,
    OpenSetClassifier,
    ZeroShotClassifier,
    make_recipe,
)
from sktext.meta.distillation import soften, vary_texts
from tests.support import FILLER, TOPICS, count_topics, make_corpus, make_multilabel_corpus, shrink

TEXTS, LABELS = make_corpus(150)
TEST = make_corpus(60, seed=1)
FEW = ["米饭", "股票", "足球"], list(TOPICS)


class Oracle(ClassifierMixin, BaseEstimator):
    """Knows every topic word, whatever it is fitted on. Its classes are out of order."""

    def __init__(self, doubt=0.01):
        self.doubt = doubt

    def fit(self, X, y, unlabelled=None):
        self.classes_, self.unlabelled_ = np.array(list(TOPICS))[::-1], unlabelled
        Oracle.last = self
        return self

    def predict_proba(self, X):
        counts = count_topics(X["text"] if hasattr(X, "columns") else X)[:, ::-1] + self.doubt
        return counts / counts.sum(axis=1, keepdims=True)


class Spy(FastClassifier):
    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None, soft_targets=None):
        Spy.fits.append((X, soft_targets))
        return super().fit(X, y, sample_weight, X_val, y_val, soft_targets)


@pytest.fixture
def fits():
    Spy.fits = []
    return Spy.fits


STUDENTS = {
    "fast": lambda: None,
    "network": lambda: shrink(make_recipe("textcnn"), max_epochs=12),
    "linear": lambda: make_recipe("nb-svm"),
    "scikit-learn": lambda: make_pipeline(CountVectorizer(), LogisticRegression()),
    "unweighted": lambda: make_pipeline(CountVectorizer(analyzer="char"), KNeighborsClassifier()),
}


@pytest.mark.parametrize("student", STUDENTS)
def test_a_student_learns_what_only_the_teacher_knew(student):
    model = DistilledClassifier(Oracle(), STUDENTS[student](), random_state=0)
    assert model.fit(*FEW, unlabelled=TEXTS).score(*TEST) > 0.85
    assert Oracle.last.unlabelled_ == TEXTS
    assert make_recipe("fast").fit(*FEW).score(*TEST) < 0.8


@pytest.mark.parametrize("student", ["fast", "linear", "scikit-learn"])
def test_a_student_learns_the_teachers_doubt(student):
    model = DistilledClassifier(Oracle(doubt=1), STUDENTS[student](), n_variations=0)
    model.fit(TEXTS)
    # The teacher gives 4 / 6 to a text's topic.
    assert model.predict_proba(TEST[0]).max(axis=1).mean() == pytest.approx(2 / 3, abs=0.1)


@pytest.mark.parametrize("student", ["fast", "linear"])
def test_a_class_that_no_text_gets_stays_a_class(student):
    model = DistilledClassifier(Oracle(), STUDENTS[student]()).fit(["米饭", "面条", "股票", "银行"])
    assert model.student_.classes_.tolist() == model.classes_.tolist() == list(TOPICS)


@pytest.mark.parametrize("student", ["fast", "linear"])
def test_several_labels(student):
    texts, lists = make_multilabel_corpus(150)
    teacher = FrozenEstimator(make_recipe("tfidf-svm").fit(texts, lists))
    model = DistilledClassifier(teacher, STUDENTS[student](), n_variations=0).fit(texts)
    assert model.score(*make_multilabel_corpus(50, seed=1)) > 0.8
    assert model.predict(texts[:9]).tolist() == model.student_.predict(texts[:9]).tolist()


def test_another_librarys_teacher_of_several_labels_takes_titles_and_named_columns():
    texts, lists = make_multilabel_corpus(150)
    y = pd.DataFrame(MultiLabelBinarizer().fit_transform(lists), columns=["z", "y", "x"])
    X = pd.DataFrame({"title": texts, "text": ""})
    teacher = make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression()))
    model = DistilledClassifier(teacher, random_state=0).fit(X, y, unlabelled=texts[:20])
    assert model.classes_.tolist() == ["z", "y", "x"]
    assert model.score(X, y) > 0.9


def test_agreement_is_measured_on_texts_that_the_student_never_saw(fits):
    model = DistilledClassifier(Oracle(), Spy(max_ngram=1, max_weights=30), n_variations=0)
    model.fit(*FEW, unlabelled=TEXTS * 2)
    [(seen, _)] = fits
    held = [text for text in TEXTS * 2 if text not in seen]
    assert model.n_held_out_ == len(held) >= 28
    taught = Oracle.last.classes_[Oracle.last.predict_proba(held).argmax(axis=1)]
    assert model.agreement_ == pytest.approx(model.score(held, taught))
    for name, own in [("teacher", Oracle.last), ("student", model.student_)]:
        size = len(pickle.dumps(own)) / 1e6
        assert model.costs_[name]["megabytes"] == pytest.approx(size, rel=0.1)
    assert model.costs_["student"]["ms_per_text"] > 0


def test_without_unlabelled_text_it_makes_variations_and_wastes_no_label(fits):
    model = DistilledClassifier(Oracle(), Spy(), random_state=0).fit(TEXTS[:30], LABELS[:30])
    (trial, _), (final, _) = fits
    assert (model.n_held_out_, len(trial), len(final)) == (3, 27 + 270, 30 + 270)
    assert len(set(final)) > 200 and set(TEXTS[:30]) <= set(final)


def test_a_label_is_mixed_with_the_teachers_answer(fits):
    model = DistilledClassifier(
        Oracle(doubt=0), Spy(), temperature=1, label_weight=0.75, n_variations=0
    )
    model.fit(["米饭", "足球"], ["money", "sport"], unlabelled=["银行"])
    np.testing.assert_allclose(fits[0][1], [[0.25, 0.75, 0], [0, 0, 1], [0, 1, 0]], atol=1e-9)


def test_temperature_divides_the_scores():
    np.testing.assert_allclose(soften(np.array([[0.8, 0.2]]), 2, False), [[2 / 3, 1 / 3]])
    np.testing.assert_allclose(soften(np.array([[0.8, 0.5]]), 2, True), [[2 / 3, 0.5]])


def test_variations_keep_to_their_script_and_take_empty_texts():
    texts = ["我的快递到哪里了", "where is my parcel", ""]
    rows, variations = vary_texts(texts, np.arange(3), 60, np.random.default_rng(0))
    assert np.bincount(rows).tolist() == [20, 20, 20]
    assert {"我的快递里了", "where is parcel", ""} <= set(variations)


def test_a_saved_model_holds_neither_the_teacher_nor_the_texts():
    teacher = Oracle().fit(*FEW)
    teacher.weights_ = np.ones(1_000_000)
    model = DistilledClassifier(FrozenEstimator(teacher))
    assert pickle.loads(pickle.dumps(model)).teacher.weights_.any()
    saved = pickle.dumps(model.fit(*FEW, unlabelled=TEXTS))
    assert len(saved) < 200_000 and TEXTS[0].encode() not in saved
    assert clone(model).fit(TEXTS[:9]).classes_.tolist() == list(TOPICS)
    reloaded = pickle.loads(saved)
    np.testing.assert_array_equal(reloaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    with pytest.raises(ValueError, match=r"set_params\(teacher="):
        reloaded.fit(*FEW)
    assert reloaded.set_params(teacher=Oracle()).fit(*FEW).predict(["米饭"]) == ["food"]


def test_a_search_tunes_both_models_and_passes_on_unlabelled_text():
    grid = {"teacher__doubt": [0.01], "student__max_weights": [3, 9_000]}
    search = GridSearchCV(DistilledClassifier(Oracle(), FastClassifier()), grid, cv=2)
    search.fit(TEXTS[:12], LABELS[:12], unlabelled=TEXTS)
    assert search.best_params_["student__max_weights"] == 9_000
    assert search.best_estimator_.n_training_rows_ == 162


def test_an_open_set_is_not_lost_in_silence():
    open_set = OpenSetClassifier(FastClassifier(calibrate=False), "other", cv=2)
    with pytest.warns(UserWarning, match="turns strange texts away as 'other'"):
        DistilledClassifier(open_set, n_variations=0).fit(TEXTS[:30], LABELS[:30])
    with pytest.raises(ValueError, match="a class, 'other', that the teacher lacks"):
        DistilledClassifier(Oracle(), open_set, n_variations=0).fit(TEXTS[:30], LABELS[:30])


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="teacher must be a classifier"):
        DistilledClassifier(FastClassifier).fit(*FEW)
    with pytest.raises(ValueError, match="student must be one that can be fitted"):
        DistilledClassifier(Oracle(), FrozenEstimator(Oracle().fit(*FEW))).fit(*FEW)
    with pytest.raises(ValueError, match="teacher must be a classifier with predict_proba"):
        DistilledClassifier(make_pipeline(CountVectorizer(), LinearSVC())).fit(*FEW)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        DistilledClassifier(Oracle().fit(*FEW)).fit(TEXTS)
    with pytest.raises(ValueError, match="unlabelled: Row 1"):
        DistilledClassifier(Oracle()).fit(*FEW, unlabelled=["fine", None])
    with pytest.raises(ValueError, match="while student is None"):
        DistilledClassifier(Oracle()).set_params(student__lr=1)


def test_boolean_labels_are_taught_as_any_others():
    texts, labels = make_corpus()
    model = DistilledClassifier(make_recipe("nb-svm"), n_variations=0).fit(texts, labels == "food")
    assert model.predict(texts).tolist() == (labels == "food").tolist()


def test_a_second_fit_drops_the_record_of_the_first():
    model = DistilledClassifier(Oracle(), n_variations=0).fit(TEXTS, LABELS)
    model.record_ = {"rows": len(TEXTS)}
    assert not hasattr(model.fit(*FEW), "record_")


@pytest.mark.parametrize("make", [make_corpus, make_multilabel_corpus])
def test_a_student_learns_words_that_its_texts_lack(make):
    teacher = FrozenEstimator(make_recipe("tfidf-logistic").fit(*make(300)))
    pool = [f"{words[0]} {words[1]} {n}" for n in range(30) for words in TOPICS.values()]
    missing = [word for words in TOPICS.values() for word in words[2:]]
    truth, right = np.repeat(range(3), 4), {}
    for name, words in {"without": 0, "with": np.array(missing + FILLER * 20)}.items():
        model = DistilledClassifier(teacher, words=words, n_variations=0, random_state=0).fit(pool)
        right[name] = (model.predict_proba(missing).argmax(axis=1) == truth).mean()
    assert right["with"] > 0.9 > 0.6 > right["without"]


def test_a_teacher_with_an_encoder_is_asked_about_common_words(encoder_folder):
    classes = {name: " ".join(words) for name, words in TOPICS.items()}
    teacher = FrozenEstimator(ZeroShotClassifier(classes, encoder=encoder_folder).fit([]))
    pool = [f"{word} {n}" for n in range(20) for word in ("tasty", "bank", "goal")]
    for words, is_known in [(100, True), (0, False)]:
        student = DistilledClassifier(teacher, words=words, random_state=0).fit(pool).student_
        assert (student.familiarity(["noodles"])[0] > 0.7) == is_known


def test_words_of_one_class_are_learnt_as_that_class():
    teacher = FrozenEstimator(make_recipe("tfidf-logistic").fit(*make_corpus(300)))
    pool = [f"{words[0]} {words[1]} {n}" for n in range(30) for words in TOPICS.values()]
    model = DistilledClassifier(
        teacher, words=["noodles", "tasty"] * 5, n_variations=0, random_state=0
    )
    model.fit(pool)
    assert model.predict_proba(["noodles tasty"])[0, 0] > 0.5
