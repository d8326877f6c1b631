import itertools
import json
import os
import pickle
import re
import shutil
from contextlib import chdir
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MultiLabelBinarizer
from tokenizers import Tokenizer

from sktext import (
    DistilledClassifier,
    EncoderClassifier,
    FastClassifier,
    HierarchicalClassifier,
    OpenSetClassifier,
    TextCleaner,
    export_model,
    load_exported,
    make_pipeline,
    make_recipe,
    triage,
)
from sktext.runtime.model import open_tokenizer
from tests.support import ODD_TEXTS, make_corpus, make_multilabel_corpus, run_python

TEXTS, LABELS = make_corpus()
HARD = [*TEXTS[:5], *ODD_TEXTS, "ＧＯＡＬ [PAD] café\t银行 Привет", " ".join(TEXTS) * 9]
SEVERAL = make_multilabel_corpus(60)[1]
FORMS = {
    "strings": [{"food": "=1", "money": "钱\ud800", "sport": "007"}[name] for name in LABELS],
    "integers": [{"food": -1, "money": 7, "sport": 3}[name] for name in LABELS],
    "booleans": LABELS == "food",
    "floats": (LABELS == "food") * 1.0,
    "lists": SEVERAL,
    "matrix": MultiLabelBinarizer().fit_transform(SEVERAL),
}


def assert_same_answers(exported, model, X=HARD):
    np.testing.assert_allclose(exported.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert repr(exported.predict(X).tolist()) == repr(model.predict(X).tolist())
    assert repr(exported.classes_.tolist()) == repr(model.classes_.tolist())


def run_readme(folder):
    [code] = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.S)
    assert len([line for line in code.splitlines() if line]) <= 10
    with chdir(folder):
        exec(code, names := {})
    return names


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("form", FORMS)
def test_labels_of_every_form_survive(form, tmp_path, capsys):
    model = FastClassifier(vector_size=2).fit(TEXTS, FORMS[form])
    assert_same_answers(exported := load_exported(export_model(model, tmp_path)), model)
    expected = triage(model, HARD, top_k=2, min_confidence=0.6)
    actual = triage(exported, HARD, top_k=2, min_confidence=0.6)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)
    run_readme(tmp_path)
    labels = triage(model, ["Where is my parcel?", "快递到哪了？"])["prediction"].tolist()
    # triage puts the likeliest of several labels first, and the README keeps the classes' order.
    labels = [sorted(row) if isinstance(row, list) else row for row in labels]
    assert capsys.readouterr().out == f"{labels}\n"


def test_the_readme_gives_the_models_probabilities_alone_and_in_a_batch(fast, folder):
    predict_proba, expected = run_readme(folder)["predict_proba"], fast.predict_proba(HARD)
    np.testing.assert_allclose(predict_proba(HARD), expected, atol=1e-5)
    np.testing.assert_allclose([predict_proba([text])[0] for text in HARD], expected, atol=1e-5)


def test_any_texts_get_the_models_answers(fast, folder):
    exported = load_exported(folder)

    @given(st.lists(st.text() | st.text("goal 足球\n"), max_size=5))
    def check(texts):
        assert_same_answers(exported, fast, texts)

    check()
    assert_same_answers(pickle.loads(pickle.dumps(exported)), fast, TEXTS * 20)


def test_ascii_texts_get_the_tokenizers_own_ids():
    model = FastClassifier(max_length=8).fit(["Ab 好", "\x7f~!c"], [0, 1])
    tokenizer = Tokenizer.from_str(model.tokenizer_json_)
    padded = json.loads(model.tokenizer_json_) | {"padding": {"pad_id": 1}}
    encode, _ = open_tokenizer(json.dumps(padded).encode(), of_characters=True)

    @given(st.lists(st.text(st.characters(codec="ascii")) | st.text("aB \t\r\x00\x1c好")))
    @example([f"a {chr(number)} b" for number in range(128)] + [" " * 99 + "[UNK]"])
    def check(texts):
        assert encode(texts) == [tokenizer.encode(text).ids for text in texts]

    check()


def test_every_form_of_texts_is_read_as_the_model_reads_it(fast, folder):
    exported, series = load_exported(folder), pd.Series(TEXTS[:3], index=[5, 5, 0])
    titled = pd.DataFrame({"title": ["足球", None, "银"], "text": [None, "米饭", "行"], "id": 1})
    for X in [titled, titled[:1], series, series.to_frame("review"), series.to_numpy()[:, None]]:
        assert_same_answers(exported, fast, X)
    for X, message in [
        ("one text", "single string"),
        (["fine", None], "Row 1"),
        ({"text": "a"}, "got dict"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "named 'text'"),
    ]:
        with pytest.raises(ValueError, match=message):
            exported.predict(X)


def test_int8_is_smaller_and_close(tmp_path):
    model = FastClassifier(random_state=0).fit(TEXTS, np.arange(len(TEXTS)) % 30)
    whole = export_model(model, tmp_path / "whole")
    small = export_model(model, tmp_path / "small", int8=True, check_on=TEXTS)
    assert len(contents(small)["model.onnx"]) < 0.5 * len(contents(whole)["model.onnx"])
    exported = load_exported(small)
    np.testing.assert_allclose(exported.predict_proba(HARD), model.predict_proba(HARD), atol=0.01)
    assert exported.config["check"]["same_labels"] == 1


def test_thresholds_are_read_from_the_folder(tmp_path):
    model = FastClassifier().fit(*make_multilabel_corpus(60))
    export_model(model, tmp_path, min_confidence=0.6)
    expected = triage(model, HARD, min_confidence=0.6)["needs_review"]
    assert 0 < expected.mean() < 1
    assert triage(load_exported(tmp_path), HARD)["needs_review"].equals(expected)
    edit_config(tmp_path, label_threshold=0)
    assert load_exported(tmp_path).predict(["好"])[0] == ["food", "money", "sport"]


def test_wrappers_are_looked_through(fast, tmp_path):
    search = GridSearchCV(make_recipe("fast"), {"clf__lr": [0.3]}, cv=2).fit(TEXTS, LABELS)
    student = DistilledClassifier(FrozenEstimator(fast), n_variations=0).fit(TEXTS)
    for model in (search, student, FrozenEstimator(fast)):
        assert_same_answers(load_exported(export_model(model, tmp_path)), model)


@pytest.mark.parametrize("max_length", [100, None])
def test_an_encoder_reads_texts_of_several_windows_alike(encoder_folder, tmp_path, max_length):
    model = EncoderClassifier(
        encoder=encoder_folder, max_length=max_length, max_epochs=1, random_state=0
    )
    model.fit(TEXTS, LABELS if max_length else SEVERAL)
    size = model.reader_.size
    texts = [*HARD, *("好" * n + "球" for n in (size - 2, size - 1, size, 2 * size - 1))]
    assert_same_answers(load_exported(export_model(model, tmp_path)), model, texts)
    predict_proba, expected = run_readme(tmp_path)["predict_proba"], model.predict_proba(texts)
    np.testing.assert_allclose(predict_proba(texts), expected, atol=1e-5)
    np.testing.assert_allclose([predict_proba([text])[0] for text in texts], expected, atol=1e-5)

    whole = contents(tmp_path)["model.onnx"]
    small = load_exported(export_model(model, tmp_path, int8=True))
    assert len(contents(tmp_path)["model.onnx"]) < len(whole) - 5_000
    np.testing.assert_allclose(small.predict_proba(texts), expected, atol=0.05)


@pytest.mark.parametrize("kind", ["fast", "unigrams", "examples", "integers", "student", "encoder"])
def test_an_open_set_keeps_its_threshold(kind, encoder_folder, tmp_path):
    inner = {
        "unigrams": FastClassifier(max_ngram=1, random_state=0),
        "student": DistilledClassifier(FastClassifier(), n_variations=0, random_state=0),
        "encoder": EncoderClassifier(encoder=encoder_folder, max_epochs=1, random_state=0),
    }.get(kind, make_recipe("fast"))
    labels = FORMS["integers"] if kind == "integers" else LABELS
    unknown = "money" if kind == "examples" else "none"
    model = OpenSetClassifier(inner, unknown, 0.8, cv=2, random_state=0).fit(TEXTS, labels)
    exported, texts = load_exported(export_model(model, tmp_path)), HARD + make_corpus(30, 1)[0]
    np.testing.assert_allclose(exported.novelty(texts), model.novelty(texts), atol=1e-3)
    np.testing.assert_allclose(exported.predict_proba(texts), model.predict_proba(texts), atol=1e-4)
    assert (answers := exported.predict(texts).tolist()) == model.predict(texts).tolist()
    assert 0 < answers.count(unknown) < len(texts)
    saved = exported.config["unknown_label"], exported.config["novelty_threshold"]
    assert saved == (unknown, model.threshold_)


def test_other_models_are_refused_with_a_remedy_that_works(tmp_path):
    cleaned = make_pipeline(TextCleaner(), FastClassifier())
    for model, name in [
        (OpenSetClassifier(make_recipe("nb-svm"), cv=2), "NBSVM"),
        (HierarchicalClassifier(FastClassifier()), "a HierarchicalClassifier around Fast"),
        (cleaned, "steps before"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.*distill_model"):
            export_model(model.fit(TEXTS, LABELS), tmp_path / "model")
    with pytest.raises(NotFittedError):
        export_model(make_recipe("fast"), tmp_path / "model")
    with pytest.raises(ValueError, match="converted with str"):
        export_model(FastClassifier().fit(["a", "b"], [date.min, date.max]), tmp_path / "model")
    assert not list(tmp_path.iterdir())
    export_model(DistilledClassifier(FrozenEstimator(model)).fit(TEXTS[:9]), tmp_path / "model")


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_that_answers_differently_replaces_nothing(folder, int8):
    class Reversed(FastClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    before = contents(folder)
    for place in (folder, folder.parent / "new"):
        with pytest.raises(ValueError, match="differ from the model's"):
            export_model(Reversed().fit(TEXTS, LABELS), place, int8=int8)
    assert contents(folder) == before and list(folder.parent.iterdir()) == [folder]


def test_only_an_earlier_exports_own_files_are_replaced(fast, folder, tmp_path):
    (folder / "notes.txt").write_text("mine")
    export_model(fast, folder, int8=True)
    assert load_exported(folder).config["int8"] and contents(folder)["notes.txt"] == b"mine"
    (tmp_path / "README.md").write_text("mine")
    for place, message in [
        (tmp_path, "left alone"),
        (tmp_path / "README.md", "is a file"),
        (tmp_path / "no" / "such", "cannot be written"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_model(fast, place)
    assert (tmp_path / "README.md").read_text() == "mine"


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_bytes()) | changes
    # As Notepad saves it.
    (folder / "config.json").write_text(json.dumps(config, indent=1), "utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "config.json"])
def test_a_damaged_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for damaged in (b"", whole[:-9], whole[:20] + b"\xff" + whole[21:]):
        (folder / name).write_bytes(damaged)
        with pytest.raises(ValueError, match=f"damaged: {name}"):
            load_exported(folder)
    (folder / name).unlink()
    with pytest.raises(ValueError, match=name):
        load_exported(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3, "classes": None}, "Upgrade sktext"),
        ({"format": None}, "not an export's"),
        ({"classes": ["a", "b"]}, "as many classes"),
        ({"classes": ["a", "a", "b"]}, '"classes"'),
        ({"classes": [[], [], []]}, '"classes"'),
        ({"novelty_threshold": 3.0}, "Set it back to null"),
        ({"classes": ["sport", "money", "food"]}, r'back to \["food", "money", "sport"\]'),
        ({"labels": "lists"}, 'back to "single"'),
        ({"labels": ["single"]}, '"labels"'),
        ({"min_confidence": 80}, '"min_confidence"'),
        ({"record": {"columns": {"text": 3}}}, '"record"'),
    ],
)
def test_a_newer_or_wrong_configuration_is_refused(folder, changes, message):
    edit_config(folder, **changes)
    with pytest.raises(ValueError, match=message):
        load_exported(folder)


def test_a_first_format_folder_with_reordered_classes_is_refused(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "saved_models/export-1/fast", tmp_path / "a"
    )
    edit_config(folder, classes=load_exported(folder).config["classes"][::-1])
    with pytest.raises(ValueError, match="wrong labels"):
        load_exported(folder)


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_exporting_again_keeps_what_the_user_set(fast, folder):
    edit_config(folder, min_confidence=0.8, label_threshold=0.3)
    for file in folder.iterdir():
        file.chmod(0o600)
    config = load_exported(export_model(fast, folder)).config
    assert (config["min_confidence"], config["label_threshold"]) == (0.8, 0.3)
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}
    assert load_exported(export_model(fast, folder, min_confidence=0)).config["min_confidence"] == 0


@pytest.mark.parametrize("stop", range(5))
def test_stopping_at_any_rename_leaves_a_whole_export(stop, fast, folder, monkeypatch):
    newer = FastClassifier(random_state=0).fit(["tasty", "awful"], ["good", "bad"])
    killed, renames = folder.with_name("killed"), itertools.count()

    def stopping(rename):
        def wrapped(path, target):
            if next(renames) == stop:
                # A kill would leave the folder as it is now.
                shutil.copytree(folder, killed)
                raise KeyboardInterrupt
            return rename(path, target)

        return wrapped

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, stopping(getattr(Path, name)))
    with pytest.raises(KeyboardInterrupt):
        export_model(newer, folder)
    assert len(contents(folder)) == 4
    for place in (folder, killed):
        assert_same_answers(load_exported(place), newer if stop else fast)
    assert_same_answers(load_exported(export_model(fast, killed)), fast)


def test_n_threads_is_any_whole_number(folder):
    assert load_exported(folder, n_threads=np.int64(2)).predict(["tasty noodles"]) == ["food"]
    for wrong in (0, 1.0, True):
        with pytest.raises(ValueError, match="whole number from 1"):
            load_exported(folder, n_threads=wrong)


def test_the_runtime_imports_only_what_it_says(folder):
    code = """if True:
        import sys
        for name in "torch sklearn scipy pandas joblib onnx transformers typer rich".split():
            sys.modules[name] = None
        from sktext import load_exported
        print(load_exported(sys.argv[1]).predict(["tasty noodles"])[0])"""
    assert run_python(code, folder).stdout == "food\n"
