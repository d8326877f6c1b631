import pytest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sktext import TextCleaner, make_pipeline, make_recipe
from sktext.compose.fitting import Rows, fit_clone

TEXTS, LABELS = ["<b>good</b>", "bad"], ["a", "b"]


class Listener(DummyClassifier):
    def fit(self, X, y, unlabelled=None, hint=None):
        self.heard_ = list(unlabelled), hint
        return super().fit(X, y)


@pytest.mark.parametrize("name", ["hint", "inner__listener__hint"])
def test_unlabelled_rows_reach_the_last_step_in_the_form_of_its_X(name):
    model = Pipeline([("inner", make_pipeline(TextCleaner(), Listener()))])
    fitted = fit_clone(model, Rows(TEXTS, LABELS, unlabelled=["<i>fine</i>"], params={name: 3}))
    assert fitted[-1][-1].heard_ == (["fine"], 3)


def test_a_classifier_with_no_use_for_unlabelled_rows_goes_without():
    fitted = fit_clone(make_recipe("nb-svm"), Rows(TEXTS, LABELS, unlabelled=["fine"]))
    assert fitted.predict(TEXTS).tolist() == LABELS


def test_weights_reach_the_pipeline_in_a_search():
    search = GridSearchCV(make_pipeline(TextCleaner(), DummyClassifier()), {}, cv=2)
    fitted = fit_clone(search, Rows(TEXTS * 2, LABELS * 2, [1, 3, 1, 3]))
    assert fitted.predict_proba(["any"]).tolist() == [[0.25, 0.75]]
