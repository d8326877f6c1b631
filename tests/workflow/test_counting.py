import json
import re
from datetime import date, datetime
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from sktext import SktextWarning, check_drift, count_classes, export_model, make_recipe, train_model
from sktext.cli import main
from sktext.datasets.writing import write_table
from tests.support import make_noisy_corpus, read_workbook
from tests.workflow.in_service import OWN, make_rows, trained

SKEWED = make_rows(1, a=800, b=150, c=50)
OLD = Path(__file__).parents[1] / "saved_models"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def misplaced(table, rows, column="count"):
    truth = rows["label"].explode().value_counts()
    return abs(table.set_index("label")[column] - truth).sum() / 2


def holds(table, rows):
    truth = rows["label"].value_counts().reindex(table["label"], fill_value=0).to_numpy()
    return (table["low"] <= truth) & (truth <= table["high"])


def test_counts_beat_predictions_and_their_intervals_hold():
    rng, errors, held = np.random.default_rng(0), [], []
    for seed in range(1, 21):
        sizes = rng.multinomial(600, rng.dirichlet([1, 1, 1]))
        rows = make_rows(seed, **dict(zip("abc", sizes, strict=True)))
        table = count_classes(trained(), rows)
        assert table["count"].sum() == table["predicted"].sum() == 600
        errors.append([misplaced(table, rows, column) for column in ("count", "predicted")])
        held += [*holds(table, rows)]
        assert (table["high"] - table["low"]).max() < 80
    assert np.mean(errors, axis=0) @ [1, -0.5] < 0 and np.mean(held) > 0.8


def test_the_shortcut_for_many_classes_hardly_moves_a_count(monkeypatch):
    exact = count_classes(trained(), SKEWED)
    monkeypatch.setattr("sktext.evaluation.quantification._MOST_COUPLED", 2)
    gaps = (count_classes(trained(), SKEWED).set_index("label") - exact.set_index("label")).abs()
    assert gaps["count"].max() <= 2 and 0 < gaps[["low", "high"]].to_numpy().max() <= 10


def test_an_export_counts_as_its_model_does():
    model = trained("fast")
    table = count_classes(export_model(model, "folder"), SKEWED["text"].tolist())
    assert abs(table["count"] - count_classes(model, SKEWED)["count"]).max() <= 1
    assert misplaced(table, SKEWED) < misplaced(table, SKEWED, "predicted") / 2


def test_a_model_with_no_record_needs_rows_that_it_never_saw():
    rows = make_rows(a=300, b=300, c=300)
    model = make_recipe("tfidf-logistic").fit(rows["text"], rows["label"])
    with pytest.raises(ValueError, match="`reference=`"):
        count_classes(model, SKEWED)
    with pytest.warns(SktextWarning, match="not used"), pytest.raises(ValueError, match="sample"):
        count_classes(model, SKEWED, reference=rows)
    table = count_classes(model, SKEWED, reference=make_rows(2, a=300, b=300, c=300))
    assert misplaced(table, SKEWED) < misplaced(table, SKEWED, "predicted") / 2


def test_a_sample_holds_under_new_wording_and_counts_a_new_class():
    rows = make_rows(3, a=900, b=400, c=400, new=300)
    swapped = dict(zip(OWN["a"][:10], OWN["b"], strict=False))
    rows["text"] = [" ".join(swapped.get(w, w) for w in text.split()) for text in rows["text"]]
    blind = count_classes(trained(), rows)
    table = count_classes(trained(), rows, sample=rows[:300], confidence=0.99)
    assert table["label"].tolist() == [*"abc", "new"] and holds(table, rows).all()
    assert misplaced(table, rows) < misplaced(blind, rows) / 3 and table["count"].sum() == 2_000
    whole = count_classes(trained(), rows, sample=rows)
    assert whole["low"].tolist() == whole["high"].tolist() == [900, 400, 400, 300]


def test_a_sample_that_was_not_drawn_from_the_rows_at_random_is_noticed():
    least_sure = SKEWED.iloc[trained().predict_proba(SKEWED["text"]).max(axis=1).argsort()[:100]]
    with pytest.warns(SktextWarning, match="not to be a random one"):
        count_classes(trained(), SKEWED, sample=least_sure)
    with pytest.raises(ValueError, match="more rows than"):
        count_classes(trained(), SKEWED[:50], sample=SKEWED)


def test_an_array_of_groups_may_be_named_as_a_column_that_the_model_reads():
    table = count_classes(trained(), SKEWED, SKEWED["text"].str.len() * 0)
    assert table["count"].equals(count_classes(trained(), SKEWED)["count"])


def test_a_group_with_few_labelled_rows_is_warned_of():
    rows = SKEWED.assign(shop=["x"] * 500 + ["y"] * 500)
    with pytest.warns(SktextWarning, match="1 of 2 groups have under 20"):
        table = count_classes(trained(), rows, "Shop", sample=rows[:200])
    assert table.groupby("shop")["count"].sum().tolist() == [500, 500]


@pytest.mark.parametrize("shops", [["x"], ["x", "y"], ["x"] * 9 + [None]])
@pytest.mark.filterwarnings("ignore:.*groups have under")
def test_a_sample_that_lacks_the_groups_column_serves_them_all(shops):
    rows = make_rows(4, a=2_700, b=200, c=100).assign(shop=shops * (3_000 // len(shops)))
    table = count_classes(trained(), rows, "shop", sample=rows[["text", "label"]][:601])
    assert (table["low"] < table["high"]).all()
    assert misplaced(table.groupby("label", as_index=False)["count"].sum(), rows) < 60


@pytest.mark.parametrize(
    ("name", "saved", "options"),
    [
        ("new.csv", {"encoding": "gb18030"}, {"encoding": "gb18030"}),
        ("new.csv", {"sep": ";"}, {"delimiter": ";"}),
        ("new.csv", {"header": False}, {"header": False, "text_column": "1"}),
        ("new.xlsx", {"sheet_name": "May"}, {"sheet": "May"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(wording|column)")
def test_monitors_sheet_is_read_back_however_the_data_was_saved(name, saved, options):
    rows = SKEWED[:300].assign(text=SKEWED["text"][:300] + " 好", id=range(300))
    is_book, data = name.endswith("xlsx"), rows[["text", "id"]]
    (data.to_excel if is_book else data.to_csv)(name, index=False, **saved)
    sheet = check_drift(trained(), name, **options).to_label
    sheet["label"] = rows["label"].to_numpy()[sheet.iloc[:, 1].astype(int)]
    write_table(file := Path("rows" + Path(name).suffix), list(sheet), sheet.to_numpy())
    for role in ("sample", "reference"):
        found = count_classes(trained(), name, **{role: file}, **options)
        assert found.equals(count_classes(trained(), data, **{role: sheet}))


def test_a_sample_in_another_encoding_than_the_data_has_a_remedy():
    SKEWED[:50].assign(note="好吃").to_csv("rows.csv", encoding="gb18030")
    with pytest.raises(ValueError, match="save this one as xlsx"):
        count_classes(trained(), SKEWED, sample="rows.csv")


def test_a_samples_dates_have_their_own_order_and_its_new_labels_are_named(caplog):
    rows = SKEWED.assign(on=["03/02/2024", "25/03/2024"] * 500)
    sample = rows[:200].assign(label=["z", *rows["label"][1:200]])
    resaved = sample.assign(on=["2/3/2024", "3/25/2024"] * 100)
    with caplog.at_level("INFO", "sktext"):
        found = count_classes(trained(), rows, "on:month", sample=resaved)
    assert found.equals(count_classes(trained(), rows, "on:month", sample=sample))
    assert "new classes: ['z']" in caplog.text


def test_the_page_does_not_replace_the_table():
    with pytest.raises(ValueError, match="a file of its own"):
        count_classes(trained(), SKEWED, out="a.csv", report="./a.csv")


def test_rows_with_no_date_are_not_drawn_as_a_period(monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "sktext.evaluation.report.charts.to_svg", lambda _, __, rows, ___: drawn.append(len(rows))
    )
    rows = SKEWED[:300].assign(group=["2024-01-01", "2024-02-01", None] * 100)
    count_classes(trained(), rows, "group:month", report="a.html")
    assert drawn == [2, 2, 2]


def test_several_labels_are_each_counted():
    def pairs(seed, **sizes):
        first, second = make_rows(seed, **sizes), make_rows(seed + 1, **sizes)
        labels = [sorted({*pair}) for pair in zip(first["label"], second["label"], strict=True)]
        return pd.DataFrame(
            {"text": first["text"].to_numpy() + " " + [*second["text"]], "label": labels}
        )

    model, rows = (
        train_model(pairs(0, a=400, b=400, c=400), "nb-svm").model,
        pairs(5, a=600, b=60, c=40),
    )
    table = count_classes(model, rows)
    assert misplaced(table, rows) < misplaced(table, rows, "predicted")


def test_an_open_set_counts_no_other_class_until_there_is_one():
    model = train_model(make_rows(a=300, b=300, c=300), "nb-svm", unknown_label="other").model
    usual = count_classes(model, make_rows(1, a=300, b=300, c=300)).set_index("label")
    assert usual["count"]["other"] < usual["predicted"]["other"] / 2
    strange = pd.concat([SKEWED[:400], pd.DataFrame({"text": [f"央行 {n}" for n in range(200)]})])
    with pytest.warns(SktextWarning, match="wording"):
        found = count_classes(model, strange["text"]).set_index("label").loc["other"]
    assert 150 < found["count"] < 300 and found["low"] <= 200 <= found["high"]


def months():
    sizes = [{"a": 200, "b": 200, "c": 200}] * 3 + [{"a": 350, "b": 200, "c": 50}]
    parts = [make_rows(n, **s).assign(when=f"2024-{n:02}-15 10:00") for n, s in enumerate(sizes, 9)]
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_only_real_changes_between_periods_are_marked():
    table = count_classes(trained(), rows := months(), "when:month")
    marked = table[table["change"] != ""][["when", "label", "change"]]
    assert marked.to_numpy().tolist() == [["2024-12", "a", "up"], ["2024-12", "c", "down"]]
    periods = pd.to_datetime(rows["when"]).dt.to_period("M")
    again = count_classes(trained(), rows["text"].tolist(), periods)
    assert again.iloc[:, 1:].equals(table.iloc[:, 1:]) and again["when"][0] == pd.Period("2024-09")
    assert "change" not in count_classes(trained(), rows, "when")


@pytest.mark.parametrize(
    ("cells", "period", "names"),
    [
        (
            ["2024-01-31T23:30:00-08:00", "2024/2/1", "2024年3月5日"],
            "month",
            "2024-01 2024-02 2024-03",
        ),
        (["2024-12-29", "2024-12-30", 20250106], "week", "2024-W52 2025-W01 2025-W02"),
        (["02/03/2024", "31/03/2024", None], "day", "2024-03-02 2024-03-31 "),
        (["02/03/2024", "03/31/2024 9:00 PM", "Apr 5, 2024"], "month", "2024-02 2024-03 2024-04"),
        (
            [date(2024, 1, 1), datetime(2024, 4, 1, 9), "2024-07"],
            "quarter",
            "2024-Q1 2024-Q2 2024-Q3",
        ),
    ],
)
def test_dates_count_as_they_are_written(cells, period, names):
    rows = SKEWED[:3].assign(on=pd.Series(cells, dtype=object).to_numpy())
    assert " ".join(count_classes(trained(), rows, f"on:{period}")["on"].unique()) == names


@pytest.mark.parametrize(
    ("cell", "by", "message"),
    [
        ("02/03/2024", "on:month", "day or its month first"),
        ("2024-02", "on:week", "does not tell a week"),
        ("1706745600", "on:day", "does not tell a day"),
        ("soon", "on:year", "2024-12-31"),
        ("x", "on:hour", "day, week, month"),
        ("x", "shop", "no column 'shop'"),
        ("x", [1, 2], "a value for each row"),
    ],
)
def test_a_bad_grouping_is_refused(cell, by, message):
    with pytest.raises(ValueError, match=message):
        count_classes(trained(), SKEWED[:3].assign(on=cell), by)


def test_a_long_table_is_counted_from_a_sample_and_its_totals(monkeypatch):
    whole = count_classes(trained(), rows := make_rows(1, a=2_400, b=450, c=150))
    monkeypatch.setattr("sktext.workflow.counting._SAMPLE_ROWS", (600, 600))
    sampled = count_classes(trained(), rows.sort_values("label"))
    assert sampled["predicted"].equals(whole["predicted"])
    assert abs(sampled["count"] - whole["count"]).max() < 45


def test_the_command_prints_and_writes_the_same_counts_in_chinese_too(capsys):
    joblib.dump(trained(), "model")
    rows = months().assign(shop="<b>=1+1")
    pd.concat([rows, rows[:2].assign(text=" ")]).to_csv("new.csv", index=False)
    command = "count model new.csv --by when:month --out a.xlsx --report a.html --language zh"
    assert main([*command.split(), "--json"]) == 0
    printed = capsys.readouterr()
    expected = count_classes("model", rows, "when:month")
    assert json.loads(printed.out) == expected.to_dict("records") and "texts: 2" in printed.err
    assert [row["数量"] for row in read_workbook("a.xlsx")] == expected["count"].tolist()
    page = Path("a.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3 and re.search("2024-12：“a”的占比从 3.*升至 5", page)
    assert main(command.split()) == 1
    assert main(["count", "model", "new.csv", "--by", "shop", "--report", "a.html"]) == 0
    assert "<b>=1" in capsys.readouterr().out
    assert "<b>=1" not in Path("a.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", ["format-1/nb-svm.joblib", "format-2/command-pipeline.joblib", "export-1/fast"]
)
def test_released_formats_count_and_monitor_from_a_reference(model):
    file, (texts, labels) = OLD / model, make_noisy_corpus(200, seed=5)
    reference = pd.DataFrame({"text": texts, "label": labels})
    texts = make_noisy_corpus(100, seed=6)[0]
    assert count_classes(file, texts, reference=reference)["count"].sum() == 100
    drift = check_drift(file, texts, reference)
    assert not drift.drifted and drift.estimated_accuracy == pytest.approx(0.8, abs=0.1)
