import runpy
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from sktext import export_model, make_recipe
from tests.support import make_multilabel_corpus

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "serving" / "app.py"))


def post(folder, **request):
    with TestClient(EXAMPLE["create_app"](str(folder))) as client:
        return client.post("/predict", **request)


def test_it_answers_as_the_model_does(fast, tmp_path):
    texts = ["tasty 面条", ""]
    sure, blank = post(
        export_model(fast, tmp_path, min_confidence=0.5), json={"texts": texts}
    ).json()
    probability = pytest.approx(fast.predict_proba(texts)[0].max(), abs=1e-5)
    assert sure == {"prediction": "food", "probability": probability, "needs_review": False}
    assert blank["needs_review"] is True
    assert post(tmp_path, json={"texts": []}).json() == []


def test_several_labels(tmp_path):
    export_model(make_recipe("fast").fit(*make_multilabel_corpus()), tmp_path)
    [answer] = post(tmp_path, json={"texts": ["tasty 面条 米饭 goal 足球 冠军"]}).json()
    assert sorted(answer["prediction"]) == ["food", "sport"]


def test_large_and_malformed_requests_are_refused(folder):
    for status, request in [
        (413, {"json": {"texts": ["a" * 10_000] * 101}}),
        (413, {"content": iter([b" " * 100_000] * 11)}),
        (422, {"json": {"texts": ["a"] * 257}}),
        (422, {"json": {"texts": ["a" * 20_001]}}),
        (422, {"json": {"texts": [None]}}),
        (422, {"json": {"text": "a"}}),
        (422, {"content": b"\xff"}),
        (422, {"content": rb'{"texts": ["\ud800"]}'}),
    ]:
        response = post(folder, **request)
        assert (response.status_code, len(response.content) < 500) == (status, True)
