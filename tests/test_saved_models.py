"""A model saved by any release opens in this one, and gives the answers that it gave then.

A released format's files are never rewritten. For a new estimator, or a new format, add the
missing ones with ``python -m tests.test_saved_models``.
"""

import json
import pickle
import tempfile
import zlib
from contextlib import chdir
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from sktext import (
    OpenSetClassifier,
    evaluate_model,
    export_model,
    load_exported,
    make_recipe,
    train_model,
)
from sktext.base.state import FORMAT_VERSION
from sktext.runtime.model import EXPORT_FORMAT
from tests.support import (
    answers,
    build_encoder,
    inputs_for,
    make_corpus,
    make_multilabel_corpus,
    make_small,
    public_estimators,
    shrink,
)

FOLDER = Path(__file__).parent / "saved_models"
CURRENT = FOLDER / f"format-{FORMAT_VERSION}"
EXPORTS = FOLDER / f"export-{EXPORT_FORMAT}"
TEXTS = ["今天足球比赛，ＧＯＡＬ！Tasty noodles。", "<b>银行</b>利率3.5%", "没见过的词", ""]
# These cover what flows between steps, which no estimator shows alone.
RECIPES = ["nb-svm", "wtl-bilstm", "d2v-logistic"]


def outputs(model):
    return answers(model, TEXTS if hasattr(model, "steps") else inputs_for(model, TEXTS))


# The Pipeline container has no fitted state, so its version doesn't matter.
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator Pipeline")
@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/*.joblib")), ids=lambda file: file.stem)
def test_a_saved_model_gives_its_old_answers(file):
    actual = outputs(joblib.load(file))
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    if actual.dtype == object:
        assert actual.tolist() == expected
    else:
        # An encoder's states are rounded to half precision, and gensim's sigmoid is a table, so
        # another processor's last bit can show in the third decimal.
        is_coarse = file.stem.startswith(("Bert", "FewShot", "ZeroShot", "Doc2Vec", "d2v"))
        np.testing.assert_allclose(actual, expected, atol=5e-3 if is_coarse else 1e-5)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("BertChunkClassifier", {"standardize": True, "pooling": "mean"}),
        ("Doc2VecIncentive", {"normalize": True}),
        ("LeNetClassifier", {"pooling": "average"}),
    ],
)
def test_parameters_that_an_old_model_lacked_wait_for_its_next_fit(name, params):
    model = joblib.load(FOLDER / "format-1" / f"{name}.joblib")
    before = outputs(model)
    again = pickle.loads(pickle.dumps(model.set_params(**params)))
    np.testing.assert_allclose(outputs(again), before, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("file", sorted(FOLDER.glob("*/command-*.joblib")))
def test_a_model_that_the_command_trained_has_its_record(file):
    model = joblib.load(file)
    texts, labels = make_corpus()
    assert model.record_["columns"]["text"] == ["Notes"]
    assert not {"data_layout_", "training_digests_"} & vars(model).keys()
    with pytest.warns(UserWarning, match="trained on 60 of these 60"):
        evaluate_model(model, pd.DataFrame({"Notes": texts, "text": "", "Team": labels}))


def test_an_old_model_lets_go_of_its_unlabelled_texts():
    file = FOLDER / "format-2" / "unlabelled-parameter.joblib"
    assert b"a private sentence" in zlib.decompress(file.read_bytes())
    assert b"a private sentence" not in pickle.dumps(joblib.load(file))


def test_every_estimator_has_a_saved_model():
    names = {cls.__name__ for cls in public_estimators()} | set(RECIPES)
    assert names <= {file.stem for file in CURRENT.glob("*.joblib")}


@pytest.mark.parametrize("file", sorted(FOLDER.glob("export-*/*.json")), ids=lambda file: file.stem)
def test_an_exported_folder_gives_its_old_answers(file):
    model, expected = load_exported(file.with_suffix("")), json.loads(file.read_bytes())
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected["probabilities"], atol=1e-4)
    assert model.predict(TEXTS).tolist() == expected["labels"]


def test_the_export_format_has_its_folders():
    assert {file.stem for file in EXPORTS.glob("*.json")} == {"fast", "encoder"}


def add_missing_exports():
    EXPORTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        fast = OpenSetClassifier(make_recipe("fast", clf__max_ngram=3), cv=2, random_state=0)
        encoder = shrink(make_recipe("encoder"), str(build_encoder(Path(folder))))
        for name, model, corpus in [
            ("fast", fast, make_corpus()),
            ("encoder", encoder, make_multilabel_corpus()),
        ]:
            if not (EXPORTS / name).exists():
                export_model(model.fit(*corpus), EXPORTS / name, int8=name == "encoder")
                exported = load_exported(EXPORTS / name)
                expected = {
                    "probabilities": exported.predict_proba(TEXTS).tolist(),
                    "labels": exported.predict(TEXTS).tolist(),
                }
                (EXPORTS / f"{name}.json").write_text(json.dumps(expected) + "\n")


def add_missing_models():
    texts, labels = make_corpus(30)
    settings = {"embed_encoder": True, "embedding_dim": 12, "max_epochs": 8}
    models = {cls.__name__: make_small(cls, "encoder", **settings) for cls in public_estimators()}
    models["AutoTextClassifier"].set_params(encoder=None)
    models["TextClusterer"].set_params(encoder=None)
    models |= {name: shrink(make_recipe(name)) for name in RECIPES}
    models["command-pipeline"] = "nb-svm"
    CURRENT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        build_encoder(Path("encoder"))
        for name, model in models.items():
            if (file := CURRENT / f"{name}.joblib").exists():
                continue
            if name == "command-pipeline":
                table = pd.DataFrame(dict(zip(("Notes", "Team"), make_corpus(), strict=True)))
                model = train_model(table, model, text_column="Notes", label_column="Team").model
            else:
                model.fit(texts if name in RECIPES else inputs_for(model, texts), labels)
            reader = [
                *getattr(model, "embedders_", []),
                getattr(model, "embedder_", None) or model,
            ][0]
            if "encoder_source_" in vars(reader):
                reader.encoder = reader.encoder_source_ = "encoder"
            joblib.dump(model, file, compress=9)
            expected = json.dumps(outputs(model).tolist(), ensure_ascii=False)
            file.with_suffix(".json").write_text(expected + "\n", encoding="utf-8")


if __name__ == "__main__":
    add_missing_models()
    add_missing_exports()
