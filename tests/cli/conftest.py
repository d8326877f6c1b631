import pandas as pd
import pytest

from sktext.cli import main
from tests.support import make_corpus


@pytest.fixture
def sktext(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds data.csv and a model of it; return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments, status=0):
        assert main([*command.split(), *arguments]) == status, capsys.readouterr()
        return capsys.readouterr()

    texts, labels = make_corpus()
    pd.DataFrame({"id": range(60), "text": texts, "label": labels}).to_csv("data.csv", index=False)
    run("train data.csv -m tfidf-svm --out model")
    return run
