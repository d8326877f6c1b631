import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from sktext import coverage_curve, find_threshold, make_recipe, triage
from sktext.evaluation.report.page import confident_mistakes, confusion, likely_mislabelled
from sktext.evaluation.scores import Outcomes, tabulate
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus(90)
MODEL = make_recipe("tfidf-svm").fit(TEXTS, LABELS)
# Cut short, some texts lose their clue.
CUT = [text[:5] for text in TEXTS]


def test_triage_ranks_the_labels_and_keeps_the_index():
    table = triage(MODEL, pd.Series(CUT, index=range(90, 0, -1)), top_k=9, min_confidence=0.8)
    probabilities = MODEL.predict_proba(CUT)
    assert table.index[0] == 90 and table["prediction"].tolist() == MODEL.predict(CUT).tolist()
    np.testing.assert_allclose(table.filter(like="probability"), -np.sort(-probabilities))
    assert table["prediction_3"].tolist() == MODEL.classes_[probabilities.argmin(axis=1)].tolist()
    assert table["needs_review"].tolist() == (probabilities.max(axis=1) < 0.8).tolist()


def test_every_threshold_gives_what_the_curve_says():
    curve = coverage_curve(MODEL, CUT, LABELS)
    for threshold, answered, accuracy in curve.to_numpy()[::4]:
        table = triage(MODEL, CUT, min_confidence=float(f"{threshold:.4f}"))
        right = (table["prediction"] == LABELS)[~table["needs_review"]]
        assert (len(right) / 90, right.mean()) == pytest.approx((answered, accuracy))
    assert find_threshold(MODEL, TEXTS, np.roll(LABELS, 1), 0.5) is None


def test_with_several_labels_confidence_is_that_of_the_whole_set():
    texts, lists = make_multilabel_corpus()
    model, matrix = (
        make_recipe("tfidf-svm").fit(texts, lists),
        MultiLabelBinarizer().fit_transform(lists),
    )
    table, shares = triage(model, CUT, top_k=1, min_confidence=0.6), model.predict_proba(CUT)
    assert list(map(sorted, table["prediction"])) == model.predict(CUT).tolist()
    np.testing.assert_allclose(table["probability_1"], shares.max(axis=1))
    assert (table["needs_review"] == (np.maximum(shares, 1 - shares).prod(axis=1) < 0.6)).all()
    pd.testing.assert_frame_equal(*(coverage_curve(model, texts, y) for y in (lists, matrix)))


def test_macro_averages_are_over_the_classes_that_the_rows_hold():
    truth, chosen = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 2, 1, 1, 0])
    scores = tabulate(Outcomes.from_codes(np.arange(4), truth, chosen))
    expected = precision_recall_fscore_support(truth, chosen, labels=[0, 1], average="macro")
    found = [scores[f"macro_{rate}"] for rate in ("precision", "recall", "f1")]
    assert found == pytest.approx(expected[:3]) and scores["classes"]["2"]["support"] == 0


def test_mistakes_suspects_and_calibration_on_a_worked_case():
    second = np.array([0.1, 0.1, 0.9, 0.9, 0.55, 0.99])
    truth, chosen = np.array([0, 0, 1, 1, 0, 0]), (second > 0.5).astype(int)
    outcomes = Outcomes.from_codes(
        np.arange(2), truth, chosen, np.column_stack([1 - second, second])
    )
    assert confident_mistakes(outcomes).tolist() == [5, 4]
    assert likely_mislabelled([outcomes]).tolist() == [5]
    assert confusion(outcomes).tolist() == [[2, 2], [0, 2]]
    assert tabulate(outcomes)["calibration_error"] == pytest.approx((0.4 + 0.55 + 0.99) / 6)
