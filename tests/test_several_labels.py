"""The rule that turns probabilities into several labels, from a fit to a student and its export."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from sktext import (
    AutoTextClassifier,
    DistilledClassifier,
    FewShotClassifier,
    export_model,
    load_exported,
    make_recipe,
)
from sktext.evaluation.scores import evaluate
from tests.support import ODD_TEXTS, make_multilabel_corpus, shrink

pytest.importorskip("onnxruntime")
TEST = make_multilabel_corpus(60, seed=1)[0] + ODD_TEXTS


def make_doubtful_corpus(n_rows, seed):
    """Each word brings its label only two times in five, so one half is too high a threshold."""
    rng, names = np.random.default_rng(seed), np.array(list("uvwxyz"))
    present = rng.random((n_rows, len(names))) < 0.5
    texts = [
        " ".join([*(name * 4 for name in names[row]), f"n{n}"]) for n, row in enumerate(present)
    ]
    return texts, [names[row].tolist() for row in present & (rng.random(present.shape) < 0.4)]


@pytest.fixture(scope="module")
def teacher():
    rows = [row for row in zip(*make_multilabel_corpus(), strict=True) if row[1]]
    model = FewShotClassifier(None).fit(*zip(*rows, strict=True))
    model.label_threshold_ = 0.2
    return model


@pytest.mark.parametrize("name", ["tfidf-logistic", "fast", "bpnn", "few-shot", "auto"])
def test_a_learnt_threshold_beats_one_half(name):
    if name == "auto":
        model = AutoTextClassifier(candidates=["tfidf-logistic"], random_state=0)
    else:
        model = shrink(make_recipe(name), max_epochs=6)
    model.fit(*make_doubtful_corpus(900, seed=0))
    texts, lists = make_doubtful_corpus(500, seed=1)
    at_half = f1_score(
        MultiLabelBinarizer().fit_transform(lists),
        model.predict_proba(texts) > 0.5,
        average="micro",
    )
    assert evaluate(model, texts, lists).score("micro_f1") > at_half + 0.1


def test_a_student_and_its_export_keep_the_teachers_rule(teacher, tmp_path):
    student = DistilledClassifier(FrozenEstimator(teacher), random_state=0)
    student = pickle.loads(pickle.dumps(student.fit(make_multilabel_corpus(80, seed=3)[0])))
    exported = load_exported(export_model(student, tmp_path / "model"))
    assert (student.label_threshold_, student.min_labels_) == (0.2, 1)
    assert (exported.config["label_threshold"], exported.config["min_labels"]) == (0.2, 1)
    answers = student.predict(TEST).tolist()
    assert all(answers)
    assert exported.predict(TEST).tolist() == student.student_.predict(TEST).tolist() == answers


def test_a_new_export_keeps_an_edited_threshold_but_not_a_learnt_one(tmp_path):
    model, file = make_recipe("fast").fit(*make_multilabel_corpus()), tmp_path / "config.json"

    def export(threshold):
        model["clf"].label_threshold_ = threshold
        return load_exported(export_model(model, tmp_path)).config["label_threshold"]

    assert (export(0.3), export(0.4)) == (0.3, 0.4)
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"label_threshold": 0.7}))
    assert (export(0.3), export(0.4)) == (0.7, 0.7)


def test_a_stream_gives_no_label_once_a_row_has_had_none():
    model = make_recipe("hashed-logistic", hash__n_features=256)
    model.partial_fit(["aa", "bb"], [["a"], ["b"]])
    assert model["clf"].min_labels_ == 1
    assert model.partial_fit(["cc"], [[]])["clf"].min_labels_ == 0


def test_what_was_stored_before_thresholds_were_learnt_keeps_one_half():
    stored = Path(__file__).parent / "saved_models"
    exported = load_exported(stored / "export-1" / "encoder")
    for model in (exported, joblib.load(stored / "format-2" / "FastClassifier.joblib")):
        assert (model.label_threshold_, model.min_labels_) == (0.5, 0)
