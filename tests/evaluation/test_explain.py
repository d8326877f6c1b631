import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sktext import BertChunkClassifier, HANClassifier, TextChunker, explain, make_recipe
from tests.support import FILLER, ODD_TEXTS, TOPICS, make_corpus, make_multilabel_corpus, shrink

TEXTS, LABELS = make_corpus(90)
AWKWARD = ["今天ＧＯＡＬ… 足球比赛  足球 bank，T恤 3.5%", *TEXTS[:3], *ODD_TEXTS]


def class_score(model, X, label):
    classifier, features = model[-1], model[:-1].transform(X)
    features = features.toarray() if hasattr(features, "toarray") else np.asarray(features)
    column = classifier.classes_.tolist().index(label)
    scores = features[0] @ classifier.coef_.T
    return scores[column] if len(scores) > 1 else scores[0] * (1 if column else -1)


@pytest.mark.parametrize("recipe", ["tfidf-svm", "nb-svm", "hashed-logistic", "w2v-svm"])
@pytest.mark.parametrize("kind", ["classes", "binary", "titles", "several"])
def test_contributions_sum_to_the_score(recipe, kind):
    def form(texts):
        if kind != "titles":
            return texts
        return pd.DataFrame({"title": [text[2:7] for text in texts], "text": texts}, dtype=object)

    texts, labels = make_multilabel_corpus() if kind == "several" else (TEXTS, LABELS)
    model = shrink(make_recipe(recipe)).fit(
        form(texts), labels == "food" if kind == "binary" else labels
    )
    for text, found in zip(AWKWARD, explain(model, form(AWKWARD)), strict=True):
        assert found.method == "contributions"
        total = sum(span.weight for span in found.spans)
        assert total == pytest.approx(class_score(model, form([text]), found.label), abs=1e-4)
        assert all(found.text[span.start : span.end] == span.text for span in found.spans)
        assert all(a.end <= b.start for a, b in zip(found.spans, found.spans[1:], strict=False))


def stories(n_rows, seed):
    """Five sentences, one of which tells the topic."""
    rng, labels = np.random.default_rng(seed), [list(TOPICS)[row % 3] for row in range(n_rows)]
    pools = (rng.permutation([TOPICS[label][:4]] + [FILLER[:4]] * 4) for label in labels)
    return ["".join("".join(rng.choice(pool, 2)) + "。" for pool in row) for row in pools], labels


def delete(text, spans):
    gone = {position for span in spans for position in range(span.start, span.end)}
    return "".join(character for position, character in enumerate(text) if position not in gone)


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (lambda: make_recipe("tfidf-svm"), "contributions"),
        (lambda: make_recipe("textcnn"), "occlusion"),
        (HANClassifier, "attention"),
        (lambda: BertChunkClassifier(chunker=TextChunker(5, 1)), "attention"),
    ],
)
def test_deleting_the_top_spans_hurts_more_than_deleting_others(make, method, encoder_folder):
    settings = {"lr": 0.005, "dropout": 0.1, "n_filters": 24, "early_stopping": False}
    model = shrink(make(), encoder_folder, max_epochs=15, **settings).fit(*stories(150, 0))
    rng, falls = np.random.default_rng(0), []
    for found in explain(model, stories(30, 1)[0]):
        assert found.method == method and method in found.heading
        top = found.top(2)
        chance = [found.spans[n] for n in rng.permutation(len(found.spans))[: len(top)]]
        after = model.predict_proba([delete(found.text, spans) for spans in (top, chance)])
        falls.append(found.probability - after[:, model.classes_.tolist().index(found.label)])
    by_top, by_chance = np.mean(falls, axis=0)
    assert by_top > by_chance + 0.1


def test_occlusion_explains_any_classifier_any_label_and_any_length():
    model = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(TEXTS, LABELS)
    [found] = explain(model, ["today goal bank bank"], label="sport")
    assert (found.label, found.probability, found.top(1)[0].text) == ("sport", None, "goal")
    [found] = explain(model, ["About today. " * 2_000 + "Tasty noodles!"], label="food")
    assert len(found.spans) <= 200 and found.top(1)[0].text.endswith("noodles!")
    assert len(explain(model, ODD_TEXTS)) == len(ODD_TEXTS) and explain(model, []) == []


def test_occlusion_keeps_titles_apart():
    X = pd.DataFrame({"title": TEXTS, "text": np.random.default_rng(0).permutation(TEXTS)})
    model = make_recipe("tfidf-svm").fit(X, LABELS)
    new = pd.DataFrame({"title": ["the goal"], "text": ["the bank"]}, index=[7])
    span = explain(model, new, method="occlusion")[0].top(1)[0]
    assert (span.text, span.start) == ("goal", 4)


def test_text_stays_text_in_a_notebook_and_a_terminal():
    model = make_recipe("tfidf-svm").fit(TEXTS, [f"<i>{label}" for label in LABELS])
    found = explain(model, ["<script>[bold]足球\x1b[2J"])
    html = found._repr_html_()
    assert "<script" not in html and "<i>" not in html and '">足球</span>' in html
    console = Console(file=io.StringIO(), force_terminal=True, color_system="truecolor")
    console.print(found[0])
    printed = console.file.getvalue()
    assert "\x1b[2J" not in printed and "<script>[bold]\x1b[" in printed
