"""The top of a report says what was measured and what to do, in either language."""

import re
from datetime import date
from string import Formatter

import numpy as np
import pandas as pd
import pytest

from sktext import compare, make_recipe, write_report
from sktext.datasets import diagnosis
from sktext.evaluation.report.page import Context, Report, class_keywords
from sktext.evaluation.report.wording import ENGLISH, read_phrases
from sktext.evaluation.scores import Outcomes, Overlap
from sktext.evaluation.thresholds import Target, guarantee
from tests.evaluation.test_report import Page
from tests.support import TOPICS, make_corpus, make_noisy_corpus, remember_rows

TEXTS, LABELS = make_noisy_corpus(150, seed=1)
TABLE = pd.DataFrame(
    {
        "Ticket ID": [f"T-{row:03}" for row in range(154)],
        "text": [*TEXTS, *TEXTS[:2], "", "歌剧"],
        "label": [*LABELS, *LABELS[:2], "food", "art"],
    }
)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    model, found = make_recipe("nb-svm").fit(*make_corpus()), {}
    for language in ("en", "zh"):
        path = tmp_path_factory.mktemp("report") / "report.html"
        with pytest.warns(UserWarning, match="never saw"):
            write_report(model, path, TABLE, TABLE["label"], source="<b>.csv", language=language)
        html = re.sub("(?s)<style.*?</style>", "", path.read_text(encoding="utf-8"))
        found[language] = " ".join(Page(html).texts)
    return found


def test_it_opens_with_what_was_measured_and_what_to_do(pages):
    top = pages["en"].partition("Each class, by")[0]
    baseline = TABLE["label"].value_counts(normalize=True)
    for words in ["<b>.csv", "154 rows, 4 classes", str(date.today().year), "What to do next"]:
        assert words in top
    assert f"Always answering “{baseline.idxmax()}” would get {baseline.max():.1%}" in top
    for words in ["always gets wrong: art.", "too small to judge: art.", "Empty texts: 1."]:
        assert words in top
    assert pages["en"].count("too few rows to judge") == 1


def test_rows_go_by_their_ids_and_none_is_listed_twice(pages):
    ids = re.findall(r"T-\d+", pages["en"])
    texts = TABLE.set_index("Ticket ID")["text"][ids]
    assert len(ids) > 25 and texts.is_unique


def test_the_chinese_report_has_no_english_of_ours(pages):
    users = set(re.findall("[a-z]+", TABLE.to_csv().lower() + "b.csv nb-svm"))
    prose = re.sub("sktext [ -~]+", "", pages["zh"])
    assert set(re.findall("[a-z]+", prose.lower())) - users <= {"sktext", "utc", "f"}


def test_every_phrase_is_translated_with_the_same_values():
    def fields(phrase):
        return {field for _, field, _, _ in Formatter().parse(phrase) if field}

    phrases = read_phrases()
    for forms in (forms for section in phrases.values() for forms in section.values()):
        assert fields(forms["zh"]) == fields(forms.get("en", forms["zh"]))
    assert set(diagnosis._MESSAGES) - set(phrases["faults"]) == {"small"}


def test_telling_words_are_the_topics_and_noise_has_none():
    texts, labels = make_corpus(150)
    truth = labels[:, None] == list(TOPICS)
    for found, words in zip(class_keywords(texts, truth), TOPICS.values(), strict=True):
        assert len(found) >= 4 and set(found) <= set(words)
    assert class_keywords(texts, np.random.default_rng(0).permutation(truth)) == [[], [], []]
    assert class_keywords(["", "!", ""], truth[:3]) == [[], [], []]


def advise(chosen, confidence):
    truth = np.arange(len(chosen)) % 2
    shares = np.where(chosen[:, None] == [0, 1], confidence[:, None], 1 - confidence[:, None])
    outcomes = Outcomes.from_codes(np.array(["a", "b"]), truth, chosen, shares)
    rows = np.arange(len(chosen))
    found = guarantee(outcomes, Target(), rows)
    texts, seen = [f"text {row}" for row in rows], Overlap(rows < 0)
    return Report(Context(ENGLISH), {"m": outcomes}, texts, rows, seen, 2, found).next_steps()


def test_the_advice_follows_the_results():
    truth, is_sure = np.arange(400) % 2, np.arange(400) < 200
    confidence = np.where(is_sure, 0.875, 0.625)
    assert "accuracy of 100% is enough" in advise(truth, confidence)[0].advice
    assert "Don’t use" in advise(0 * truth, confidence)[0].advice
    (step,) = advise(truth * is_sure, confidence)
    assert step.command.endswith("--min-confidence 0.8750") and "50.0% of the rows" in step.advice
    assert "needs 45 or more" in advise(truth[:40], confidence[:40])[1].advice


def test_a_comparison_promises_no_threshold_and_leaves_counting_suspects_to_audit(tmp_path):
    texts, labels = make_corpus(90)
    labels[77] = labels[76]
    write_report(compare(texts, labels, "nb-svm", cv=2, verbose=0), tmp_path / "r")
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert "--min-confidence" not in page and "evaluate MODEL TEST --target-accuracy" in page
    advice = re.search("<li>(.*)<code>sktext audit", page)[1]
    note = re.search("(?s)Likely mislabelled rows</h2>(.*?)change any", page)[1]
    assert not re.search(r"\d", advice + note)


def test_a_report_on_training_rows_says_so_first(tmp_path):
    model = make_recipe("nb-svm").fit(TEXTS, LABELS)
    remember_rows(model, TEXTS)
    with pytest.warns(UserWarning, match="trained on 150 of these 150"):
        write_report(model, tmp_path / "r", TEXTS, LABELS)
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert "trained on up to 150 of them" in page and "On new rows like them" not in page
    with pytest.raises(ValueError, match="en or zh"):
        write_report(model, tmp_path / "r", TEXTS, LABELS, language="fr")
    with pytest.raises(ValueError, match="each of the 150 rows"):
        write_report(model, tmp_path / "r", TEXTS, LABELS, ids=[1])
