"""scikit-learn's own models, and its wrappers around sktext's, are judged as it judges them."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer

from sktext import compare, coverage_curve, explain, make_recipe, triage, write_report
from sktext.cli import main
from sktext.evaluation.scores import evaluate, tabulate
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus()
TITLED = pd.DataFrame({"title": TEXTS, "text": "today", "stars": range(60)})


def plain(classifier=None):
    return make_pipeline(
        TfidfVectorizer(), LogisticRegression() if classifier is None else classifier
    )


def test_a_models_own_predict_decides():
    y = LABELS == "food"
    model = FixedThresholdClassifier(plain(), threshold=0.1).fit(TEXTS, y)
    predictions, table = model.predict(TEXTS), triage(model, TEXTS)
    assert tabulate(evaluate(model, TEXTS, y))["accuracy"] == model.score(TEXTS, y) < 0.9
    assert table["prediction"].tolist() == predictions.tolist() and table["probability"].min() < 0.5
    assert [found.label for found in explain(model, TEXTS[:9])] == predictions[:9].tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "classifier",
    [
        RandomForestClassifier(10, random_state=0),
        MLPClassifier(9, solver="lbfgs", random_state=0),
        OneVsRestClassifier(LogisticRegression()),
    ],
)
def test_several_labels(classifier, tmp_path):
    texts, lists = make_multilabel_corpus()
    matrix = MultiLabelBinarizer().fit_transform(lists)
    model = plain(classifier).fit(texts, matrix)
    assert tabulate(evaluate(model, texts, matrix))["accuracy"] == model.score(texts, matrix)
    expected = [np.flatnonzero(row).tolist() for row in model.predict(texts)]
    assert list(map(sorted, triage(model, texts)["prediction"])) == expected
    write_report(compare(texts, lists, [model], cv=2, verbose=0), tmp_path / "report")
    assert "<b>food " in (tmp_path / "report").read_text(encoding="utf-8")


def test_a_search_takes_lists_of_labels():
    search = GridSearchCV(make_recipe("nb-svm"), {"clf__C": [1]}, cv=KFold(2))
    assert compare(*make_multilabel_corpus(), [search], cv=2, verbose=0)["micro_f1"].min() > 0.8


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(make_union(TfidfVectorizer(), TfidfVectorizer()), LogisticRegression()),
        GridSearchCV(plain(), {"logisticregression__tol": [1e-4]}, cv=2),
        VotingClassifier([("a", plain())], voting="soft"),
        make_pipeline(
            ColumnTransformer([("a", TfidfVectorizer(), "title"), ("b", "drop", ["stars"])]),
            LogisticRegression(),
        ),
    ],
)
def test_a_table_reaches_each_model_in_the_form_that_it_reads(model):
    table = compare(TITLED, LABELS, [model], cv=2, verbose=0)
    assert table["accuracy"].min() > 0.85
    new = pd.DataFrame({"title": ["the 足球"], "text": ["today"], "stars": [1]})
    assert explain(*table.details.models.values(), new)[0].top(1)[0].text == "足球"


def test_a_column_of_texts_is_not_read_as_its_name():
    model = plain().fit(TEXTS, LABELS)
    assert triage(model, pd.DataFrame({"text": TEXTS}))["prediction"].tolist() == list(LABELS)


def test_commands_keep_titles_apart_inside_a_wrapper(tmp_path, monkeypatch):
    titled = TITLED[["title", "text"]]
    monkeypatch.chdir(tmp_path)
    model = CalibratedClassifierCV(make_recipe("tfidf-svm"), cv=2).fit(titled, LABELS)
    joblib.dump(model, "model")
    titled.to_csv("data.csv", index=False)
    assert main(["predict", "model", "data.csv", "--out", "out.csv"]) == 0
    expected = model.predict_proba(titled).max(axis=1)
    np.testing.assert_allclose(pd.read_csv("out.csv")["probability"], expected, atol=1e-4)


def test_labels_match_by_value_and_new_ones_warn():
    y, model = np.arange(60) % 3, make_recipe("tfidf-svm")
    with pytest.raises(NotFittedError):
        triage(model, TEXTS)
    assert coverage_curve(model.fit(TEXTS, y), TEXTS, y.astype(float))["accuracy"].min() == 1
    with pytest.warns(UserWarning, match="never saw 1 labels"):
        coverage_curve(model, TEXTS, y + 1)
