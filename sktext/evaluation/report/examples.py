"""The rows and the words that a report quotes. No row appears twice, even as a duplicate."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from sktext.base.inputs import take_rows
from sktext.compose.scores import classes_of
from sktext.evaluation.explain import explain
from sktext.evaluation.outcomes import Outcomes
from sktext.evaluation.report.wording import Wording
from sktext.preprocessing.tokenizer import JiebaTokenizer

_LISTED_ROWS = 20
_LISTED_LENGTH = 400
_EXPLAINED_ROWS = 3
_EXPLAINED_LENGTH = 5_000
_MOST_ROWS, _MOST_CHARACTERS = 20_000, 2_000
_FEWEST_ROWS, _MOST_WORDS = 3, 8
# A word's z-score must pass this, so that a class of few rows isn't described by chance.
_LEAST_SCORE = 3.0


@dataclass(eq=False)
class RowLister:
    """`groups` numbers the duplicates. Each call leaves out what earlier calls have shown."""

    outcomes: Outcomes
    texts: list[str]
    ids: list[str]
    groups: np.ndarray
    say: Wording
    _shown: set[int] = field(default_factory=set)

    def tabulate(self, rows: np.ndarray) -> list[dict[str, Any]]:
        confidence = None if self.outcomes.probabilities is None else self.outcomes.confidence
        return [
            self._describe(row) | {"confidence": "" if confidence is None else confidence[row]}
            for row in self._first_new(rows, _LISTED_ROWS)
        ]

    def explain(self, model: Any, X: Any, unseen_rows: np.ndarray) -> list[dict[str, Any]]:
        """Some right answers and the most confident mistakes, of those the model never saw."""
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            return []
        lengths = np.array(list(map(len, self.texts)))[unseen_rows]
        fitting = unseen_rows[(lengths > 0) & (lengths <= _EXPLAINED_LENGTH)]
        mistakes = confident_mistakes(self.outcomes)
        right = np.random.default_rng(0).permutation(fitting[self.outcomes.right[fitting]])
        rows = self._first_new(right, _EXPLAINED_ROWS)
        rows += self._first_new(mistakes[np.isin(mistakes, fitting)], _EXPLAINED_ROWS)
        # scikit-learn's multi-label models know their classes only by number.
        names = dict(zip(classes_of(model).tolist(), self.outcomes.classes, strict=False))
        names = names if self.outcomes.multilabel else {}
        found = explain(model, take_rows(X, np.array(rows, int)))
        return [
            self._describe(row)
            | {"html": self._html(replace(e, label=names.get(e.label, e.label)))}
            for row, e in zip(rows, found, strict=True)
        ]

    def _first_new(self, rows: np.ndarray, n_rows: int) -> list[int]:
        chosen: list[int] = []
        for row in rows.tolist():
            if len(chosen) == n_rows:
                break
            if self.groups[row] not in self._shown:
                self._shown.add(self.groups[row])
                chosen.append(row)
        return chosen

    def _describe(self, row: int) -> dict[str, Any]:
        text, classes = self.texts[row], self.outcomes.classes
        return {
            "id": self.ids[row],
            "text": text[:_LISTED_LENGTH] + "…" * (len(text) > _LISTED_LENGTH),
            "label": self.say.join(classes[self.outcomes.truth[row]]),
            "prediction": self.say.join(classes[self.outcomes.chosen[row]]),
        }

    def _html(self, explanation: Any) -> str:
        """Its heading ends with the method's meaning, in brackets."""
        heading, html = explanation.heading, explanation._repr_html_()
        answer, _, meaning = heading.removesuffix(")").rpartition(" (")
        meaning = self.say.get(f"why.{explanation.method}", meaning)
        return html.replace(f"<b>{escape(heading)}", f"<b>{escape(f'{answer} ({meaning})')}", 1)


def confident_mistakes(outcomes: Outcomes) -> np.ndarray:
    """The rows that are wrong, the most confident first."""
    wrong = np.flatnonzero(~outcomes.right)
    if outcomes.probabilities is None:
        return wrong
    return wrong[np.argsort(-outcomes.confidence[wrong], kind="stable")]


def likely_mislabelled(outcomes: list[Outcomes]) -> np.ndarray:
    """The rows whose label is most in doubt, after confident learning (Northcutt et al. 2021).

    Every model gets such a row wrong, and on average they are surer of the other answer than they
    usually are where it is right.
    """
    entries = [each.probabilities for each in outcomes if each.probabilities is not None]
    if not entries:
        return np.zeros(0, int)
    mean, truth = np.mean(entries, axis=0), outcomes[0].truth
    is_suspect = _is_surer(mean, truth)
    if outcomes[0].multilabel:
        is_suspect |= _is_surer(1 - mean, ~truth)
    is_wrong = ~np.any([each.right for each in outcomes], axis=0)
    rows = np.flatnonzero(is_suspect & is_wrong)
    return rows[np.argsort(-abs(mean - truth)[rows].max(axis=1, initial=0), kind="stable")]


def confusion(outcomes: Outcomes) -> np.ndarray:
    """Counts by true and predicted class. A missed label counts against each wrong one."""
    truth, chosen = outcomes.truth, outcomes.chosen
    missed, invented = (truth & ~chosen).astype(float), (chosen & ~truth).astype(float)
    return (missed.T @ invented).astype(int) + np.diag((truth & chosen).sum(axis=0))


def _is_surer(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    usual = (probabilities * truth).sum(axis=0) / np.maximum(truth.sum(axis=0), 1)
    return (~truth & (probabilities >= np.maximum(usual, 0.5))).any(axis=1)


def class_keywords(texts: list[str], truth: np.ndarray) -> list[list[str]]:
    """For each column of the boolean `truth`, the words that most go with it, by chi-squared."""
    rows = np.random.default_rng(0).permutation(len(texts))[:_MOST_ROWS]
    tokenizer = JiebaTokenizer(stop_words="builtin", drop_punctuation=True, drop_digits=True)
    documents = tokenizer.fit_transform([texts[row][:_MOST_CHARACTERS] for row in rows])
    if not any(map(len, documents)):
        return [[] for _ in truth.T]
    vectorizer = DictVectorizer()
    present = vectorizer.fit_transform(dict.fromkeys(words, 1) for words in documents)
    overall, found = np.asarray(present.mean(axis=0))[0], []
    for members in truth[rows].T:
        counts = np.asarray(present[members].sum(axis=0))[0]
        variance = members.sum() * (1 - members.mean()) * overall * (1 - overall)
        scores = (counts - members.sum() * overall) / np.sqrt(variance + 1e-12)
        sure = np.flatnonzero((counts >= _FEWEST_ROWS) & (scores > _LEAST_SCORE))
        best = sure[np.argsort(-scores[sure], kind="stable")[:_MOST_WORDS]]
        found.append([vectorizer.feature_names_[column] for column in best])
    return found
