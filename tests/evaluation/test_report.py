import json
import os
import shutil
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext import AutoTextClassifier, compare, make_recipe, write_report
from tests.support import make_corpus, make_multilabel_corpus, make_noisy_corpus, shrink

MARKUP = '<script>console.error("ran")</script><img src="missing.png">'
TEXTS, LABELS = make_noisy_corpus(90)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    texts = [f"{MARKUP} {text}\x1b\ud800" for text in TEXTS]
    models = {
        "线性 $x$ <script>": "tfidf-svm",
        "卷积": shrink(make_recipe("textcnn")),
        "<script>": make_recipe("nb-svm", clf__C=MARKUP),
    }
    with pytest.warns(UserWarning, match="failed"):
        table = compare(texts, [f"<img>类{label}" for label in LABELS], models, cv=2, verbose=0)
    write_report(table, path := tmp_path_factory.mktemp("report") / "report.html")
    return path


def test_a_comparison_has_every_section(report):
    page = Page(report.read_text(encoding="utf-8"))
    for words in ["Leaderboard", "seconds to fit", "recall", "Confusion", "epoch", "Calibration"]:
        assert words in page.text
    for words in ["confident mistakes", "mislabelled", "exact contributions", "C must be"]:
        assert words in page.text
    assert page.tags.count("svg") == 4 and not {"script", "img"} & set(page.tags)


def browse(file, folder):
    """Return the page as Chromium built it, its console, and the requests that the page made."""
    log = folder / "requests.json"
    flags = [*QUIET.split(), f"--user-data-dir={folder / 'profile'}", f"--log-net-log={log}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0) + [
        "--enable-logging=stderr",
        "--dump-dom",
    ]
    done = subprocess.run(
        [CHROMIUM, *flags, file.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    events = [event.get("params", {}) for event in json.loads(log.read_text())["events"]]
    # The browser's own requests have no origin, and a file's have the origin "null".
    requests = [e["url"] for e in events if "url" in e and e.get("initiator") == "null"]
    return (
        Page(done.stdout),
        [line for line in done.stderr.splitlines() if "CONSOLE" in line],
        requests,
    )


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_it_opens_cleanly_in_a_browser(report, tmp_path):
    page, console, requests = browse(report, tmp_path)
    assert (console, requests) == ([], [])
    assert MARKUP in page.text and not {"script", "img"} & set(page.tags)
    assert page.texts.count("线性 $x$ <script>") >= 1 and "卷积" in page.texts


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_browser_check_notices_a_script_and_a_request(tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/a.png"
        (tmp_path / "bad.html").write_text(f'{MARKUP}<img src="{address}">')
        _, console, requests = browse(tmp_path / "bad.html", tmp_path)
        server.shutdown()
    assert any('"ran"' in line for line in console) and address in requests


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (AutoTextClassifier(), (TEXTS, LABELS), "words svm"),
        (make_pipeline(TfidfVectorizer(), LinearSVC()), (TEXTS, LABELS), "occlusion"),
        (make_recipe("nb-svm"), make_multilabel_corpus(), "micro-F1"),
        (shrink(make_recipe("tsohhan"), max_epochs=1), (TEXTS, LABELS), "tsohhan body"),
    ],
)
def test_a_single_model(model, data, words, tmp_path):
    write_report(model.fit(*data), tmp_path / "report.html", *data)
    assert words in Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    with pytest.raises(ValueError, match="with X and y"):
        write_report(model, tmp_path / "report.html")


def test_a_report_replaces_a_sheet_only_on_request(tmp_path):
    (path := tmp_path / "labels.csv").write_text("text,label")
    texts, labels = make_corpus()
    model = make_recipe("nb-svm").fit(texts, labels)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_report(model, path, texts, labels)
    write_report(model, path, texts, labels, overwrite=True)
    assert "nb-svm" in path.read_text(encoding="utf-8")
