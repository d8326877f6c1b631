"""The code in the README, the manual and the examples runs."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from sktext import list_recipes
from sktext.cli import main
from sktext.encoders import choice as encoder_choice
from tests.cli.test_few_labels import fill_in
from tests.support import make_corpus

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
TEXTS, LABELS = make_corpus()
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("reviews.csv", "test.csv", "new.csv"):
        pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(name, index=False)
    pd.DataFrame({"text": TEXTS}).to_csv("pool.csv", index=False)
    pd.DataFrame({"text": TEXTS}).to_excel("tickets.xlsx", index=False, engine="xlsxwriter")
    monkeypatch.setattr("sktext.web.labelling.serve", lambda *_: None)


@pytest.fixture
def _no_download(encoder_folder, monkeypatch):
    for name in ("_CHINESE", "_SMALL_ENGLISH", "_LARGE_ENGLISH", "_MULTILINGUAL"):
        monkeypatch.setattr(encoder_choice, name, encoder_folder)
    monkeypatch.setitem(encoder_choice._MEGABYTES, encoder_folder, 1)
    monkeypatch.setattr(encoder_choice, "is_downloaded", lambda _: True)


@pytest.mark.usefixtures("_no_download")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, encoder_folder):
    text = page.read_text(encoding="utf-8")
    names = {
        "texts": TEXTS,
        "labels": LABELS,
        "encoder_folder": encoder_folder,
        "__name__": __name__,
    }
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for command in re.findall(
        r"^sktext (.*)", "".join(re.findall(r"```sh\n.*?```", text, re.DOTALL)), re.MULTILINE
    ):
        assert main(shlex.split(command, comments=True)) == 0
        if command.startswith("suggest"):
            fill_in(re.search(r"--out (\S+)", command)[1], "text")


@pytest.mark.usefixtures("_no_download")
def test_the_walkthroughs_steps_follow_on(capsys):
    texts, topics = make_corpus(620)
    classes = {"food": "card_arrival", "money": "card_swallowed", "sport": "card_not_working"}
    corpus = pd.DataFrame({"text": texts, "category": pd.Series(topics).map(classes)})
    Path("banking_data").mkdir()
    corpus[:600].to_csv("banking_data/train.csv", index=False)
    corpus[600:].to_csv("banking_data/test.csv", index=False)
    page, names = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8"), {}
    for code, command in re.findall(r"```py\n((?s:.*?))```|\$ sktext (.*)", page):
        exec(code, names)
        assert not command or main(shlex.split(command)) == 0, command
    assert "\nThe ATM kept my card\tcard_" in capsys.readouterr().out


def test_the_manual_lists_every_recipe():
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    assert [name for name in list_recipes() if f"`{name}`" not in page] == []


def test_the_manuals_network_joins_the_contract_suite():
    page = (ROOT / "docs" / "adding-a-model.md").read_text(encoding="utf-8")
    source, entry = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    for name in ("sktext", "tests", "docs"):
        shutil.copytree(ROOT / name, name)
    for name in ("pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, name)
    Path("sktext/classifiers/attentive.py").write_text(source, encoding="utf-8")
    recipes, start = Path("sktext/recipes.py"), "_RECIPES = {\n"
    recipes.write_text(recipes.read_text("utf-8").replace(start, start + f"**{entry},"), "utf-8")
    here = os.environ | {"PYTHONPATH": str(Path.cwd())}
    subprocess.run([sys.executable, "docs/write_api.py"], check=True, env=here)
    suites = [f"tests/test_{name}.py" for name in ("contract", "package", "reference")]
    chosen = "(AttentiveBag or api_reference) and not processes"
    command = [sys.executable, "-m", "pytest", "-v", *suites, "-k", chosen]
    result = subprocess.run(command, capture_output=True, text=True, env=here)
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("[AttentiveBagClassifier] PASSED") >= 15
    assert len(source.splitlines()) < 80


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/[!_]*.py")), ids=lambda s: s.name)
def test_example(script, encoder_folder, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), "reviews.csv", encoder_folder])
    runpy.run_path(str(script))
    assert re.search(r"\d\.\d{3}", capsys.readouterr().out)


def test_the_accuracy_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "benchmarks")
    Path("reviews.csv").rename("train.csv")
    run = runpy.run_path(str(ROOT / "examples" / "benchmarks" / "accuracy.py"))["run"]
    assert "| nb-svm | 100.00 |" in run(Path.cwd(), "nb-svm", bodies_only=False)


def test_the_frontier_resumes_and_draws_every_point(monkeypatch):
    script = ROOT / "examples" / "benchmarks" / "frontier.py"
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    Path("reviews.csv").rename("train.csv")
    kept = []
    for models in (["nb-svm"], ["svm", "nb-svm"]):
        monkeypatch.setattr(sys, "argv", [str(script), ".", "--cache", "kept", "--models", *models])
        runpy.run_path(str(script), run_name="__main__")
        [file] = Path("kept").glob("*/frontier.json")
        kept.append(json.loads(file.read_bytes()))
    assert kept[1]["nb-svm"] == kept[0]["nb-svm"] and kept[1]["svm"]["accuracy"] > 90
    picture = Path("frontier.svg").read_text(encoding="utf-8")
    assert ">sktext nb-svm<" in picture and ">scikit-learn SVM<" in picture


def test_the_gpu_commands_stages_exist_and_stop_in_time(monkeypatch, capfd):
    monkeypatch.syspath_prepend(ROOT / "examples" / "benchmarks")
    gpu = runpy.run_path(str(ROOT / "examples" / "benchmarks" / "gpu.py"))
    tests, stages = gpu["test_stages"](), gpu["benchmark_stages"](Path.cwd(), Path.cwd())
    for each in (tests, stages):
        assert gpu["SECONDS"] * sum(share for _, share, _ in each) < 9 * 60
    assert gpu["run"]([*tests[0][2], "--collect-only"], 600)
    assert "test_graphs_train_as_eager_steps_do[cuda-HANClassifier]" in capfd.readouterr().out
    assert not gpu["run"](["-c", "import time; time.sleep(600)"], 0.1)

    Path("reviews.csv").rename("train.csv")
    for _, _, (script, *arguments) in stages[2:4]:
        monkeypatch.setattr(sys, "argv", list(map(str, [script, *arguments])))
        monkeypatch.setattr("_measure.in_new_process", lambda work, *given: work(*given))
        runpy.run_path(str(script), run_name="__main__")
    tables = capfd.readouterr().out
    assert "| han, predict |" in tables and "| textcnn | predict: the batches |" in tables
