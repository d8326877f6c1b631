"""A threshold's accuracy holds on new rows."""

import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from sktext import SktextWarning, coverage_curve, find_threshold, triage, write_report
from tests.support import remember_rows


class Scripted(ClassifierMixin, BaseEstimator):
    """Each text is a number and then its probabilities."""

    def __init__(self, classes=(1, 0), multilabel=False):
        self.classes, self.multilabel = classes, multilabel
        self.classes_, self.multilabel_ = np.array(classes), multilabel

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return np.array([(text.split() or [0, 1, 0])[1:] for text in X], float)

    def predict(self, X):
        shares = self.predict_proba(X)
        return shares > 0.5 if self.multilabel else self.classes_[shares.argmax(axis=1)]


def script(*columns, start=0):
    rows = np.column_stack(columns).tolist()
    return [" ".join(map(str, [start + n, *row])) for n, row in enumerate(rows)]


def rows_at(scores, start=0):
    return script(scores, 1 - np.asarray(scores), start=start)


MODEL = Scripted()
SCORES = np.linspace(0.5, 1, 5_001)


@pytest.mark.filterwarnings("ignore:Too few rows", "ignore:The model gets")
@pytest.mark.parametrize(
    ("chance", "confidence", "least_answered"),
    [
        pytest.param(lambda s: 1 - 4 * (1 - s) ** 3, 0.9, 0.55, id="underconfident"),
        pytest.param(lambda s: s, 0.9, 0, id="calibrated"),
        pytest.param(lambda s: 0 * s + 0.949, 0.9, 0, id="just short everywhere"),
        pytest.param(lambda s: 0 * s + 0.949, 0.99, 0, id="surer"),
    ],
)
def test_it_falls_short_no_more_often_than_it_says(chance, confidence, least_answered):
    rng, draws = np.random.default_rng(0), []
    for _ in range(150):
        scores = rng.choice(SCORES, 500)
        y = (rng.random(500) < chance(scores)).astype(int)
        threshold = find_threshold(MODEL, rows_at(scores), y, confidence=confidence)
        answered = chance(SCORES[(threshold or 2) <= SCORES])
        draws.append([answered.sum() < 0.95 * len(answered), len(answered) / len(SCORES)])
    short, answered = np.mean(draws, axis=0)
    # The bound is nearly reached, so the count of draws gets two standard errors.
    assert short <= 1 - confidence + 2 * np.sqrt(confidence * (1 - confidence) / 150)
    assert answered >= least_answered


@pytest.mark.parametrize(
    ("accuracy", "confidence", "needed"), [(0.95, 0.9, 45), (0.99, 0.9, 230), (0.95, 0.99, 90)]
)
def test_too_few_rows_say_how_many_are_needed(accuracy, confidence, needed):
    def find(n_rows):
        return find_threshold(MODEL, rows_at([0.999] * n_rows), [1] * n_rows, accuracy, confidence)

    with pytest.warns(SktextWarning, match=f"needs {needed} or more .* are {needed - 1}"):
        assert find(needed - 1) is None
    assert find(needed) == 0.999


def test_the_rows_that_it_asks_for_are_enough_and_a_hopeless_target_asks_for_none():
    def find(n_rows, accuracy=0.95):
        y = (np.arange(n_rows) % 30 > 0).astype(int)
        return find_threshold(MODEL, rows_at([0.97] * n_rows), y, accuracy)

    with pytest.warns(SktextWarning, match="Too few") as caught:
        assert find(90) is None
    needed = re.search(r"needs ([\d,]+)", str(caught[0].message))[1]
    assert find(int(needed.replace(",", ""))) == 0.97
    assert find(300, 0.98) is None and find(300, 1) is None


def test_copies_and_blank_rows_are_no_evidence_but_a_recurring_mistake_counts():
    with pytest.warns(SktextWarning, match="there are 10"):
        assert find_threshold(MODEL, rows_at([0.99] * 10) * 30 + [""], [1] * 301) is None
    X = rows_at([0.99] * 200 + [0.9])
    assert find_threshold(MODEL, X, [1] * 200 + [0]) == 0.9
    assert find_threshold(MODEL, X + X[-1:] * 50, [1] * 200 + [0] * 51) == 0.99


def test_training_rows_are_no_evidence():
    model, trained = Scripted(), rows_at([0.9] * 900)
    X, y = trained + rows_at([0.9] * 100, start=900), [1] * 980 + [0] * 20
    with pytest.warns(SktextWarning, match="If it was trained on them"):
        find_threshold(model, X, y)
    remember_rows(model, trained)
    with pytest.warns(SktextWarning, match="was trained on"):
        assert find_threshold(model, X, y) is None


def test_the_shorter_paths_that_triage_gives_are_covered():
    model = Scripted(("a/x", "a/y", "b/z"))
    X = script([0.99] * 200 + [0.5] * 40, [0.01] * 200 + [0.495] * 40, [0] * 200 + [0.005] * 40)
    for label, expected in [("a/y", 0.99), ("b/z", None)]:
        y = ["a/x"] * 200 + [label] * 40
        assert find_threshold(model, X, y) == 0.99
        assert find_threshold(model, X, y, level_separator="/") == expected


def test_with_several_labels_the_whole_set_must_be_right():
    X = script([0.9999] * 200, [0.99] * 100 + [0.8] * 100)
    y = np.array([[1, 1]] * 150 + [[1, 0]] * 50)
    assert find_threshold(Scripted((0, 1), multilabel=True), X, y) == 0.9899


def test_a_printed_threshold_selects_the_rows_that_were_tested():
    X = rows_at([np.nextafter(n / 100, side) for n in range(51, 100) for side in (0, n / 100)])
    for threshold, answered, _ in coverage_curve(MODEL, X, [1] * len(X)).to_numpy():
        table = triage(MODEL, X, min_confidence=float(f"{threshold:.4f}"))
        assert (~table["needs_review"]).mean() == answered


@pytest.mark.parametrize(("language", "promise"), [("en", "90% confidence"), ("zh", "90% 的把握")])
def test_the_report_advises_the_same_threshold(language, promise, tmp_path, monkeypatch):
    monkeypatch.setattr("sktext.evaluation.report.page.Report._explain", lambda *_: [])
    rng = np.random.default_rng(0)
    scores, first = 1 - rng.random(500) ** 4 / 2, rng.random(500) < 0.5
    X, y = rows_at(np.where(first, scores, 1 - scores)), 1 * (first == (rng.random(500) < scores))
    write_report(MODEL, tmp_path / "r", X, y, language=language)
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert f"--min-confidence {find_threshold(MODEL, X, y):.4f}" in page and promise in page


@pytest.mark.parametrize("confidence", [90, 1, 0.1, None])
def test_a_confidence_that_cannot_be_meant_is_refused(confidence):
    with pytest.raises(ValueError, match="confidence must be at least"):
        find_threshold(MODEL, rows_at([0.9]), [1], confidence=confidence)
