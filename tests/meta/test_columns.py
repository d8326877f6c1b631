import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sktext import (
    AutoTextClassifier,
    TextAndColumnsClassifier,
    explain,
    make_recipe,
    triage,
    write_report,
)
from sktext.compose.nesting import extra_columns
from sktext.meta.columns import encode, learn_encoding
from tests.support import make_corpus, make_multilabel_corpus


def make_table(n_rows=200, seed=0):
    """The text says nothing of the label, and each other column says all."""
    rng = np.random.default_rng(seed)
    urgent = rng.random(n_rows) < 0.5
    weeks = rng.integers(0, 50, n_rows)
    table = {
        "text": make_corpus(n_rows, seed)[0],
        "price": np.where(urgent, 0, rng.choice([-1, 1], n_rows)) * 100 + rng.random(n_rows) * 50,
        "channel": np.where(urgent, "phone", rng.choice(["mail", "web"], n_rows)),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * weeks + 5 * urgent, "D"),
        "note": [f"{'很着急' if u else '慢慢来'} {seed}x{n}" for n, u in enumerate(urgent)],
    }
    return pd.DataFrame(table, rng.permutation(n_rows)), np.where(urgent, "urgent", "calm")


def fit(table, labels, columns=None, estimator=None, **params):
    model = TextAndColumnsClassifier(estimator, columns, cv=2, random_state=0)
    return model.fit(table, labels, **params)


TABLE, LABELS = make_table()
NEW_TABLE, NEW_LABELS = make_table(seed=1)
KINDS = {"price": "number", "channel": "category", "day": "date", "note": "text"}


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, LABELS)


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_each_kind_of_column_is_recognised_and_learnt(name, kind):
    model = fit(TABLE, LABELS, [name])
    assert model.columns_ == {name: kind}
    assert model.score(NEW_TABLE, NEW_LABELS) > 0.95


def test_cells_read_from_a_csv_give_the_same_model(model):
    from_strings = fit(TABLE.astype(str), LABELS)
    assert from_strings.columns_ == KINDS
    assert extra_columns(from_strings) == list(KINDS)
    expected = model.predict_proba(NEW_TABLE)
    np.testing.assert_allclose(from_strings.predict_proba(NEW_TABLE), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(NEW_TABLE.astype(str)), expected)


@pytest.mark.parametrize(
    ("clean", "untidy"),
    [
        ([1200, 3.5, None, 12], ["$1,200", " 3.5", "N/A", "１２"]),
        (["2024-05-31", "2024-01-02", None], ["2024年5月31日", "2024/1/2", ""]),
        (["2024-05-31 09:00", "2024-01-02"], ["31/05/2024 9:00", "2.1.2024"]),
        (["2024-05-31", "2024-01-02"], ["5/31/2024", "1/2/2024"]),
        (["2024-05-31 21:30", "2024-01-02 00:05"], ["5/31/2024 9:30 PM", "1/2/2024 12:05:00 am"]),
        pytest.param(
            ["2024-05-31", "9999-12-31", "0001-01-01"],
            ["31/05/2024", "31/12/9999", "1/1/0001"],
            marks=pytest.mark.xfail(
                pd.__version__.startswith("2."), reason="reads years 1678 to 2261", strict=True
            ),
        ),
        (["a", "a", "b", "b", "c", "c"], ["007", "007", "010", "010", "250", "250"]),
        (["a", "a", "b", "b"], ["\ud800", "\ud800", "b", "b"]),
        ([True, True, False, False], ["TRUE", "true", "False", "false"]),
    ],
)
def test_untidy_cells_read_as_clean_ones(clean, untidy):
    columns = [pd.Series(cells, dtype=object) for cells in (clean, untidy)]
    first, second = (encode(learn_encoding("c", c, "auto"), c).toarray() for c in columns)
    assert first.any()
    np.testing.assert_allclose(first, second)


def test_missing_values_and_new_categories_are_ordinary(model):
    blank = NEW_TABLE.assign(price=np.nan, channel="pigeon", day=pd.NaT)
    assert model.score(blank, NEW_LABELS) > 0.9
    assert np.isfinite(model.predict_proba(blank.assign(note=None, price=1e300))).all()
    assert model.predict_proba(NEW_TABLE[:0]).shape == (0, 2)
    with pytest.warns(UserWarning, match="'price' holds numbers.*'lots'"):
        model.predict(NEW_TABLE.assign(price="lots"))


def test_the_order_of_day_and_month_is_not_guessed_for_new_rows():
    def read(*cells):
        return encode(encoding, pd.Series(cells, dtype=object)).toarray()

    encoding = learn_encoding("day", TABLE["day"], "auto")
    with pytest.warns(UserWarning, match="1 of its cells count as missing, such as '03/04/2024'"):
        found = read("31/05/2024", "5/31/2024", "4/4/2024", "03/04/2024")
    np.testing.assert_array_equal(found, read("2024-05-31", "2024-05-31", "2024-04-04", None))


def test_a_row_with_no_text_is_answered_by_its_columns():
    model = fit(TABLE.assign(text=TABLE["text"].where(np.arange(200) > 9)), LABELS, ["channel"])
    rows = pd.DataFrame({"text": np.nan, "channel": ["phone", "web", None]})
    table = triage(model, rows, min_confidence=0.1)
    assert table["prediction"].tolist()[:2] == ["urgent", "calm"]
    assert table["needs_review"].tolist() == [False, False, True]
    assert explain(model, rows)[0].columns[0].weight > 1


def test_a_report_takes_the_rows_with_no_text_that_the_model_does(tmp_path):
    table = TABLE.assign(text=TABLE["text"].where(np.arange(200) > 9))
    write_report(fit(table, LABELS, ["channel"]), tmp_path / "r", table, LABELS)
    assert "Empty texts: 10." in (tmp_path / "r").read_text(encoding="utf-8")


def test_being_missing_can_tell():
    table = TABLE[["text"]].assign(refund=np.where(LABELS == "urgent", np.nan, 3), empty=None)
    assert fit(table, LABELS).score(table, LABELS) == 1


def test_a_text_model_that_memorises_its_rows_does_not_crowd_out_the_columns():
    memoriser = make_pipeline(CountVectorizer(), DecisionTreeClassifier(random_state=0))
    table, labels = pd.concat([TABLE] * 3), np.tile(LABELS, 3)
    assert fit(table, labels, ["channel"], memoriser).score(NEW_TABLE, NEW_LABELS) > 0.95


def test_columns_count_where_every_text_is_the_same():
    model = fit(TABLE.assign(text="help"), LABELS, ["channel"])
    assert model.score(NEW_TABLE, NEW_LABELS) == 1


def test_noise_changes_no_answer():
    def noisy(seed):
        rng, (texts, labels) = np.random.default_rng(seed), make_corpus(150, seed)
        noise = {"x": rng.normal(size=150), "shop": rng.choice(list("abcdefghijklmnop"), 150)}
        return pd.DataFrame({"text": texts, "id": [f"T{n}" for n in range(150)], **noise}), labels

    model, (table, _) = fit(*noisy(0)), noisy(1)
    assert model.predict(table).tolist() == model.estimator_.predict(table["text"]).tolist()


def test_several_labels_a_row():
    texts, lists = make_multilabel_corpus(200)
    lists = [
        row + ["urgent"] * (label == "urgent") for row, label in zip(lists, LABELS, strict=True)
    ]
    table = TABLE.assign(text=texts)
    model = fit(table[:150], lists[:150], ["channel"])
    assert model.score(table[150:], lists[150:]) > 0.9


def test_rows_of_no_weight_teach_the_columns_nothing():
    labels = np.where(np.arange(200) < 140, np.where(LABELS == "calm", "urgent", "calm"), LABELS)
    model = fit(TABLE, labels, ["channel"], sample_weight=np.arange(200) >= 140)
    assert model.score(NEW_TABLE, NEW_LABELS) == 1


def test_explain_shows_the_columns_part():
    table = TABLE.assign(noise=np.arange(200) % 7, channel=TABLE["channel"] + "<b>\x1b")
    model = fit(table, LABELS, ["noise", "channel"])
    row = table[LABELS == "urgent"][:1]
    [found], [against] = explain(model, row), explain(model, row, label="calm")
    telling, noise = found.columns
    assert (found.method, telling.name, telling.value) == (
        "contributions",
        "channel",
        "phone<b>\x1b",
    )
    assert telling.weight > 10 * abs(noise.weight)
    assert against.columns[0].weight == pytest.approx(-telling.weight)
    assert "channel = phone&lt;b&gt;" in found._repr_html_()
    assert "channel = phone<b>" in found.__rich__().plain
    assert "\x1b" not in found.__rich__().plain + repr(found)
    assert explain(model, row, method="occlusion")[0].columns == found.columns


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (TABLE, ["prize"], r"columns \['prize'\], but it has .*'price'"),
        (TABLE["text"].tolist(), ["price"], "it is a list"),
        (TABLE, {"price": "money"}, "columns must be"),
        (TABLE, ["text"], "other than text"),
        (TABLE.assign(answer=LABELS), None, "'answer' of X holds the labels"),
        (TABLE.assign(label=(LABELS == "calm") * 1), None, "'label' of X holds the labels"),
        (TABLE.assign(day="03/04/2024"), None, "day or the month"),
        (pd.concat([TABLE, TABLE["price"]], axis=1), None, "more than one column"),
    ],
)
def test_bad_columns_are_explained(table, columns, message):
    with pytest.raises(ValueError, match=message):
        fit(table, LABELS, columns)


def test_a_column_that_is_gone_is_named(model):
    with pytest.raises(ValueError, match=r"\['day'\]"):
        model.predict(NEW_TABLE.drop(columns="day"))


def test_too_few_rows_leave_the_text_model_and_say_so():
    table = pd.DataFrame({"text": ["good", "bad"], "stars": [5, 1]})
    with pytest.warns(UserWarning, match="columns get no weight"):
        assert fit(table, ["a", "b"]).predict(table).tolist() == ["a", "b"]


@pytest.mark.parametrize("plain", [make_recipe("nb-svm"), AutoTextClassifier(time_limit=0.001)])
def test_a_plain_model_says_which_columns_it_ignores(plain):
    table = TABLE[["text", "price"]].assign(title="", label=LABELS)[:30]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plain.fit(table, table["label"])
    [message] = [str(w.message) for w in caught if "ignores" in str(w.message)]
    assert "['price']" in message


def fit_on_amounts(cells):
    table = pd.DataFrame({"text": [f"order {n}" for n in range(len(cells))], "amount": cells})
    model = TextAndColumnsClassifier(make_recipe("nb-svm"), cv=2, random_state=0)
    return model.fit(table, ["low", "high"] * (len(cells) // 2))


def weigh(model, cells):
    return model.predict_proba(pd.DataFrame({"text": "my order", "amount": cells}))


@pytest.mark.parametrize(
    ("numbers", "written"),
    [
        ([0.05, 0.3, 0.075, 0.5], ["5%", "30 %", "7.5%", "５０％"]),
        ([0.05, 0.3, 0.075, 0.5], ["5%", "30%", "7,5 %", "50%"]),
        ([12.5, 1234.56, 1.234, 2500], ["12,5", "1234,56", "1,234", "2500"]),
        ([12.5, 1234.56, 1200, 2e6], ["12,50 €", "1.234,56 €", "1.200 €", "EUR 2.000.000"]),
        ([12.5, 1234.56, 1200, 123456], ["12.5", "1,234.56", "$1,200", "₹1,23,456"]),
        ([12.5, 1234.56, 1200, 15000], ["12,5", "1\u202f234,56", "CHF 1'200", "1,5万"]),
        ([-12, 30, -5.5, 40], ["(12)", "+30", "−5.5", "4e1"]),
    ],
)
def test_written_numbers_are_the_numbers(numbers, written):
    typed, read = fit_on_amounts(numbers * 10), fit_on_amounts(written * 10)
    assert read.columns_ == {"amount": "number"}
    for model, cells in [(typed, written), (read, numbers), (read, written)]:
        np.testing.assert_allclose(weigh(model, cells), weigh(typed, numbers), atol=1e-6)
    assert typed.predict(pd.DataFrame({"text": "my order", "amount": written}))[1] == "high"


def test_a_lone_cell_is_read_with_the_decimal_mark_of_training():
    model = fit_on_amounts(["12,5", "1.300,5"] * 20)
    np.testing.assert_allclose(weigh(model, ["1.200"]), weigh(model, [1200]))


@pytest.mark.parametrize("cell", ["1.200", "1,200"])
def test_an_unclear_decimal_mark_is_pointed_out(cell):
    with pytest.warns(UserWarning, match=f"decimal mark: '{cell}' is read as .* but could be"):
        fit_on_amounts(["950", cell] * 20)


def test_a_model_of_format_2_still_reads_a_percentage_as_it_learnt_it():
    state = (model := fit_on_amounts([5, 30] * 20)).__getstate__()
    expected = weigh(model, [5, 30])
    del state["attributes"]["encodings_"][0]["decimal"]
    (old := TextAndColumnsClassifier()).__setstate__(state | {"format": 2})
    np.testing.assert_allclose(weigh(old, ["5%", "30%"]), expected)
