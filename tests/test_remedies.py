"""An error's advice is a promise: each case makes a mistake, and then does as it is told."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import sktext
from sktext import JiebaTokenizer, LinearSVMClassifier, TextChunker
from sktext.recipes import make_model
from tests.support import count_topics, make_corpus

TEXTS, LABELS = make_corpus()
COUNTS = count_topics(TEXTS)


def compete(member, name="one", **params):
    model = sktext.CompetitionClassifier([(name, member)]).fit(COUNTS, LABELS, **params)
    return model.score(COUNTS, LABELS)


def test_a_member_without_probabilities():
    with pytest.raises(ValueError, match="CalibratedClassifierCV, or use LinearSVMClassifier"):
        compete(SVC())
    assert compete(CalibratedClassifierCV(SVC())) == compete(LinearSVMClassifier()) == 1


def test_a_member_without_weights_or_with_a_parameters_name():
    with pytest.raises(ValueError, match="Leave it out"):
        compete(KNeighborsClassifier(), sample_weight=np.ones(60))
    with pytest.raises(ValueError, match="Choose another"):
        compete(KNeighborsClassifier(), "calibrate")
    assert compete(KNeighborsClassifier()) == 1


def test_a_class_with_neither_titles_nor_bodies():
    model = sktext.TSOHHANClassifier(*[sktext.make_recipe("nb-svm")] * 2)
    X = pd.DataFrame({"title": ["rice", "", "bank"], "text": ["tasty", "", "shares"]})
    y = ["food", "money", "money"]
    with pytest.raises(ValueError, match="Add rows of a second class"):
        model.fit(X[:2], y[:2])
    assert model.fit(X, y).predict(X[::2]).tolist() == ["food", "money"]


def test_a_steps_parameter_for_auto():
    with pytest.raises(ValueError, match="name a recipe"):
        make_model("auto", clf__C=2)
    assert make_model("nb-svm", clf__C=2)["clf"].C == 2


def test_a_tokenizer_that_is_not_one():
    with pytest.raises(ValueError, match=r"JiebaTokenizer\(unit='char'\)"):
        sktext.TfidfWeighter(tokenizer="char").fit(["好吃"])
    weighter = sktext.TfidfWeighter(tokenizer=JiebaTokenizer(unit="char")).fit(["好吃", "吃好"])
    assert set(weighter.get_feature_names_out()) == {"好", "吃"}


def test_a_word_list_that_cannot_be_read(tmp_path):
    def cut(stop_words):
        return JiebaTokenizer(stop_words=stop_words).fit_transform(["我们喜欢"])[0]

    file = tmp_path / "words.txt"
    with pytest.raises(ValueError, match=r"list of words.*builtin.*path of a file"):
        cut(file)
    file.write_text("我们", encoding="gbk")
    with pytest.raises(ValueError, match="Save it as UTF-8, or pass the words as a list"):
        cut(file)
    file.write_text("我们", encoding="utf-8")
    assert cut(file) == cut(["我们"]) == cut("builtin") == ["喜欢"]


def test_chunks_that_are_too_long_or_too_few():
    def chunk(*sizes):
        return TextChunker(*sizes, max_characters=3).fit_transform(["一二三四五"])[0]

    with pytest.raises(ValueError, match="Lower piece_length or pieces_per_chunk"):
        chunk(2, 2)
    with pytest.warns(UserWarning, match="n_chunks=None keeps it all"):
        chunk(1, 2, 1)
    assert chunk(1, 2, None) == chunk(2, 1, None) == ["一二", "三四", "五"]
