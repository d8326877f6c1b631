import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier

import sktext
from sktext.auto.blending import Holdout
from sktext.base.duplicates import group_duplicates, same_text_keys
from sktext.compose.fitting import Rows

TEXTS = ["Good food", "ＧＯＯＤ,  food!", "好吃", "好 吃。", "?", "!", "good mood"]
TOKENS = sktext.JiebaTokenizer().fit_transform(TEXTS)


@pytest.mark.parametrize(
    "form",
    [
        lambda: TEXTS,
        lambda: pd.Series(TEXTS, index=range(7, 0, -1)),
        lambda: pd.DataFrame({"review": TEXTS}),
        lambda: pd.DataFrame({"text": TEXTS, "id": range(7)}),
        lambda: pd.DataFrame({"title": TEXTS, "text": None}),
        lambda: TOKENS,
        lambda: sktext.Word2VecEmbedder(4, epochs=1).fit_transform(TOKENS),
    ],
)
def test_documents_have_the_same_duplicates_in_every_form(form):
    assert group_duplicates(form()).tolist() == [0, 0, 1, 1, 2, 3, 4]


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, sparse.csr_array])
def test_rows_of_numbers_must_be_equal(form):
    assert group_duplicates(form([[1.5, 0], [-1.5, 0], [15, 0], [1.5, 0]])).tolist() == [0, 1, 2, 0]


def test_a_long_body_links_rows_unless_it_is_a_placeholder():
    bodies = ["a long story, " * 3, "a long story. " * 3, "rt", "rt"]
    bodies += ["Subscribe to read the rest of this article."] * 11
    X = pd.DataFrame({"title": [f"t{n}" for n in range(15)], "text": bodies})
    assert group_duplicates(X).tolist() == [0, *range(14)]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("Great food!", "great  food", True),
        ("好吃，不贵。", "好吃 不贵", True),
        ("Learn C++?", "Learn C#?", False),
        ("service 👍", "service 👎", False),
        ("fine :)", "fine :(", False),
        ("balance -50", "balance 50", False),
        ("3.5 stars", "35 stars", False),
        ("x > 1", "x < 1", False),
        ("?", "!", False),
    ],
)
def test_symbols_keep_texts_apart_and_sentence_marks_do_not(first, second, is_same):
    assert (len(set(same_text_keys([first, second]))) == 1) == is_same


class Spy(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = list(X)
        return super().fit(X, y, sample_weight)


def test_every_split_keeps_the_same_duplicates_together():
    texts = [f"story {n}" for n in range(60)] + [f"STORY  {n}!" for n in range(60)]
    y = np.arange(120) % 2
    folds = sktext.compare(texts, y, Spy(), cv=2, verbose=0).details.folds
    folds += Holdout(Rows(texts, y), np.random.default_rng(0)).folds
    contest = sktext.CompetitionClassifier([Spy()], calibrate=True).fit(texts, y)
    titled = sktext.TSOHHANClassifier(Spy(), Spy()).fit(texts, y)
    trained = [np.isin(range(120), fold.train) for fold in folds]
    trained += [np.isin(texts, spy.seen_) for spy in (*contest.estimators_, titled.body_model_)]
    for mask in trained:
        assert not mask.all() and (mask[:60] == mask[60:]).all()
