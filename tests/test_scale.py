"""Past one core, past memory and past one machine."""

import io
import pickle
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from sktext import JiebaTokenizer, NgramHasher, Pipeline, TfidfWeighter, make_recipe
from sktext.base.params import count_workers
from sktext.cli import main
from sktext.preprocessing import tokenizer
from tests.support import make_corpus, shrink

TEXTS, LABELS = make_corpus(300)


def test_the_tokenizer_gives_the_same_in_two_processes(monkeypatch):
    monkeypatch.setattr(tokenizer, "_CHARACTERS_TO_SHARE", 0)
    alone, shared = (
        JiebaTokenizer(user_words=["今天 我们"], n_jobs=n).fit_transform(TEXTS) for n in (1, 2)
    )
    assert shared.tolist() == alone.tolist()


def test_all_cores_means_a_workers_share(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    step, n_cores = JiebaTokenizer(n_jobs=-1), joblib.cpu_count()
    assert count_workers(step) == n_cores
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_workers(step) == 1


def test_hashing_keeps_the_geometry_of_exact_counts():
    settings = {
        "ngram_range": (1, 3),
        "char_ngram_range": (2, 2),
        "tokenizer": JiebaTokenizer(titles="apart"),
    }
    X = pd.DataFrame({"title": TEXTS[:9], "text": TEXTS[9:18]})
    hashed = NgramHasher(2**30, **settings).fit_transform(X)
    # A vocabulary stores what two different texts hold.
    twice = pd.concat([X, X.assign(text=X["text"] + "too")])
    exact = TfidfWeighter(idf=None, sublinear_tf=True, **settings).fit(twice).transform(X)
    assert hashed.nnz == exact.nnz
    for ours, expected in zip(hashed, exact, strict=True):
        np.testing.assert_allclose(np.sort(ours.data), np.sort(expected.data))
    assert len(set(hashed.indices)) == len(set(exact.indices))


@pytest.mark.parametrize("name", ["hashed-logistic", "textcnn"])
def test_a_stream_learns_across_a_save(name):
    model = Pipeline(shrink(make_recipe(name)).steps)
    model.partial_fit(TEXTS[:100], LABELS[:100], classes=[*set(LABELS), "late"])
    for start in (100, 200, 0, 100, 200):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(TEXTS[start : start + 100], LABELS[start : start + 100])
    assert model.score(*make_corpus(60, seed=1)) > 0.9
    assert model["clf"].n_training_rows_ == 600
    with pytest.raises(ValueError, match="classes must stay"):
        model.partial_fit(TEXTS, LABELS, classes=LABELS)


def test_the_hashed_recipe_learns_a_token_and_class_that_come_late():
    model = make_recipe("hashed-logistic").partial_fit(
        TEXTS, LABELS, classes=[*set(LABELS), "late"]
    )
    model.partial_fit(["火星 探测"] * 600, ["late"] * 600)
    assert model.predict(["火星 探测", TEXTS[0]]).tolist() == ["late", LABELS[0]]


def test_predict_answers_before_it_has_read_everything(tmp_path, monkeypatch):
    joblib.dump(make_recipe("tfidf-svm").fit(TEXTS, LABELS), tmp_path / "model")
    source, positions = io.StringIO("bank\n" * 12_000), []

    class Watcher(io.StringIO):
        def write(self, text):
            positions.append(source.tell())

    monkeypatch.setattr(sys, "stdin", source)
    monkeypatch.setattr(sys, "stdout", Watcher())
    assert main(["predict", str(tmp_path / "model")]) == 0
    assert sorted(set(positions))[-3:] == [25_000, 50_000, 60_000]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_search_on_a_dask_cluster():
    from distributed import Client, LocalCluster, get_task_stream

    grid = {"clf__n_filters": [4, 8, 12]}
    search = GridSearchCV(
        shrink(make_recipe("textcnn")), grid, cv=2, refit=False, error_score="raise"
    )
    expected = search.fit(TEXTS, LABELS).cv_results_["mean_test_score"]
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), get_task_stream() as tasks, joblib.parallel_config("dask"):
        search.set_params(n_jobs=-1).fit(TEXTS, LABELS)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected, atol=0.02)
    assert len({task["worker"] for task in tasks.data}) == 2
