"""The scripts that reproduce the papers, and their statistics."""

import runpy
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from sktext import make_recipe
from tests.support import make_corpus

FOLDER = Path(__file__).parent.parent / "examples" / "papers"


@pytest.fixture(autouse=True)
def _beside_the_helpers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)


@pytest.fixture
def run(monkeypatch, capsys):
    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "data.csv", "--quick", *arguments])
        runpy.run_path(str(FOLDER / name))
        return capsys.readouterr()

    return run_script


def write_corpus(texts, labels):
    pd.DataFrame({"text": texts, "label": labels}).to_csv("data.csv", index=False)


def make_study(*arguments):
    helper = import_module("_study")
    return helper.Study(helper.make_parser("").parse_args(["data.csv", *arguments]))


def make_results(truth, macro=False, **predictions):
    study = SimpleNamespace(test=pd.DataFrame({"label": list(truth)}))
    runs = {name: [{"predictions": list(own)}] for name, own in predictions.items()}
    return import_module("_results").Results(study, runs, macro)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:n_chunks")
@pytest.mark.parametrize("script", sorted(file.name for file in FOLDER.glob("[!_]*.py")))
def test_a_paper_runs_quickly_and_resumes(script, run, encoder_folder):
    write_corpus(*make_corpus())
    encoder = ["--encoder", encoder_folder] * ("bert" in script)
    first, again = run(script, *encoder), run(script, *encoder)
    assert "| TF-IDF SVM | 100.00 " in first.out and "| Verdict |" in first.out
    assert again.out == first.out and "fitting" in first.err and "fitting" not in again.err


@pytest.mark.filterwarnings("ignore:n_chunks")
@pytest.mark.parametrize("script", ["chunked_bert.py", "tsohhan.py"])
@pytest.mark.slow
def test_a_paper_runs_with_its_own_settings(script, run, encoder_folder):
    write_corpus(*make_corpus(30))
    encoder = ["--encoder", encoder_folder] * ("bert" in script)
    assert "| Verdict |" in run(script, "--settings", "paper", *encoder).out


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:lam=")
@pytest.mark.parametrize("good", ["good food", "good food, and fast too"])
def test_the_incentive_runs_when_a_half_is_empty_or_of_one_class(good, run):
    texts = [f"{text} n{n}" for n in range(20) for text in (good, "bad food", "cold food")]
    write_corpus(texts, [1, 0, 0] * 20)
    assert run("incentive.py").out.count("a half lacks two classes | cannot tell") == 2


def test_a_quick_sample_keeps_a_rare_class():
    write_corpus([f"row {n}" for n in range(5_000)], ["rare"] * 5 + ["common"] * 4_995)
    counts = make_study("--quick").train["label"].value_counts().to_dict()
    assert counts == {"common": 296, "rare": 4}


def test_a_file_is_read_with_its_encoding_and_columns():
    Path("data.csv").write_text("甲,乙\n很好吃,好\n太好吃,好\n", encoding="gb18030")
    options = "--encoding gb18030 --text-column 甲 --label-column 乙 --characters 2"
    study = make_study(*options.split())
    assert {*study.train["text"], *study.test["text"]} == {"很好", "太好"}


def test_short_texts_are_left_out_before_the_sample_is_drawn():
    write_corpus(
        [f"{n:03} " + "word " * (n % 2 * 20) for n in range(100)], ["a", "a", "b", "b"] * 25
    )
    study = make_study("--min-characters", "50", "--characters", "60", "--rows", "20")
    assert study.train["text"].str.len().tolist() == [60] * 20
    assert set(study.test["text"].str.len()) == {60}
    with pytest.raises(SystemExit, match="the longest has 103"):
        make_study("--min-characters", "500")


def test_a_moved_folder_of_results_is_resumed_from(capsys):
    def run_in(folder):
        study = make_study("--quick", "--results", folder)
        study.run({"SVM": make_recipe("tfidf-svm", memory=study.memory)})
        return capsys.readouterr().err

    write_corpus(*make_corpus())
    assert "fitting" in run_in("here")
    Path("here").rename("there")
    assert "fitting" not in run_in("there")


def test_a_macro_interval_keeps_the_sizes_of_the_classes():
    truth = "a" * 97 + "bbb"
    results = make_results(truth, macro=True, perfect=truth, lazy="a" * 100)
    assert results.gap("perfect", "lazy") == pytest.approx((50, 50, 50))


def test_the_best_rival_is_picked_in_each_draw():
    results = make_results("a" * 100, ours="a" * 100, left="ab" * 50, right="ba" * 50)
    gap, _, high = results.gap("ours", results.best("either", ["left", "right"]))
    assert gap == 50 and high <= 50 < results.gap("ours", "left")[2]


@pytest.mark.parametrize(
    ("n_more_right", "paper", "holds"), [(20, 2, True), (1, 2, None), (1, 10, False)]
)
def test_verdicts(n_more_right, paper, holds):
    better = ("a" * (50 + n_more_right)).ljust(100, "b")
    results = make_results("a" * 100, ours=better, rival="a" * 50 + "b" * 50)
    assert results.beats("ours", "rival", paper) is holds
