import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sktext import find_label_errors
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus(150)
FLIPPED = [4, 50, 99, 120]
NOISY = np.where(np.isin(np.arange(150), FLIPPED), np.roll(LABELS, 1), LABELS)


@pytest.mark.parametrize("model", [None, make_pipeline(CountVectorizer(), LogisticRegression())])
def test_flipped_labels_come_first_with_the_right_ones(model):
    found = find_label_errors(TEXTS, NOISY, model)
    assert list(found) == ["row", "label", "suggested", "score", "conflicts_with", "text"]
    assert found["score"].is_monotonic_decreasing
    assert sorted(found["row"]) == FLIPPED
    assert found["suggested"].tolist() == LABELS[found["row"]].tolist()
    assert found["label"].tolist() == NOISY[found["row"]].tolist()
    assert found.attrs["similar_classes"] == []


def test_the_users_own_columns_come_back_unchanged():
    own = {"id": [f"{n:05}" for n in range(150)], "score": pd.date_range("2024", periods=150)}
    table = pd.DataFrame({**own, "title": TEXTS, "text": None, "label": NOISY}, [7] * 150)
    found = find_label_errors(table, table["label"])
    assert list(found)[5:] == ["id", "score_", "title", "text"]
    expected = table.iloc[found["row"]]
    assert found["id"].tolist() == expected["id"].tolist() != []
    assert found["score_"].tolist() == expected["score"].tolist()


def test_copies_with_other_labels_are_paired_and_cannot_vouch_for_each_other():
    texts = [*TEXTS, TEXTS[0].upper() + "!", *[TEXTS[1] + "米"] * 4]
    found = find_label_errors(texts, [*LABELS, "sport", *["food"] * 4]).set_index("row")
    assert sorted(found.index) == [0, 150, 151, 152, 153, 154]
    assert found["conflicts_with"].dropna().to_dict() == {150: 0, 0: 150}
    assert found.index[-1] == 0


def test_rows_with_no_text_are_neither_copies_nor_suspects():
    table = pd.DataFrame({"id": range(150), "text": [*TEXTS[:141], *["", " ", None] * 3]})
    assert sorted(find_label_errors(table, NOISY, cv=3)["row"]) == FLIPPED


def test_a_label_that_one_row_has_is_suspect():
    found = find_label_errors(TEXTS, ["fodo", *LABELS[1:]])
    assert found[["row", "suggested", "score"]].to_numpy().tolist() == [[0, "food", 1]]


@pytest.mark.parametrize("one_in", [2, 5])
def test_two_names_for_one_class_are_paired(one_in):
    labels = np.where((LABELS == "food") & (np.arange(150) % one_in == 0), "meals", LABELS)
    [pair] = find_label_errors(TEXTS, labels).attrs["similar_classes"]
    assert (pair["first"], pair["second"]) == ("food", "meals")


def test_several_labels_a_row():
    texts, lists = make_multilabel_corpus(150)
    row = next(n for n, labels in enumerate(lists) if len(labels) == 2)
    noisy = [labels[: 1 if n == row else None] for n, labels in enumerate(lists)]
    first = find_label_errors(texts, noisy, sample_weight=np.ones(150)).iloc[0]
    assert (first["row"], first["label"], first["suggested"]) == (row, noisy[row], lists[row])


def test_clean_labels_give_an_empty_frame():
    assert find_label_errors(TEXTS, pd.factorize(LABELS)[0]).shape == (0, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": 1}, "cv must"),
        ({"estimator": "nb-svm"}, "make_recipe"),
        ({"y": LABELS[:9]}, "150 rows but y has 9"),
        ({"X": ["a", "b"], "y": [0, 1]}, "too few"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_label_errors(**{"X": TEXTS, "y": LABELS} | arguments)
