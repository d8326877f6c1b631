"""The incentive in both of its forms, and the early check of labels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import pipeline as plain
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from skorch.callbacks import Callback

import sktext
from sktext import Doc2VecIncentive, JiebaTokenizer, LeNetClassifier, Pipeline, make_recipe
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.nesting import last_step
from sktext.features import doc2vec
from tests.support import make_corpus, make_multilabel_corpus, shrink

TEXTS, LABELS = make_corpus(61)
LENGTHS = np.array([len(tokens) for tokens in JiebaTokenizer().fit_transform(TEXTS)])
LONG = np.flatnonzero(np.median(LENGTHS) < LENGTHS)


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None):
        self.X_, self.y_, self.weights_, self.X_val_ = X, np.asarray(y), sample_weight, X_val
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.y_[:1].repeat(len(X))


def d2v(estimator=None, **params):
    return Doc2VecIncentive(estimator, vector_size=4, epochs=2, random_state=0, **params)


def fit_form(form, lam, weights):
    """Return the fitted incentive and the classifier behind it."""
    tok, y = ("tok", JiebaTokenizer()), pd.Series(LABELS, index=range(500, 561))
    if form == "estimator":
        model = plain.Pipeline([tok, ("d2v", d2v(Recorder(), lam=lam))])
        model.fit(TEXTS, y, d2v__sample_weight=weights)
        return model["d2v"], model["d2v"].estimator_
    if form == "steps":
        model = Pipeline([tok, ("d2v", d2v(lam=lam)), ("skip", "passthrough"), ("clf", Recorder())])
        model.fit(TEXTS, y, clf__sample_weight=weights)
        return model["d2v"], model["clf"]
    inner = plain.Pipeline([tok, ("d2v", d2v(lam=lam))])
    model = Pipeline([("features", inner), ("end", plain.Pipeline([("clf", Recorder())]))])
    model.fit(TEXTS, y, end__clf__sample_weight=weights)
    return model["features"]["d2v"], model["end"]["clf"]


@pytest.mark.parametrize("form", ["estimator", "steps", "nested"])
@pytest.mark.parametrize("lam", [0, 0.2, 0.7, 1, 3.4])
def test_the_classifier_gets_every_row_and_unchanged_copies_of_long_ones(form, lam):
    weights = np.arange(61.0) + 1
    incentive, classifier = fit_form(form, lam, weights)
    drawn = incentive.drawn_rows_
    assert len(classifier.X_) == 61 + round(len(LONG) * lam)
    assert set(drawn) <= set(LONG) == set(incentive.long_rows_)
    assert set(np.bincount(drawn, minlength=61)[LONG]) <= {np.floor(lam), np.ceil(lam)}
    rows = [*range(61), *drawn]
    np.testing.assert_array_equal(classifier.X_, incentive.transform(TEXTS)[rows])
    np.testing.assert_array_equal(classifier.y_, LABELS[rows])
    np.testing.assert_array_equal(classifier.weights_, weights[rows])


@pytest.mark.parametrize(
    "model",
    [
        plain.make_pipeline(d2v(lam=0.5), SVC()),
        Pipeline([("union", plain.make_union(d2v(lam=0.5))), ("clf", SVC())]),
        Pipeline([("d2v", d2v(lam=0.5))]),
    ],
)
def test_lambda_warns_wherever_it_cannot_act(model):
    with pytest.warns(UserWarning, match=r"Doc2VecIncentive\(SVC\(\), lam=0.5\).*make_pipeline"):
        model.fit(TEXTS, LABELS)
    held = d2v(SVC(), lam=0.5).fit(TEXTS, LABELS).estimator_
    last = sktext.make_pipeline(d2v(lam=0.5), SVC()).fit(TEXTS, LABELS)[-1]
    assert held.shape_fit_[0] == last.shape_fit_[0] == len(TEXTS) + round(len(LONG) / 2)


def test_ties_at_the_median_are_short():
    assert d2v(SVC(), lam=1).fit(["a", "a b", "a b", "a b c"], [0, 1, 0, 1]).drawn_rows_ == [3]
    with pytest.warns(UserWarning, match="adds no rows"):
        d2v(SVC(), lam=1).fit(["a b", "b a"], [0, 1])


def test_with_an_estimator_it_is_a_classifier_with_that_ones_methods():
    model = d2v(plain.make_pipeline(StandardScaler(), SVC()), lam=0.5)
    assert is_classifier(model) and not is_classifier(d2v())
    assert not hasattr(model, "predict_proba") and not hasattr(d2v(), "predict")
    restored = pickle.loads(pickle.dumps(model.fit(TEXTS, LABELS, sample_weight=LENGTHS)))
    np.testing.assert_array_equal(restored.decision_function(TEXTS), model.decision_function(TEXTS))
    with pytest.raises(ValueError, match="61 rows but y has 122"):
        model.fit(TEXTS, [*LABELS, *LABELS])


@pytest.mark.parametrize("form", ["estimator", "steps"])
def test_a_grid_over_lambda_trains_and_infers_once_a_fold(form, tmp_path, monkeypatch):
    calls = []
    for name in ("train_model", "infer_vectors"):
        real = getattr(doc2vec, name)
        monkeypatch.setattr(doc2vec, name, lambda *a, n=name, f=real: calls.append(n) or f(*a))
    steps = [("tok", JiebaTokenizer()), ("d2v", d2v(algorithm="dbow")), ("clf", SVC())]
    model = Pipeline(steps, memory=str(tmp_path))
    if form == "estimator":
        model = plain.Pipeline(steps[:2]).set_params(
            d2v__estimator=SVC(), d2v__memory=str(tmp_path)
        )
    GridSearchCV(model, {"d2v__lam": [0, 0.3, 1]}, cv=2, refit=False).fit(TEXTS, LABELS)
    assert (calls.count("train_model"), calls.count("infer_vectors")) == (2, 4)


def test_routed_parameters_and_validation_rows_arrive(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        last = Recorder().set_fit_request(sample_weight=True, X_val=True, y_val=True)
        steps = [("tok", JiebaTokenizer()), ("d2v", d2v(lam=1)), ("clf", last)]
        model = Pipeline(steps, transform_input=["X_val"], memory=str(tmp_path))
        model.fit(TEXTS, LABELS, sample_weight=LENGTHS, X_val=TEXTS[:5], y_val=LABELS[:5])
    np.testing.assert_array_equal(model["clf"].X_val_, model[:-1].transform(TEXTS[:5]))
    np.testing.assert_array_equal(model["clf"].weights_, [*LENGTHS, *LENGTHS[LONG]])
    with pytest.raises(ValueError, match="clf__sample_weight"):
        model.set_params(transform_input=None).fit(TEXTS, LABELS, sample_weight=LENGTHS)


def test_copies_stay_on_one_side_of_a_networks_split():
    sides = []

    class Spy(Callback):
        def on_epoch_begin(self, net, dataset_train, dataset_valid):
            for dataset in (dataset_train, dataset_valid):
                sides.append({tuple(row) for row in dataset.X.vectors.tolist()})

    network = LeNetClassifier(max_epochs=1, validation_fraction=0.4, callbacks=[Spy()])
    Pipeline([("d2v", d2v(lam=3)), ("scale", StandardScaler()), ("clf", network)]).fit(
        TEXTS, LABELS
    )
    assert sides[1] and not sides[0] & sides[1]


def test_recipes_apply_lambda_to_multi_label_rows():
    texts, labels = make_multilabel_corpus()
    model = shrink(make_recipe("d2v-logistic", d2v__lam=1)).fit(texts, labels)
    assert model["clf"].n_training_rows_ == len(texts) + len(model["d2v"].long_rows_) > len(texts)


@pytest.mark.parametrize("inside", [False, True])
def test_copies_stay_exact_through_later_steps(inside):
    def jitter(X):
        return X + 1e-6 * np.arange(len(X))[:, None]

    later = [("pca", PCA(3)), ("jitter", FunctionTransformer(jitter)), ("clf", Recorder())]
    if inside:
        incentive = d2v(plain.Pipeline(later), lam=1).fit(TEXTS, LABELS)
        model = incentive.estimator_
    else:
        model = Pipeline([("d2v", d2v(lam=1)), *later]).fit(TEXTS, LABELS)
        incentive = model["d2v"]
    assert list(model.named_steps)[-3:] == ["pca", "jitter", "clf"]
    seen = model["clf"].X_
    np.testing.assert_array_equal(seen[len(TEXTS) :], seen[incentive.drawn_rows_])


def test_an_ignored_lambda_warns_from_a_warm_cache_too(tmp_path):
    for _ in range(2):
        model = plain.make_pipeline(d2v(lam=1), SVC(), memory=str(tmp_path))
        with pytest.warns(UserWarning, match="cannot act"):
            model.fit(TEXTS, LABELS).predict(TEXTS)
    with pytest.warns(UserWarning, match="no effect on later steps"):
        plain.make_pipeline(d2v(SVC(), lam=1), SVC()).fit(TEXTS, LABELS)


def test_memory_reaches_an_incentive_that_holds_its_classifier(tmp_path):
    model = Pipeline([("d2v", d2v(SVC(), lam=1))], memory=str(tmp_path)).fit(TEXTS, LABELS)
    assert list(tmp_path.rglob("_train_models"))
    assert model["d2v"].memory is None


def test_an_incentive_that_holds_its_classifier_is_scored_with_several_labels():
    texts, labels = make_multilabel_corpus()
    model = shrink(Doc2VecIncentive(sktext.LinearSVMClassifier())).fit(texts, labels)
    likeliest_first = sktext.triage(model, texts)["prediction"]
    assert list(map(sorted, likeliest_first)) == model.predict(texts).tolist()


def test_a_nested_incentive_keeps_its_lambda_under_weights():
    features = plain.make_pipeline(JiebaTokenizer(), shrink(Doc2VecIncentive(lam=1.0)))
    model = Pipeline([("features", features), ("clf", Recorder())])
    fitted = fit_clone(model, Rows(TEXTS, LABELS, np.ones(len(TEXTS))))
    assert len(fitted["clf"].X_) == len(TEXTS) + len(LONG)


@pytest.mark.parametrize("nested_from", [0, 1, 3])
@pytest.mark.parametrize("lam", [0, 1])
def test_validation_rows_pass_the_incentive(lam, nested_from):
    steps = [("d2v", d2v(lam=lam)), ("scale", StandardScaler()), ("clf", Recorder())]
    if inner := steps[nested_from:]:
        steps[nested_from:] = [("inner", plain.Pipeline(inner))]
    fitted = fit_clone(Pipeline(steps), Rows(TEXTS, LABELS, LENGTHS, Rows(TEXTS[:5], LABELS[:5])))
    classifier = last_step(fitted)
    np.testing.assert_allclose(classifier.X_val_, classifier.X_[:5], atol=1e-6)
    assert classifier.weights_.tolist() == [*LENGTHS, *LENGTHS[LONG].repeat(lam)]


def test_lambda_acts_in_a_comparison():
    models = {lam: Pipeline([("d2v", d2v(lam=lam)), ("clf", Recorder())]) for lam in (0, 1)}
    fitted = sktext.compare(TEXTS, LABELS, models, cv=2, verbose=0).details.models
    n_added = len(fitted["1"]["clf"].X_) - len(fitted["0"]["clf"].X_)
    assert n_added == len(fitted["1"]["d2v"].long_rows_) > 0


def test_a_stream_refuses_lambda_and_both_remedies_work():
    model = sktext.make_pipeline(d2v(lam=1), SGDClassifier(tol=None, random_state=0))
    with pytest.raises(ValueError, match="Use fit, or lam=0"):
        model.partial_fit(TEXTS, LABELS, classes=np.unique(LABELS))
    assert len(clone(model).fit(TEXTS, LABELS)[0].drawn_rows_) == len(LONG)
    model.set_params(doc2vecincentive__lam=0).partial_fit(TEXTS, LABELS, np.unique(LABELS))
    assert model[-1].t_ == len(TEXTS) + 1


BAD_LABELS = [
    (["food"] * 61, "at least two"),
    ([*LABELS[1:], None], "Row 60 of y has no label"),
    (pd.Series([0, 1] * 30 + [np.nan]), "Row 60 of y has no label"),
    (LABELS[1:], "61 rows but y has 60"),
]


@pytest.fixture
def _nothing_is_fitted(monkeypatch):
    for name in ("JiebaTokenizer", "BertEmbedder"):
        monkeypatch.setattr(getattr(sktext, name), "fit", lambda *_: pytest.fail("a step ran"))


@pytest.mark.usefixtures("_nothing_is_fitted")
@pytest.mark.parametrize("name", sktext.list_recipes())
def test_a_recipe_refuses_bad_labels_before_any_work(name):
    for y, message in BAD_LABELS:
        with pytest.raises(ValueError, match=message):
            make_recipe(name).fit(TEXTS, y)


@pytest.mark.usefixtures("_nothing_is_fitted")
@pytest.mark.parametrize(("y", "message"), BAD_LABELS)
def test_so_do_other_pipelines_the_incentive_and_a_stream(y, message):
    last = sktext.LinearSVMClassifier() if message == "at least two" else SVC()
    own = sktext.make_pipeline(sktext.Word2VecEmbedder(), plain.make_pipeline(last))
    for fit in (own.fit, d2v(last).fit, make_recipe("textcnn").partial_fit):
        with pytest.raises(ValueError, match=message):
            fit(TEXTS, y)


def test_the_early_check_lets_through_what_a_last_step_can_learn():
    def ending_in(last):
        return sktext.make_pipeline(sktext.TfidfWeighter(), last)

    outputs = np.column_stack([LENGTHS % 3, LENGTHS % 4])
    for y in (outputs, outputs.tolist()):
        assert (ending_in(KNeighborsClassifier(1)).fit(TEXTS, y).predict(TEXTS) == outputs).all()
    assert ending_in(Ridge()).fit(TEXTS, LENGTHS / 7).score(TEXTS, LENGTHS / 7) > 0.5
    assert ending_in(KNeighborsClassifier(1)).fit(TEXTS, ["a"] * 61).classes_ == ["a"]
    partly = np.array([*LABELS[:-1].tolist(), -1], dtype=object)
    semi_supervised = ending_in(SelfTrainingClassifier(KNeighborsClassifier()))
    assert semi_supervised.fit(TEXTS, partly).score(TEXTS, LABELS) > 0.8
    stream = make_recipe("hashed-logistic").partial_fit(TEXTS, ["a"] * 61, classes=["a", "b"])
    assert stream.classes_.tolist() == ["a", "b"]


def test_the_remedies_for_an_unclaimed_weight_deliver_it():
    model = Pipeline([("d2v", d2v(lam=1)), ("clf", Recorder())])
    expected = [*LENGTHS, *LENGTHS[LONG]]
    with pytest.raises(ValueError, match="as in clf__sample_weight"):
        model.fit(TEXTS, LABELS, sample_weight=LENGTHS)
    assert model.fit(TEXTS, LABELS, clf__sample_weight=LENGTHS)["clf"].weights_.tolist() == expected
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="call its set_fit_request"):
            model.fit(TEXTS, LABELS, sample_weight=2 * LENGTHS)
        model["clf"].set_fit_request(sample_weight=True)
        model.fit(TEXTS, LABELS, sample_weight=2 * LENGTHS)
    assert (model["clf"].weights_ / 2).tolist() == expected


def test_unlabelled_rows_reach_the_last_step_transformed_or_are_warned_of():
    class Learner(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, unlabelled=None):
            self.unlabelled_ = unlabelled
            return self

    X, y = [[0.0], [2.0]], [0, 1]
    model = Pipeline([("scale", StandardScaler()), ("clf", Learner())])
    assert model.fit(X, y, unlabelled=[[4.0]])["clf"].unlabelled_.tolist() == [[3.0]]
    with pytest.warns(UserWarning, match="No step of this model learns from unlabelled"):
        model.set_params(clf=SVC()).fit(X, y, unlabelled=[[4.0]])
    assert model.fit(X, y, unlabelled=None).predict(X).tolist() == y
