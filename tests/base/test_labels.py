import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sktext.base.labels import LabelCodec
from sktext.compose.splits import hold_out


@pytest.mark.parametrize(
    ("y", "form", "classes"),
    [
        (pd.Series(["b", "a", "b"], dtype="category"), "single", ["a", "b"]),
        ([True, False, True], "single", [False, True]),
        ([["a"], ["b"], ["a"]], "lists", ["a", "b"]),
        ([[3, 7], [7, 9], [3, 9]], "lists", [3, 7, 9]),
        ([[0], [], [0, 1]], "lists", [0, 1]),
        ([[0, 1], [1, 1], [0, 0]], "matrix", [0, 1]),
        (pd.DataFrame({"z": [0, 1, 1], "a": [1, 1, 0]}), "matrix", ["z", "a"]),
    ],
)
def test_labels_survive_a_round_trip(y, form, classes):
    codec = LabelCodec.learn(y)
    assert (codec.form, codec.classes.tolist()) == (form, classes)
    expected = y if isinstance(y, list) else np.asarray(y).tolist()
    assert codec.decode(codec.encode(y, 3)).tolist() == expected


def test_matrices_may_be_sparse_or_have_their_columns_in_another_order():
    frame = pd.DataFrame({"z": [0, 1], "a": [1, 1]})
    codec = LabelCodec.learn(frame)
    for y in (frame[["a", "z"]], sparse.csr_array(frame.to_numpy())):
        np.testing.assert_array_equal(codec.encode(y, 2), frame)


def test_a_label_that_was_never_seen_is_a_miss():
    codec = LabelCodec.learn([["a"], ["b"]])
    predicted = np.array([[True, False]] * 2)
    assert codec.matches(predicted, [["a"], ["a", "new"]]).tolist() == [True, False]
    assert LabelCodec.learn(["a", "b"]).matches(np.array([0, 1]), ["a", "c"]).tolist() == [1, 0]


@pytest.mark.parametrize("kind", [list, np.array, tuple])
def test_a_series_of_vectors_is_a_matrix(kind):
    y = pd.Series([kind(row) for row in np.eye(3, dtype=int).tolist()] * 4)
    codec = LabelCodec.learn(y)
    assert (codec.form, codec.classes.tolist()) == ("matrix", [0, 1, 2])
    assert codec.encode(y, 12).tolist() == np.array(y.tolist()).tolist()


def test_a_column_of_vectors_is_a_matrix():
    with pytest.warns(UserWarning, match="column-vector"):
        codec = LabelCodec.learn(pd.DataFrame({"y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}))
    assert (codec.form, codec.classes.tolist()) == ("matrix", [0, 1, 2])


@pytest.mark.parametrize("y", [[["1", "0", "0"], ["0", "1", "0"]], [[1, 0, 0], [0, 1]]])
def test_untidy_vectors_are_not_lists_of_classes_0_and_1(y):
    with pytest.raises(ValueError, match="0/1 vectors"):
        LabelCodec.learn(y)


def test_another_spelling_matches_a_class_only_if_it_fits_one():
    codec = LabelCodec.learn(["01", "1", "1.1", "2", "Sport"])
    labels = ["1", "01", "1.0", "1.10", "2.0", "sport"]
    assert codec.encode(labels, 6, allow_unknown=True).tolist() == [1, 0, -1, -1, 3, 4]
    assert LabelCodec.learn([False, True]).encode([1, 0.0, "TRUE"], 3).tolist() == [1, 0, 1]
    assert LabelCodec.learn([["1"], ["2"]]).matches(np.array([[True, False]]), [["1.0"]]).all()


def test_class_weights():
    codec, codes = LabelCodec.learn(["a", "b"]), np.array([0, 0, 0, 1])
    np.testing.assert_allclose(codec.weigh_classes("balanced", codes), [2 / 3, 2])
    assert codec.weigh_classes({"b": 5}, codes).tolist() == [1, 5]
    with pytest.raises(ValueError, match=r"names \['B'\]"):
        codec.weigh_classes({"B": 5}, codes)


def test_the_split_is_stratified_and_keeps_copies_and_rare_classes_together():
    codes = np.repeat([0, 1, 2], [120, 60, 3])
    groups = np.arange(len(codes)) // 3
    train, held = hold_out(codes, groups, 0.2, np.random.default_rng(0))
    assert np.bincount(codes[held], minlength=3).tolist() == [24, 12, 0]
    assert not set(groups[train]) & set(groups[held])
    assert sorted([*train, *held]) == list(range(len(codes)))
