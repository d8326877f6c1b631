"""From a project to a tuned model and its export, in a process of its own that can be killed.

Run as a module, it reads its orders from standard input, and reports in lines of JSON.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

import sktext
from sktext.base.duplicates import same_text_keys
from sktext.datasets.corpus import read_sheet
from sktext.datasets.tables import TEST_COLUMN, ReadOptions
from sktext.workflow.hints import column_options

_MOST_UNLABELLED = 20_000
# How much of the bar has filled when each stage begins.
_STAGES = {"tuning": 0.0, "distilling": 0.7, "exporting": 0.95}


class Training:
    """Starts at once. The folder `out` appears whole, or not at all."""

    def __init__(self, project: Path, out: Path, time_limit: float, **options: Any) -> None:
        self._out, self._time_limit, self._started = out, time_limit, time.monotonic()
        self._status: dict[str, Any] = {"state": "running", "stage": "tuning"}
        self._is_cancelled = False
        self._draft = Path(tempfile.mkdtemp(".part", f".{out.name[:50]}.", out.parent))
        # With -P, no file in the user's folder can stand in for a module.
        command = [sys.executable, "-P", "-m", __name__]
        paths = [str(Path(sktext.__file__).parent.parent), os.environ.get("PYTHONPATH")]
        process: Any = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            start_new_session=True,
        )
        orders = {"project": str(project), "out": str(self._draft), "time_limit": time_limit}
        process.stdin.write(f"{json.dumps(orders | options)}\n".encode())
        process.stdin.flush()
        self._process = process
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    @property
    def status(self) -> dict[str, Any]:
        if (status := self._status)["state"] != "running":
            return status
        seconds = time.monotonic() - self._started
        tuned = _STAGES["distilling"] * min(seconds / self._time_limit, 1)
        return status | {"seconds": int(seconds), "progress": _STAGES[status["stage"]] or tuned}

    def wait(self) -> dict[str, Any]:
        self._follower.join()
        return self.status

    def cancel(self) -> None:
        self._is_cancelled = True
        self._process.kill()
        self.wait()

    def _follow(self) -> None:
        last: dict[str, Any] = {}
        with self._process:
            for line in self._process.stdout:
                if "stage" in (last := json.loads(line)):
                    self._status.update(last)
            # Until it has ended, closing its input would make it delete the draft.
            self._process.wait()
        ending = {"state": "failed", "error": last.get("error", "It stopped without a result.")}
        try:
            if self._is_cancelled:
                ending = {"state": "cancelled"}
            elif "model" in last:
                self._draft.rename(self._out)
                ending = {"state": "done", "folder": str(self._out.resolve())} | last
        except OSError as error:
            ending["error"] = str(error)
        shutil.rmtree(self._draft, ignore_errors=True)
        self._status = ending


def finish(project: str, out: Path, report: Callable[..., None], **options: Any) -> None:
    """Tune, distil and export. Both models are scored on the test, which neither has read."""
    # One reading serves every stage, since the person may be labelling still.
    sheet = read_sheet(project, ReadOptions(partly_labelled=True), whole=True)
    reading = column_options(sheet.cells.attrs["roles"])
    has_label = (sheet.corpus["label"] != "").to_numpy()
    labelled, others = sheet.cells[has_label], sheet.cells[~has_label]
    others = others.sample(min(len(others), _MOST_UNLABELLED), random_state=0)
    table = sheet.cells.loc[[*labelled.index, *others.index]]
    tuned = sktext.train_model(table, out=out / "model.joblib", **options, **reading)

    held_out = tuned.model.record_["held_out"] or {}
    is_tested = held_out.get("source") == "set aside"
    is_test = table[TEST_COLUMN].notna() & is_tested
    is_copy = pd.Index(same_text_keys(sheet.corpus.loc[table.index[is_test]])).duplicated()
    test = table[is_test][~is_copy]

    def describe(name: str, accuracy: float | None) -> dict[str, Any]:
        files = [file for file in (out / name, *(out / name).glob("*")) if file.is_file()]
        size = sum(file.stat().st_size for file in files)
        return {"name": name, "megabytes": size / 1e6, "accuracy": accuracy}

    result = {"model": describe("model.joblib", tuned.score if is_tested else None), "export": None}
    if find_spec("onnx") and find_spec("onnxruntime"):
        report(stage="distilling")
        known = labelled[~is_test[labelled.index]]
        student = sktext.distill_model(tuned.model, table[~is_test], labelled=known)
        report(stage="exporting")
        folder = sktext.export_model(student, out / "export")
        accuracy = sktext.evaluate_model(folder, test)["accuracy"] if is_tested else None
        result["export"] = describe("export", accuracy)
    report(**result, rows=held_out["rows"] if is_tested else 0)


def _main() -> None:
    orders, reports = json.loads(sys.stdin.readline()), os.fdopen(os.dup(1), "w")
    # The pipes are ours alone: what a library prints must not be taken for a report.
    parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    out = Path(orders.pop("out"))

    def report(**facts: Any) -> None:
        print(json.dumps(facts), file=reports, flush=True)

    def end_with_parent() -> None:
        os.read(parent, 1)
        shutil.rmtree(out, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    try:
        finish(out=out, report=report, **orders)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        report(error=str(error) or type(error).__name__)


if __name__ == "__main__":
    _main()
