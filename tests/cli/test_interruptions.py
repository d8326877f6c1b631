"""A command that is stopped leaves nothing behind."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from sktext import AutoTextClassifier

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="POSIX signals")]
COMMAND = "import sys; from sktext.cli import main; sys.exit(main(sys.argv[1:]))"


@pytest.fixture
def start(sktext):
    pd.concat([pd.read_csv("data.csv")] * 50).to_csv("long.csv", index=False)
    Path("scratch").mkdir()

    def start(setup, *arguments):
        command = [sys.executable, "-c", f"{setup}\n{COMMAND}", "predict", "model", "long.csv"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [*command, *arguments], env=os.environ | {"TMPDIR": "scratch"}, **pipes
        )

    return start


def files():
    return sorted(Path().rglob("*"))


def test_a_limit_on_file_size_gets_one_line(start):
    before = files()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))"
    with start(limit, "--out", "o.xlsx") as process:
        _, error = process.communicate()[1].splitlines()
    assert (process.returncode, files()) == (1, before) and "File too large" in error


def test_sigterm_during_a_write(start):
    before = files()
    kill = "import os, xlsxwriter; xlsxwriter.Workbook.close = lambda _: os.kill(os.getpid(), 15)"
    with start(kill, "--out", "o.xlsx") as process:
        assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, files()) == (128 + signal.SIGTERM, before)


def test_the_handler_is_restored(sktext):
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        sktext("models")
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def test_a_reader_that_has_had_enough_is_no_failure(start):
    with start("") as process:
        assert process.stdout.readline().startswith("id\t")
        process.stdout.close()
        assert len(process.stderr.readlines()) == 1
    assert process.returncode == 0


def test_a_killed_network_resumes_and_gives_the_model_of_an_unbroken_run(sktext):
    train = "train data.csv -m textcnn --set clf__max_epochs=4 --set clf__device=cpu --out"
    setup = """if True:
        import os, signal
        from sktext.training.trainer import Trainer
        step = Trainer._step
        def fatal(trainer, batches):
            if trainer.state.step == 10:
                os.kill(os.getpid(), signal.SIGKILL)
            step(trainer, batches)
        Trainer._step = fatal"""
    arguments = f"{train} resumed --checkpoint progress"
    killed = subprocess.run([sys.executable, "-c", f"{setup}\n{COMMAND}", *arguments.split()])
    assert killed.returncode == -signal.SIGKILL
    assert "Resuming after step 8" in sktext(arguments).err
    sktext(f"{train} unbroken")
    assert sktext("predict resumed data.csv").out == sktext("predict unbroken data.csv").out
    assert list(Path("progress").iterdir()) == []


@pytest.fixture
def _usual_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_usual_ctrl_c")
@pytest.mark.parametrize("option", ["--unknown-label other", "--level-separator /"])
def test_ctrl_c_between_autos_fits_keeps_the_best_so_far(option, sktext, monkeypatch):
    table, fit, fitted = pd.read_csv("data.csv"), AutoTextClassifier.fit, []
    table.assign(label=table["label"].str[0] + "/" + table["label"]).to_csv("a.csv")

    @functools.wraps(fit)
    def fit_and_press(*arguments, **options):
        fitted.append(fit(*arguments, **options))
        if len(fitted) == 1:
            signal.raise_signal(signal.SIGINT)
        return fitted[-1]

    monkeypatch.setattr(AutoTextClassifier, "fit", fit_and_press)
    assert "best so far" in sktext(f"train a.csv -o m --time-limit 20 --no-score {option}").err
    assert "f/food" in sktext("predict m", "tasty noodles").out
    assert len(fitted) > 1 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
