"""No command replaces a table, or a file of another kind than it writes, unless it is told to."""

import io
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest

from tests.cli.test_tables import save

WRITERS = [
    "suggest pool.csv --rows 3 --out",
    "audit data.csv --out",
    "predict model data.csv --out",
    "train data.csv -m nb-svm --no-score --out",
    "distill model data.csv --variations 0 --out",
    "evaluate model data.csv --report",
    "compare data.csv -m nb-svm --cv 2 --report",
]


@pytest.mark.parametrize("command", WRITERS)
def test_a_sheet_is_replaced_only_on_request(command, sktext):
    pd.read_csv("data.csv")[["text"]].to_csv("pool.csv", index=False)
    save("sheet.xlsx", [{"text": "late", "意图": "typed by hand"}])
    typed = Path("sheet.xlsx").read_bytes()
    assert "--overwrite" in sktext(f"{command} sheet.xlsx", status=1).err
    assert Path("sheet.xlsx").read_bytes() == typed
    sktext(f"{command} sheet.xlsx --overwrite")
    assert Path("sheet.xlsx").read_bytes() != typed


@pytest.mark.parametrize("command", WRITERS[3:6])
def test_a_model_or_a_report_replaces_only_its_own_kind(command, sktext):
    for _ in range(2):
        sktext(f"{command} again")
    joblib.dump(pd.read_csv("data.csv"), "labels.joblib")
    Path("notes.html").write_text("<!DOCTYPE html><p>mine")
    for name in ("labels.joblib", "notes.html"):
        assert "--overwrite" in sktext(f"{command} {name}", status=1).err


@pytest.mark.parametrize("command", [WRITERS[2], WRITERS[3], WRITERS[5]])
@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("n", 1), ("", 1)])
def test_a_person_at_the_terminal_is_asked(command, answer, status, sktext, monkeypatch):
    Path("a.csv").write_text("mine")
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert "Replace it?" in sktext(f"{command} a.csv", status=status).err
    assert (Path("a.csv").read_bytes() == b"mine") == bool(status)


def test_an_input_is_never_replaced(sktext):
    assert "input" in sktext("predict model data.csv -o data.csv --overwrite", status=1).err
