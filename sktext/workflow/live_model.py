"""The model beside a person who labels: `FewShotClassifier`'s head, on texts that are read once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from sktext.base.inputs import check_texts
from sktext.classifiers.evidence import Fitted, Labels, Pool, fit_head
from sktext.classifiers.heads import describe_classes, find_catch_alls, unit_rows
from sktext.compose.regression import to_probabilities
from sktext.evaluation.explain import occlude
from sktext.evaluation.suggestions import facility_location
from sktext.features.letters import fit_ngrams, read_ngrams

_TEXTS_AT_ONCE, _LEAST_DOUBT = 1_024, 0.75
_DOUBTFUL_SHARE, _MOST_CANDIDATES = 1 / 3, 2_000
# Explaining takes a prediction for each word. In bytes, past which the encoder would be too slow.
_LONGEST_TO_ENCODE, _LONGEST_TO_EXPLAIN, _MOST_WORDS = 200, 600, 5


class Sample:
    """Some of a table's `rows`, as n-grams and any embedder's vectors. No label shapes it."""

    def __init__(self, rows: list[int], texts: list[str], embedder: Any) -> None:
        self.rows, self.embedder = np.array(rows, int), embedder
        self.places = {row: place for place, row in enumerate(rows)}
        self._steps, terms = fit_ngrams(texts)
        self._centre = None if embedder is None else embedder.embed(texts).mean(axis=0)
        views = [*self._embed(texts), terms]
        self._pool = Pool(views, ["sentence vectors", "n-grams"][-len(views) :])
        self.vectors = unit_rows(self._pool.joined).astype(np.float32)

    def read(self, texts: list[str], encode: bool = True) -> list[Any]:
        return [*(self._embed(texts) if encode else []), read_ngrams(self._steps, texts)]

    def _embed(self, texts: list[str]) -> list[np.ndarray]:
        if self.embedder is None:
            return []
        return [unit_rows(self.embedder.embed(texts) - self._centre)]

    def fit(
        self, labels: Mapping[int, Sequence[int]], meanings: Mapping[int, str], multilabel: bool
    ) -> "LiveModel":
        """`labels` has rows' classes, and `meanings` each class's description or name."""
        classes, words = np.array(list(meanings)), np.array(list(meanings.values()), object)
        names = describe_classes(words, None)
        is_other = find_catch_alls(words, names)
        is_other &= not is_other.all()
        # A number such as 3 says nothing of its class.
        has_words = np.array([any(map(str.isalpha, name)) for name in names]) & ~is_other
        *dense, terms = self.read(names)
        views = [*dense, terms.toarray()]
        self._pool.names = [v * has_words[:, None] if has_words.any() else None for v in views]

        places = np.array([self.places[row] for row in labels], int)
        targets = np.zeros((len(places), len(classes)), np.float32)
        columns = {number: column for column, number in enumerate(meanings)}
        for target, given in zip(targets, labels.values(), strict=True):
            target[[columns[number] for number in given if number in columns]] = 1
        is_unlabelled = ~np.isin(np.arange(len(self.rows)), places)
        known = Labels(places, targets, np.ones(len(places), np.float32))
        head = fit_head(self._pool, known, is_unlabelled, is_other, multilabel)
        probabilities = _answer(head, self._pool.views, multilabel)
        return LiveModel(self, classes, multilabel, known, head, probabilities)

    def choose(self, labelled: list[int], skipped: list[int], model: Any, n_rows: int) -> list[int]:
        """The rows to ask next: the most typical of those that a model is least sure of."""
        known, passed = (
            [self.places[r] for r in of if r in self.places] for of in (labelled, skipped)
        )
        places = np.setdiff1d(np.arange(len(self.rows)), known + passed)
        if not len(places):
            return []
        if model is not None and labelled:
            size = max(int(_DOUBTFUL_SHARE * len(places)), n_rows)
            places = places[np.argsort(model.margins()[places], kind="stable")[:size]]
        places = np.random.default_rng(len(known)).permutation(places)[:_MOST_CANDIDATES]
        # Rows like a skipped one would be skipped too.
        covered = self.vectors[known + passed]
        picks = facility_location(self.vectors[places], covered, np.ones(len(places)), n_rows)
        return self.rows[places[picks]].tolist()

    def matching(self, words: str) -> list[int]:
        """Its rows that have something in common with these words, the most first."""
        *dense, terms = self.read([words])
        pairs = zip(self._pool.views, [*dense, terms.toarray()], strict=True)
        likeness: Any = sum(view @ own[0] for view, own in pairs)
        return self.rows[np.argsort(-likeness, kind="stable")[: (likeness > 0).sum()]].tolist()

    def nearest(self, rows: Iterable[int]) -> list[int]:
        """All its rows, from the most like these to the least."""
        places = [self.places[row] for row in rows if row in self.places]
        likeness = self.vectors @ self.vectors[places].sum(axis=0)
        return self.rows[np.argsort(-likeness, kind="stable")].tolist()


@dataclass(frozen=True, eq=False)
class LiveModel:
    """One fit, which never changes, so that it can answer while the next is made.

    `probabilities` are those of the sample's rows.
    """

    sample: Sample
    classes_: np.ndarray
    multilabel: bool
    labels: Labels
    head: Fitted
    probabilities: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        texts = check_texts(X)
        found = np.empty((len(texts), len(self.classes_)), np.float32)
        for some in gen_batches(len(texts), _TEXTS_AT_ONCE) if texts else ():
            found[some] = _answer(self.head, self.sample.read(texts[some]), self.multilabel)
        return found

    def choose(self, probabilities: np.ndarray) -> list[tuple[int, ...]]:
        """Each row's classes. If every labelled row has one, so does every answer."""
        chosen = (probabilities >= 0.5) & self.multilabel
        if not self.multilabel or self.labels.targets.any(axis=1).all():
            chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return [tuple(sorted(self.classes_[row].tolist())) for row in chosen]

    def guess(self, row: int) -> list[tuple[int, float]]:
        """Every class and its probability, the likeliest first; or none, outside the sample."""
        if row not in self.sample.places:
            return []
        shares = self.probabilities[self.sample.places[row]].tolist()
        return sorted(zip(self.classes_.tolist(), shares, strict=True), key=lambda pair: -pair[1])

    def rank(self, number: int) -> list[int]:
        """The sample's rows that it would give this class and no other, the surest first."""
        column = self.classes_.tolist().index(number)
        shares, is_alone = self.probabilities[:, column], (self.probabilities > 0.5).sum(1) < 2
        places = np.flatnonzero(is_alone & (self.probabilities.argmax(axis=1) == column))
        return self.sample.rows[places[np.argsort(-shares[places], kind="stable")]].tolist()

    def margins(self) -> np.ndarray:
        if self.multilabel:
            return np.abs(self.probabilities - 0.5).min(axis=1)
        second, first = np.sort(self.probabilities, axis=1)[:, -2:].T
        return first - second

    def explain(self, text: str, number: int) -> list[tuple[int, int]]:
        """The spans without which the class would lose the most."""
        text, column = text[:_LONGEST_TO_EXPLAIN], self.classes_.tolist().index(number)
        has_time = len(text.encode(errors="replace")) <= _LONGEST_TO_ENCODE

        def score(texts: list[str]) -> np.ndarray:
            views = self.sample.read(texts, encode=has_time)
            pairs = zip(views, self.head.coefs[-len(views) :], strict=True)
            logits: Any = sum(view @ coef for view, coef in pairs)
            return logits[:, column] - (0 if self.multilabel else logits.mean(axis=1))

        words = [span for span in occlude(score, [text]) if any(map(str.isalnum, span.text))]
        best = sorted(words, key=lambda span: -span.weight)[:_MOST_WORDS]
        return sorted((s.start, s.end) for s in best if s.weight > max(best[0].weight / 3, 0))

    def suspects(self) -> dict[int, tuple[int, ...]]:
        """The rows that get other classes when their label is held out, the least likely first."""
        targets, held = self.labels.targets > 0, to_probabilities(self.head.held, self.multilabel)
        rows, answers = self.sample.rows[self.labels.rows], self.choose(held)
        # With one label a row, how far the likeliest class is ahead of it, from one half upwards.
        gaps = abs(targets - held) if self.multilabel else (1 + held - held[targets][:, None]) / 2
        doubts = gaps.max(axis=1)
        # The only row of a class has no others to speak for it.
        doubts[(targets & (targets.sum(axis=0) == 1)).any(axis=1)] = 0
        order = np.argsort(-doubts, kind="stable")[: (doubts > _LEAST_DOUBT).sum()]
        return {int(rows[n]): answers[n] for n in order}


def _answer(head: Fitted, views: list[Any], multilabel: bool) -> np.ndarray:
    logits = sum(view @ coef for view, coef in zip(views, head.coefs, strict=True)) + head.bias
    return to_probabilities(logits, multilabel).astype(np.float32)
