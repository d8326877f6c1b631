"""train's score is honest, evaluate knows the rows that were trained on, and --like retrains."""

import json
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext.compose import fitting
from sktext.workflow import held_out, training
from tests.support import make_corpus, make_multilabel_corpus

TEXTS, LABELS = make_corpus()
NETWORK = "-m bpnn --set w2v__epochs=1 --set w2v__vector_size=8 --set clf__max_epochs=1"


def save(name, texts, labels, **columns):
    pd.DataFrame({"text": texts, "label": labels, **columns}).to_csv(name, index=False)


def held(printed):
    found = re.search(r"Held out: accuracy ([\d.]+),.* on (\d+) rows", printed.out)
    return float(found[1]), int(found[2])


@pytest.fixture
def fits(monkeypatch):
    """The number of rows in each fit, on a machine that has time for every fold."""
    sizes, fit = [], fitting.fit_clone
    monkeypatch.setattr(held_out, "_FREE_SECONDS", 1e6)
    for module in (training, fitting):
        monkeypatch.setattr(
            module, "fit_clone", lambda model, rows: sizes.append(len(rows.y)) or fit(model, rows)
        )
    return sizes


@pytest.mark.parametrize("model", ["tfidf-svm", "auto"])
def test_labels_that_can_only_be_memorised_score_as_chance(model, sktext, fits):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(9_999, size=5)) for _ in range(100)]
    save("a.csv", texts + [text.upper() for text in texts], [*rng.permutation(100) % 2] * 2)
    printed = sktext(f"train a.csv -o m -m {model}")
    accuracy, n_rows = held(printed)
    assert accuracy < 0.62 and n_rows > 190 and "majority baseline 0.5000" in printed.out
    assert "better than the baseline" in printed.err


def test_few_labels_all_go_to_the_saved_model(sktext, fits):
    printed = sktext("train data.csv -o m -m nb-svm")
    assert held(printed) == (1, 60) and "baseline 0.3333" in printed.out
    assert fits == [60] + [48] * 5 and "baseline" not in printed.err
    assert "Held out" not in sktext("train data.csv -o plain -m nb-svm --no-score").out
    scored, plain = (joblib.load(name).predict_proba(TEXTS) for name in ("m", "plain"))
    assert (scored == plain).all() and fits[6:] == [60]


def test_a_slow_model_gets_one_copy_on_half_of_few_labels(sktext, fits, monkeypatch):
    monkeypatch.setattr(held_out, "_FREE_SECONDS", 0)
    printed = sktext(f"train data.csv -o m {NETWORK}")
    assert fits[:2] == [60, 30] and "on 50% of the rows" in printed.out
    assert joblib.load("m")["clf"].time_limit is None


def test_a_slow_model_with_plenty_of_labels_is_trained_once(sktext, fits, monkeypatch):
    for name, value in {"_PLENTY": 60, "_PLENTY_A_CLASS": 10, "_FEWEST_SPARED": 12}.items():
        monkeypatch.setattr(held_out, name, value)
    assert held(sktext(f"train data.csv -o m {NETWORK}"))[1] == 12 and fits == [48]
    trained_on = json.loads(sktext("evaluate m data.csv --json").out)["trained_on"]
    assert trained_on["rows"] == pytest.approx(48, abs=2)


def test_several_labels_a_row_and_too_few_rows(sktext, fits):
    save("a.csv", *make_multilabel_corpus())
    printed = sktext("train a.csv -o m -m nb-svm")
    assert held(printed)[0] > 0.8 and "micro-F1" in printed.out
    save("b.csv", TEXTS[:3], LABELS[:3])
    for model in ("nb-svm", "auto"):
        assert "No held-out score" in sktext(f"train b.csv -o m -m {model}").out


def test_evaluate_knows_the_rows_that_were_trained_on_without_their_texts(sktext):
    new, labels = make_corpus(30, seed=1)
    save("new.csv", new, labels)
    assert "warning" not in sktext("evaluate model new.csv").err
    copies = [text.upper().replace("。", "!") for text in TEXTS[:30]]
    save("mixed.csv", copies + new, [*LABELS[:30], *np.roll(labels, 1)])
    printed = sktext("evaluate model mixed.csv")
    assert re.search(r"trained on about (2[89]|3[012]) of these 60 rows", printed.err)
    assert "accuracy 0.5000 on 60" in printed.out and re.search("0.0000 on (2.|30) ", printed.out)
    assert "trained on about" in sktext("train data.csv -o m -m nb-svm --validation mixed.csv").err
    saved = Path("model").read_bytes()
    assert not any(text.encode() in saved for text in TEXTS)


def test_an_empty_text_among_the_training_rows_is_no_new_row(sktext):
    save("a.csv", [*TEXTS, ""], [*LABELS, "food"])
    printed = sktext("evaluate model a.csv")
    assert "trained on 61 of these 61" in printed.err and "not trained on" not in printed.out


def test_like_keeps_settings_and_columns_and_learns_new_classes(sktext):
    table = pd.DataFrame({"Notes": TEXTS, "Team": LABELS, "body": "x"})
    table[table["Team"] != "food"].to_csv("old.csv")
    table.to_csv("new.csv")
    columns = "--text-column Notes --label-column Team --no-score"
    sktext(f"train old.csv -o old -m nb-svm --set clf__C=0.7 {columns}")
    printed = sktext("train new.csv -o new --like old --set tok__unit=char")
    model = joblib.load("new")
    assert "Trained nb-svm on 3 classes" in printed.out and model.score(TEXTS, LABELS) == 1
    assert (model["clf"].C, model["tok"].unit) == (0.7, "char")
    assert "recipe: nb-svm" in sktext("info new").out


def test_like_takes_a_model_from_plain_scikit_learn(sktext):
    plain = make_pipeline(TfidfVectorizer(), LinearSVC(C=3)).fit(TEXTS, LABELS == "food")
    joblib.dump(plain, "plain")
    assert held(sktext("train data.csv -o m --like plain"))[0] > 0.9
    assert joblib.load("m")[-1].C == 3 and len(joblib.load("m").classes_) == 3
    joblib.dump(make_pipeline(FrozenEstimator(plain[0]), plain[1]), "frozen")
    assert "would not train again" in sktext("train data.csv -o m --like frozen", status=1).err
