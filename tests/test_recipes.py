import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import sktext
from sktext import list_recipes, make_recipe
from tests.support import make_corpus, make_multilabel_corpus, run_python, shrink

TEXTS, LABELS = make_corpus()
NEW_TEXTS, NEW_LABELS = make_corpus(30, seed=1)
LINEAR = ["tfidf-svm", "tfidf-logistic", "nb-svm", "hashed-logistic"]

RELOAD = """if True:
    import sys, joblib, numpy as np
    for name, (model, X, expected) in joblib.load(sys.argv[1]).items():
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5, err_msg=name)
        print(name)"""


@pytest.mark.slow
def test_every_recipe_reloads_elsewhere_without_its_files(encoder_folder, tmp_path):
    files = {name: tmp_path / name for name in ("user_words", "stop_words", "pretrained")}
    files["user_words"].write_text("足球比赛 9 n\n", encoding="utf-8")
    files["stop_words"].write_text("the\n今天\n", encoding="utf-8")
    trained = sktext.Word2VecEmbedder(6, tokenizer=sktext.JiebaTokenizer("mixed")).fit(TEXTS)
    rows = zip(trained.vocabulary_, trained.vectors_, strict=True)
    files["pretrained"].write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows), encoding="utf-8"
    )
    frame = pd.DataFrame({"title": [text[:5] for text in TEXTS], "text": TEXTS})
    X, saved = frame[:9].assign(text=[*NEW_TEXTS[:8], "今天足球比赛"]), {}
    for name in list_recipes():
        model = shrink(make_recipe(name), encoder_folder, max_epochs=1, **files)
        for key in [key for key in model.get_params() if key.endswith("w2v")]:
            model.set_params(**{key: sktext.Word2VecEmbedder(pretrained=files["pretrained"])})
        saved[name] = model.fit(frame, LABELS), X, model.predict_proba(X)
        assert set(model.named_steps) <= {
            "tok",
            "w2v",
            "tfidf",
            "lda",
            "d2v",
            "hash",
            "bert",
            "clf",
        }
    joblib.dump(saved, tmp_path / "models")
    for file in files.values():
        file.unlink()
    reloaded = run_python(RELOAD, tmp_path / "models", PYTHONHASHSEED="123").stdout
    assert reloaded.split() == list(list_recipes())


def test_one_grid_serves_svm_logistic_and_network():
    steps = [("tok", sktext.JiebaTokenizer()), ("w2v", sktext.Word2VecEmbedder(random_state=0))]
    pipeline = Pipeline([*steps, ("tfidf", sktext.TfidfWeighter()), ("clf", SVC())])
    classifiers = [SVC(), LogisticRegression(), shrink(sktext.TextCNNClassifier())]
    grid = {"clf": classifiers, "tfidf": [sktext.TfidfWeighter(), "passthrough"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*make_corpus(600))
    assert search.cv_results_["mean_test_score"].min() > 0.8


@pytest.mark.parametrize("name", LINEAR)
def test_linear_recipes_learn_several_labels(name):
    model = make_recipe(name).fit(*make_multilabel_corpus(200))
    assert model.score(*make_multilabel_corpus(50, seed=1)) > 0.9


@pytest.mark.parametrize("name", LINEAR)
def test_linear_recipes_tell_a_title_from_a_body(name):
    # The same words in the same order: only where the title ends differs.
    X = pd.DataFrame({"title": ["a b", "a"] * 10, "text": ["c", "b c"] * 10})
    assert make_recipe(name).fit(X, [0, 1] * 10).predict(X[:2]).tolist() == [0, 1]


def test_negation_changes_the_features():
    features = make_recipe("tfidf-svm")[:-1].fit_transform(["服务不好", "服务好"]).toarray()
    assert not np.allclose(*features)


def test_parameters_reach_their_steps():
    model = make_recipe("wtl-bilstm", clf__C=3, clf=SVC(), lda="passthrough", w2v__window=2)
    assert isinstance(model, Pipeline)
    assert (model["clf"].C, model["lda"], model["w2v"].window) == (3, "passthrough", 2)
    assert make_recipe("wtl-bilstm")["w2v"].window != 2


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("text-cnn", {}, "Did you mean textcnn"),
        ("?", {}, "Choose from tfidf-svm"),
        ("textcnn", {"lr": 1}, "Did you mean clf__lr"),
        ("textcnn", {"clf__max_epoch": 1}, "Did you mean clf__max_epochs"),
    ],
)
def test_a_misspelling_gets_a_suggestion(name, params, message):
    with pytest.raises(ValueError, match=message):
        make_recipe(name, **params)
