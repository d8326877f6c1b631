"""What every public estimator promises. A new one is picked up from ``sktext.__all__``."""

import io
import pickle
import random
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import estimator_checks, get_tags

import sktext
from sktext.base.estimator import TextPreprocessor
from tests.support import (
    ODD_TEXTS,
    TOPICS,
    answers,
    assert_same,
    inputs_for,
    make_corpus,
    make_multilabel_corpus,
    make_small,
    public_estimators,
    takes_matrix,
)

ESTIMATORS = public_estimators()
CLASSIFIERS = [cls for cls in ESTIMATORS if is_classifier(make_small(cls))]
# A zero-shot model takes no more from y than the classes' names.
LEARNERS = [cls for cls in CLASSIFIERS if cls is not sktext.ZeroShotClassifier]
# An open set has a class of its own, and warns of too few rows. tests/meta covers both.
CLOSED = [cls for cls in LEARNERS if cls is not sktext.OpenSetClassifier]
TRANSFORMERS = [cls for cls in ESTIMATORS if hasattr(cls, "transform")]
READERS = [cls for cls in ESTIMATORS if not takes_matrix(make_small(cls))]
TEXTS, LABELS = make_corpus()
NEW_TEXTS, NEW_LABELS = make_corpus(30, seed=1)


def each(classes):
    return pytest.mark.parametrize("cls", classes, ids=lambda cls: cls.__name__)


@cache
def _fit(cls, encoder):
    estimator = make_small(cls, encoder)
    return estimator.fit(inputs_for(estimator, TEXTS), LABELS)


@pytest.fixture
def unfitted(cls, encoder_folder):
    return make_small(cls, encoder_folder)


@pytest.fixture
def fitted(cls, encoder_folder):
    return _fit(cls, encoder_folder)


def plain_params(estimator):
    return {name: repr(value) for name, value in estimator.get_params().items()}


def test_discovery_finds_estimators_of_each_kind():
    assert {sktext.TextCNNClassifier, sktext.LeNetClassifier} <= set(CLASSIFIERS)
    assert {sktext.JiebaTokenizer, sktext.HANClassifier} <= set(READERS)


def expected_failures(estimator):
    """Each of scikit-learn's checks that an estimator fails, and why."""
    dense, sparse = (f"check_sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse"))
    early = "liblinear stops at a tolerance, and the check compares to seven digits."
    shuffled = "Repeating a row changes the order and the number of gradient steps."
    negative = dict.fromkeys(
        ["check_class_weight_classifiers", "check_decision_proba_consistency"],
        "The check ignores the positive_only tag, and gives negative values.",
    )
    return {
        "LinearSVMClassifier": {dense: early, sparse: early},
        "LogisticClassifier": {sparse: early},
        "NBSVMClassifier": {dense: early, sparse: early, **negative},
        "NaiveBayesClassifier": negative,
        "OnlineLogisticClassifier": {dense: shuffled, sparse: shuffled},
        "LeNetClassifier": {dense: shuffled},
    }.get(type(estimator).__name__, {})


def each_check(estimators):
    mark = estimator_checks.parametrize_with_checks(
        estimators, expected_failed_checks=expected_failures
    )
    # scikit-learn 1.6 gives the cases as a generator, which pytest deprecates.
    names, cases = mark.args
    return pytest.mark.parametrize(names, list(cases), **mark.kwargs)


# scikit-learn 1.6 gives L-BFGS an option that later releases of SciPy deprecate.
@pytest.mark.filterwarnings("ignore:scipy.optimize.*iprint:DeprecationWarning")
@each_check([make_small(cls) for cls in ESTIMATORS if cls not in READERS])
def test_scikit_learn_checks_on_matrices(estimator, check):
    check(estimator)


@each(READERS)
def test_scikit_learn_checks_that_apply_to_text(cls, unfitted):
    for name in [
        "estimator_cloneable",
        "estimator_repr",
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "do_not_raise_errors_in_init_or_set_params",
        "get_params_invariance",
        "set_params",
        "mixin_order",
        "valid_tag_types",
        "estimator_tags_renamed",
    ]:
        getattr(estimator_checks, f"check_{name}")(cls.__name__, clone(unfitted))


@each(ESTIMATORS)
def test_every_parameter_is_documented(cls, unfitted):
    assert [name for name in unfitted.get_params(deep=False) if name not in cls.__doc__] == []


@each(ESTIMATORS)
def test_fit_changes_no_parameter_and_clone_forgets_it(unfitted, fitted):
    assert plain_params(fitted) == plain_params(unfitted)
    assert vars(clone(fitted)).keys() == vars(unfitted).keys()
    assert type(fitted).__name__ in fitted._repr_html_()


@each(ESTIMATORS)
def test_nonsense_in_any_parameter_is_refused_by_name(unfitted):
    unchecked = {"verbose", "random_state", "memory", "cache_dir", "estimators"}
    for name in unfitted.get_params(deep=False).keys() - unchecked:
        broken = clone(unfitted).set_params(**{name: float("nan")})
        with pytest.raises(ValueError, match=rf"\b{name} must "):
            broken.fit(inputs_for(unfitted, TEXTS[:9]), LABELS[:9])


@each([cls for cls in ESTIMATORS if get_tags(make_small(cls)).requires_fit])
def test_unfitted_use_is_an_error(unfitted):
    for method in ("predict", "predict_proba", "transform"):
        if hasattr(unfitted, method):
            with pytest.raises(NotFittedError):
                getattr(unfitted, method)(inputs_for(unfitted, TEXTS))
    if hasattr(unfitted, "transform") and not isinstance(unfitted, TextPreprocessor):
        with pytest.raises(NotFittedError):
            unfitted.get_feature_names_out()


@each(ESTIMATORS)
def test_a_seed_repeats_and_no_global_generator_moves(unfitted, fitted):
    def global_states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return joblib.hash([random.getstate(), numpy_state, torch.get_rng_state().numpy()])

    before, X = global_states(), inputs_for(fitted, NEW_TEXTS)
    # A fit on other data comes first, and must leave nothing behind.
    unfitted.fit(inputs_for(fitted, NEW_TEXTS[:8]), ["no", "yes"] * 4)
    unfitted.fit(inputs_for(fitted, TEXTS), LABELS)
    assert_same(answers(pickle.loads(pickle.dumps(unfitted)), X), answers(fitted, X))
    assert global_states() == before


@each(ESTIMATORS)
def test_a_pickle_holds_plain_data_under_public_names(fitted):
    modules = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    saved = pickle.dumps(fitted)
    Spy(io.BytesIO(saved)).load()
    assert {module for module in modules if not module.startswith("numpy")} == {"sktext"}


@each(ESTIMATORS)
def test_a_memory_mapped_model_works(fitted, tmp_path):
    joblib.dump(fitted, tmp_path / "model")
    X = inputs_for(fitted, NEW_TEXTS)
    assert_same(answers(joblib.load(tmp_path / "model", mmap_mode="r"), X), answers(fitted, X))


@each(ESTIMATORS)
def test_a_row_depends_on_neither_its_batch_nor_its_place(fitted):
    texts = [*NEW_TEXTS[:6], *ODD_TEXTS, " ".join(NEW_TEXTS)]
    together = answers(fitted, inputs_for(fitted, texts))
    assert len(together) == len(texts)
    assert together.dtype == object or np.isfinite(together).all()
    assert_same(answers(fitted, inputs_for(fitted, texts[::-1]))[::-1], together)
    for row, text in enumerate(texts):
        assert_same(answers(fitted, inputs_for(fitted, [text])), together[row : row + 1])


@each(READERS)
def test_every_form_of_texts_gives_the_same(fitted):
    texts = NEW_TEXTS[:4]
    series = pd.Series(texts, index=[9, 3, 3, 0])
    expected = answers(fitted, texts)
    frames = [series.to_frame("review"), pd.DataFrame({"id": range(4), "text": texts})]
    for form in [tuple(texts), np.array(texts), np.array(texts, object)[:, None], series, *frames]:
        assert_same(answers(fitted, form), expected)
    assert len(answers(fitted, [])) == 0


@each(READERS)
def test_bad_texts_are_explained(fitted):
    for X, message in [
        ("one text", "single string"),
        (["fine", None], "Row 1"),
        (pd.Series(["fine", np.nan]), "Row 1"),
        ([b"bytes"], "Decode"),
        (np.ones((2, 3)), "matrix of numbers"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "named 'text'"),
        (np.array([["足球", "比赛"], ["ok", "好"]]), "2 columns of text"),
    ]:
        with pytest.raises(ValueError, match=message):
            answers(fitted, X)


@each(TRANSFORMERS)
def test_fit_transform_is_fit_then_transform_and_names_its_columns(unfitted, fitted):
    output = unfitted.fit_transform(TEXTS, LABELS)
    output = np.asarray(output.toarray() if sparse.issparse(output) else output)
    assert_same(output, answers(fitted, TEXTS))
    if output.ndim == 2:
        assert len(fitted.get_feature_names_out()) == output.shape[1]


def pipeline_around(estimator):
    if is_classifier(estimator):
        return Pipeline([("step", estimator)])
    if not isinstance(estimator, TextPreprocessor):
        return Pipeline([("step", estimator), ("clf", LogisticRegression())])
    return Pipeline([("step", estimator), ("clf", sktext.make_recipe("tfidf-svm")[1:])])


@pytest.mark.slow
@each(CLASSIFIERS + TRANSFORMERS)
def test_grid_search_in_two_processes(unfitted):
    name, value = next(iter(unfitted.get_params(deep=False).items()))
    search = GridSearchCV(
        pipeline_around(unfitted), {f"step__{name}": [value]}, cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(inputs_for(unfitted, TEXTS), LABELS)
    assert np.isfinite(search.best_score_)
    assert set(search.predict(inputs_for(unfitted, NEW_TEXTS))) <= set(LABELS)


@each(TRANSFORMERS)
def test_pandas_output_changes_no_prediction(unfitted):
    expected = clone(pipeline_around(unfitted)).fit(TEXTS, LABELS).predict_proba(NEW_TEXTS)
    pipeline = pipeline_around(unfitted).set_output(transform="pandas")
    with sklearn.config_context(transform_output="pandas"):
        assert_same(pipeline.fit(TEXTS, LABELS).predict_proba(NEW_TEXTS), expected)


@each(CLOSED)
def test_it_learns_from_rows_sorted_by_any_integer_label(cls, encoder_folder):
    codes = {"food": 7, "money": -1, "sport": 3}
    texts, labels = make_corpus(150)
    order = np.argsort(labels)
    model = make_small(cls, encoder_folder, max_epochs=12, lr=0.01, n_filters=24, dropout=0.1)
    model.fit(inputs_for(model, [texts[row] for row in order]), [codes[n] for n in labels[order]])
    X = inputs_for(model, NEW_TEXTS)
    probabilities = model.predict_proba(X)
    assert model.classes_.tolist() == [-1, 3, 7]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    assert model.score(X, [codes[name] for name in NEW_LABELS]) > 0.8


@each([cls for cls in CLASSIFIERS if get_tags(make_small(cls)).classifier_tags.multi_label])
def test_several_labels_come_back_in_the_form_given(unfitted):
    texts, lists = make_multilabel_corpus(45)
    X, matrix = inputs_for(unfitted, texts), MultiLabelBinarizer().fit_transform(lists)
    matrix = pd.DataFrame(matrix, columns=list(TOPICS))
    from_lists, from_matrix = clone(unfitted).fit(X, lists), clone(unfitted).fit(X, matrix)
    probabilities = from_matrix.predict_proba(X)
    assert_same(from_lists.predict_proba(X), probabilities)
    chosen = probabilities > from_matrix.label_threshold_
    np.testing.assert_array_equal(from_matrix.predict(X), chosen)
    assert from_lists.predict(X).tolist() == [from_lists.classes_[row].tolist() for row in chosen]
    assert from_lists.score(X, lists) == from_matrix.score(X, matrix)


@each([cls for cls in CLASSIFIERS if get_tags(make_small(cls)).classifier_tags.multi_label])
def test_if_every_training_row_has_a_label_every_answer_has_one(unfitted):
    rows = [row for row in zip(*make_multilabel_corpus(45), strict=True) if row[1]]
    model = unfitted.fit(inputs_for(unfitted, [text for text, _ in rows]), [y for _, y in rows])
    model.label_threshold_ = 1.0
    X = inputs_for(model, [*NEW_TEXTS[:3], *ODD_TEXTS])
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert model.predict(X).tolist() == likeliest[:, None].tolist()


@each(CLOSED)
def test_ten_rows_with_a_class_of_one_fit(unfitted):
    labels = ["a"] * 5 + ["b"] * 4 + ["lone"]
    unfitted.fit(inputs_for(unfitted, TEXTS[:10]), labels)
    assert unfitted.predict_proba(inputs_for(unfitted, TEXTS[:2])).shape == (2, 3)


@each(CLOSED)
def test_sample_weight_decides_between_conflicting_rows(cls, encoder_folder):
    model = make_small(cls, encoder_folder, max_epochs=25)
    X = inputs_for(model, TEXTS[:1] * 8)
    for weights, winner in [([9, 1] * 4, "a"), ([1, 9] * 4, "b")]:
        assert model.fit(X, ["a", "b"] * 4, sample_weight=weights).predict(X)[0] == winner


@each(LEARNERS)
def test_bad_labels_are_explained(unfitted):
    X = inputs_for(unfitted, TEXTS[:4])
    for y, params, message in [
        (["a"] * 4, {}, "at least two"),
        (["a", "b"], {}, "4 rows but y has 2"),
        (["a", "b", None, "a"], {}, "Row 2 of y"),
        ([0.5, 1.5, 2.5, 0.5], {}, "continuous"),
        (["a", 1, "a", 1], {}, "mixes"),
        (None, {}, "y is None"),
        ([0, 1, 0, 1], {"sample_weight": [1, 1, -1, 1]}, "sample_weight"),
        ([0, 1, 0, 1], {"X_val": X}, "go together"),
    ]:
        with pytest.raises(ValueError, match=message):
            unfitted.fit(X, y, **params)


@each(ESTIMATORS)
def test_no_fitted_attribute_is_a_parameter(unfitted):
    assert [name for name in unfitted.get_params(deep=False) if name.endswith("_")] == []
