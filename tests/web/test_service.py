import asyncio
import re
import signal
import socket
import subprocess
import sys
from typing import ClassVar

import httpx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.dummy import DummyClassifier

from sktext import export_model, make_recipe, make_service, predict_table, train_model
from sktext.cli import main
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus()
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def fast():
    return make_recipe("fast").fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def folder(fast, tmp_path_factory):
    return export_model(fast, tmp_path_factory.mktemp("export"), min_confidence=0.5)


def connect(model, address="http://localhost", **options):
    return TestClient(make_service(model, **options), address)


def test_it_answers_as_the_model_does(fast, folder):
    client, texts = connect(folder), ["tasty 面条", ""]
    sure, blank = client.post("/predict", json={"texts": texts}).json()
    probability = pytest.approx(fast.predict_proba(texts)[0].max(), abs=1e-5)
    assert sure == {"prediction": "food", "probability": probability, "needs_review": False}
    assert blank["needs_review"] is True
    assert client.post("/predict", json={"texts": []}).json() == []


def test_it_describes_itself(folder):
    client = connect(folder)
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/model").json()["classes"] == ["food", "money", "sport"]
    assert "openapi.json" in client.get("/docs").text
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    fields = body["content"]["application/json"]["schema"]["properties"]
    example = {name: field["examples"][0] for name, field in fields.items() if "examples" in field}
    assert client.post("/predict", json=example).status_code == 200


def test_several_labels():
    client = connect(make_recipe("fast").fit(*make_multilabel_corpus()))
    [answer] = client.post("/predict", json={"texts": ["tasty 面条 米饭 goal 足球 冠军"]}).json()
    assert sorted(answer["prediction"]) == ["food", "sport"]


@pytest.mark.filterwarnings("ignore::sktext.SktextWarning")
def test_titles_and_other_columns_reach_the_model():
    table = pd.DataFrame({"title": TEXTS, "text": "today", "size": range(60), "label": LABELS})
    model = train_model(table, "tfidf-svm", extra_column="size", score=False).model
    client, query = connect(model), {"texts": ["today"] * 3, "titles": TEXTS[:3]}
    answers = client.post("/predict", json=query | {"columns": {"size": [0, 1, 2]}}).json()
    expected = predict_table(model, table[:3])["probability"].tolist()
    assert [each["probability"] for each in answers] == pytest.approx(expected, abs=1e-4)
    assert "['size']" in client.post("/predict", json=query).json()["detail"]


def test_large_and_malformed_requests_are_refused(folder):
    client = connect(folder)
    for status, request in [
        (413, {"json": {"texts": ["a" * 10_000] * 101}}),
        (413, {"content": iter([b" " * 100_000] * 11)}),
        (422, {"json": {"texts": ["a"] * 257}}),
        (422, {"json": {"texts": ["a" * 20_001]}}),
        (422, {"json": {"texts": [None]}}),
        (422, {"json": {"texts": ["a"], "titles": []}}),
        (422, {"json": {"text": "a"}}),
        (422, {"content": b"\xff"}),
        (422, {"content": rb'{"texts": ["\ud800"]}'}),
    ]:
        response = client.post("/predict", **request)
        assert (response.status_code, len(response.content) < 500) == (status, True)


def test_requests_that_share_a_batch_get_their_own_answers_and_failures(fast):
    class Fragile(DummyClassifier):
        sizes: ClassVar = []

        def predict_proba(self, X):
            self.sizes.append(len(X))
            assert "poison" not in X
            return fast.predict_proba(X)

        def predict(self, X):
            return fast.predict(X)

    model = Fragile().fit(TEXTS, LABELS)

    async def ask(queries):
        transport = httpx.ASGITransport(make_service(model), raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post("/predict", json=q) for q in queries))

    queries = [{"texts": TEXTS[n : n + 1 + n % 3]} for n in range(20)]
    for poisoned in (None, 1, 7):
        sent = [{"texts": ["poison"]} if n == poisoned else q for n, q in enumerate(queries)]
        for n, response in enumerate(asyncio.run(ask(sent))):
            if n == poisoned:
                assert response.status_code == 500
            else:
                assert [a["prediction"] for a in response.json()] == [*LABELS[n : n + 1 + n % 3]]
    assert max(Fragile.sizes) > 3


def test_only_a_token_opens_it_to_other_names(folder):
    assert connect(folder, "http://testserver").get("/model").status_code == 403
    client = connect(folder, "http://testserver", token=TOKEN)
    for header, status in [("", 401), ("Bearer wrong", 401), (f"Bearer {TOKEN}", 200)]:
        headers = {"Authorization": header}
        assert client.get("/model", headers=headers).status_code == status
        assert client.post("/predict", json={"texts": []}, headers=headers).status_code == status
    assert client.get("/health").status_code == 200


def test_the_command_refuses_before_it_listens(folder, capsys, monkeypatch):
    monkeypatch.delenv("SKTEXT_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, remedy in [
            ("--host 0.0.0.0", "SKTEXT_TOKEN"),
            ("--token short", "16"),
            ("", "another --port"),
        ]:
            port = str(taken.getsockname()[1])
            assert main(["serve", str(folder), "--port", port, *flags.split()]) == 1
            assert remedy in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no SIGTERM")
def test_the_command_needs_no_torch_and_finishes_a_request_before_it_stops(folder):
    code = """if True:
        import sys
        from sktext.cli import main
        status = main(["serve", sys.argv[1], "--port", "0"])
        assert not {"torch", "sklearn"} & set(sys.modules)
        sys.exit(status)"""
    with subprocess.Popen([sys.executable, "-c", code, folder], stderr=-1, text=True) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            body, head = b'{"texts": ["tasty"]}', b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
            with socket.create_connection(("127.0.0.1", port), 60) as slow:
                slow.sendall(head + b"Expect: 100-continue\r\nContent-Length: 20\r\n\r\n")
                assert b"100 Continue" in slow.recv(1_000)
                server.send_signal(signal.SIGTERM)
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.5)
                slow.sendall(body)
                assert b'"food"' in b"".join(iter(lambda: slow.recv(1_000), b""))
            assert (server.wait(60), server.stderr.read()) == (0, "Stopped.\n")
        finally:
            server.kill()
