"""Each command below is refused, and then runs as its error advises."""

import io
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest

from sktext import make_recipe


@pytest.mark.parametrize(
    ("command", "advice", "mended", "result"),
    [
        ("train data.csv -o m --set clf__C=2", "--model", "{} --model nb-svm", "Trained nb-svm"),
        ("train data.csv -o m -m nb-svm {}", "Leave it out", "", "Trained nb-svm"),
        ("compare data.csv --cv 2 --time-limit 1 -m nb-svm", "Add it", "{},auto", "auto"),
        ("predict model data.csv 股票", "--text", "predict model --text data.csv 股票", "money"),
        (
            "predict model 股票 --delimiter ,",
            "a file",
            "predict model data.csv --delimiter ,",
            "59",
        ),
    ],
)
def test_advice(command, advice, mended, result, sktext):
    assert advice in sktext(command.format("--checkpoint c"), status=1).err
    assert result in sktext(mended.format(command) or command.format("")).out


def test_a_networks_own_time_limit(sktext):
    command = "train data.csv -o m -m textcnn --set w2v__epochs=1 --set clf__max_epochs=1"
    assert "clf__time_limit" in sktext(f"{command} --time-limit 5", status=1).err
    sktext(f"{command} --set clf__time_limit=5")
    assert joblib.load("m")["clf"].time_limit == 5


def test_an_output_in_a_folder_that_is_missing(sktext):
    assert "Create its folder" in sktext("predict model 股票 -o new/a.csv", status=1).err
    Path("new").mkdir()
    sktext("predict model 股票 -o new/a.csv")
    assert "股票,money" in Path("new/a.csv").read_text(encoding="utf-8")


def test_standard_input_in_another_encoding(sktext, monkeypatch):
    for options, status, printed in [("", 1, "gb18030"), ("--encoding gb18030", 0, "sport")]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("足球比赛".encode("gbk"))))
        assert printed in "".join(sktext(f"predict model {options}", status=status))


@pytest.mark.parametrize(("name", "n_networks"), [("textcnn", 1), ("tsohhan", 5)])
def test_a_checkpoint_serves_one_fit_and_is_not_saved(name, n_networks, sktext):
    pd.read_csv("data.csv").assign(title=lambda rows: rows["text"]).to_csv("titled.csv")
    keys = [key for key in make_recipe(name).get_params() if key.endswith("epochs")]
    command = f"train titled.csv -o m -m {name} {' '.join(f'--set {key}=1' for key in keys)}"
    assert "apart from" in sktext(f"{command} --checkpoint data.csv", status=1).err
    sktext(f"{command} --checkpoint so-far")
    assert sum(not any(folder.iterdir()) for folder in Path().glob("so-far/**")) == n_networks
    assert b"so-far" not in Path("m").read_bytes()
