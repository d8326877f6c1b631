"""Training a blend's candidates in order of worth, for as long as time allows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

import sktext
from sktext.base.labels import LabelCodec
from sktext.base.tokens import TokenIds
from sktext.classifiers.bayes import NBSVMClassifier
from sktext.classifiers.linear import LinearSVMClassifier, LogisticClassifier
from sktext.selection.clock import Clock
from sktext.selection.corpus import TokenizedCorpus
from sktext.selection.holdout import Features, Holdout
from sktext.selection.members import FeatureSet, score_features, sparse_feature_sets
from sktext.validation.splits import MOST_HELD_OUT

# A whole corpus takes longer, row for row, than a sample that fits in the processor's cache.
_SAFETY_FACTOR = 2.0
# A model that has seen this share of the rows gains too little from a second fit on all of them.
_NEARLY_ALL = 0.95
_TRIAL_CLASSES = 20
_FEWEST_ROWS_FOR_NETWORKS = 500
_FEWEST_SECONDS_FOR_NETWORKS = 20
_NETWORK_LENGTH = 256
_ENCODER_LENGTHS = (None, 4_000, 2_000, 1_000, 500, 250, 120)


@dataclass(eq=False)
class Candidate:
    """`scores` are on the first folds' held-out rows, and `models` would answer for new texts."""

    name: str
    feature_set: FeatureSet
    classifier: Any
    features: Features
    models: list[Any] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0.0
    fold_seconds: float = 0.0


@dataclass(eq=False)
class Search:
    """Featurizers see every training text once, but no model trains on a held-out label."""

    corpus: TokenizedCorpus
    validation: TokenizedCorpus | None
    holdout: Holdout
    codec: LabelCodec
    clock: Clock
    device: Any
    seed: int
    verbose: int
    candidates: list[Candidate] = field(default_factory=list)
    # Why each of the others was not trained.
    skipped: dict[str, str] = field(default_factory=dict)
    cheapest_seconds: float = 0.0

    def run(self, embedder: Any) -> None:
        cheapest, *others = sparse_feature_sets(self.corpus)
        features = self._featurize(cheapest)
        has_time = self._can_afford_every_class(cheapest.classifiers["svm"], features)
        if not has_time:
            del cheapest.classifiers["svm"]
            self.skipped["SVMs and networks"] = "no time"
        self._try_feature_set(cheapest, features)
        if not (has_time and self.holdout.folds):
            return
        for feature_set in others:
            try:
                if self._can_afford(feature_set):
                    self._try_feature_set(feature_set)
            except ValueError as error:
                # In a few short texts, no phrase may occur twice.
                self.skipped[feature_set.name] = str(error).partition(". ")[0]
        if embedder is not None:
            self._try_encoder(embedder)
        has_networks = len(self.holdout.codes) >= _FEWEST_ROWS_FOR_NETWORKS
        self._add_folds(self.candidates, until=0.6 if has_networks else 0.9)
        if has_networks:
            self._try_vectors()

    def _try_feature_set(
        self, feature_set: FeatureSet, features: Features | None = None
    ) -> list[Candidate]:
        """Score each classifier on the first fold, and then fit it on all the rows."""
        features, tried = features or self._featurize(feature_set), list[Candidate]()
        rows, folds = np.arange(len(self.holdout.codes)), self.holdout.folds
        for kind, classifier in feature_set.classifiers.items():
            candidate = Candidate(f"{feature_set.name} {kind}", feature_set, classifier, features)
            if tried and not self._has_time_after(tried[0], classifier):
                self.skipped[candidate.name] = "no time"
                continue
            candidate.models = [self._run_fold(candidate)] if folds else []
            self.cheapest_seconds = self.cheapest_seconds or self.clock.elapsed
            has_time = self.clock.left() > _SAFETY_FACTOR * candidate.fold_seconds
            if not folds or (has_time and len(folds[0].train) < _NEARLY_ALL * len(rows)):
                with self._timing(candidate):
                    model = self.holdout.fit(self._new(classifier), features.train, rows)
                candidate.models = [model]
            tried.append(candidate)
        self.candidates += tried
        return tried

    def _can_afford_every_class(self, classifier: Any, features: Features) -> bool:
        """Whether a trial on a few classes shows time for all. Naive Bayes is far quicker."""
        codes, n_classes = self.holdout.codes, len(self.codec.classes)
        if n_classes < 10 * _TRIAL_CLASSES:
            return True
        y = codes[:, :_TRIAL_CLASSES] if codes.ndim == 2 else codes.clip(0, _TRIAL_CLASSES - 1)
        seconds = self.clock.time(lambda: self._new(classifier).fit(features.train, y))
        # The trial has every row, and a fold has fewer, which is margin enough.
        return seconds * n_classes / _TRIAL_CLASSES < self.clock.left()

    def _has_time_after(self, first: Candidate, classifier: Any) -> bool:
        """Whether to try another classifier on the same features."""
        if isinstance(classifier, NBSVMClassifier):
            # It can take five times as long, and other features usually add more than it does.
            return 5 * first.seconds < self.clock.left() / 4
        return _SAFETY_FACTOR * first.fold_seconds < self.clock.left()

    def _add_folds(self, candidates: list[Candidate], until: float) -> None:
        """Score more rows, if that ends before the share `until` of the time limit."""
        for _ in self.holdout.folds[1:]:
            cost = sum(candidate.fold_seconds for candidate in candidates)
            if sum(map(len, candidates[0].scores)) >= 0.95 * MOST_HELD_OUT:
                break
            if cost > self.clock.left(until):
                break
            for candidate in candidates:
                self._run_fold(candidate)
        for candidate in candidates:
            candidate.features = Features(None)

    def _try_encoder(self, embedder: Any) -> None:
        """Read as much of each text as two thirds of the time left allow."""
        if self.clock.left() < self.clock.limit / 4:
            self.skipped["encoder"] = "no time"
            return
        texts = self.corpus.texts
        trial = [texts[row][:250] for row in self.holdout.sample[:32]]
        embedder.fit(texts)
        rate = self.clock.time(lambda: embedder.transform(trial)) / sum(len(t) + 1 for t in trial)
        lengths = np.array(
            [len(t) + 1 for t in texts + (self.validation.texts if self.validation else [])]
        )
        for limit in _ENCODER_LENGTHS:
            if rate * lengths.clip(0, limit).sum() < self.clock.left() * 2 / 3:
                logistic = {"logistic": LogisticClassifier(C=0.1, calibrate=False)}
                self._try_feature_set(FeatureSet("encoder", "texts", limit, [embedder], logistic))
                return
        self.skipped["encoder"] = "no time"

    def _try_vectors(self) -> None:
        """Learn word vectors in a quarter of the time left, and then the models that read them."""
        if not (epochs := self._affordable_epochs()):
            self.skipped["vectors and networks"] = "no time"
            return
        w2v = sktext.Word2VecEmbedder(min_count=2, epochs=epochs, random_state=self.seed)
        steps = [w2v, sktext.TfidfWeighter(sublinear_tf=True)]
        svm = {"svm": LinearSVMClassifier(calibrate=False)}
        feature_set = FeatureSet("vectors", "mixed", None, steps, svm)
        train, validation, _ = self._featurize(feature_set)
        pooled = Features(np.asarray(train), None if validation is None else np.asarray(validation))
        self._add_folds(self._try_feature_set(feature_set, pooled), until=0.8)

        feature_set = FeatureSet("network", "mixed", _NETWORK_LENGTH, [w2v], {})
        features = self._featurize(feature_set, fit=False)
        kinds = {"textcnn": sktext.TextCNNClassifier, "bilstm": sktext.BiLSTMClassifier}
        self._bag(
            [Candidate(n, feature_set, k(device=self.device), features) for n, k in kinds.items()]
        )

    def _affordable_epochs(self) -> int:
        if self.clock.left() < _FEWEST_SECONDS_FOR_NETWORKS:
            return 0
        tokens = self.corpus.mixed
        sample, _ = tokens.take(self.holdout.sample)
        if not len(sample.ids) or tokens.word_counts().max() < 2:
            return 0
        trial = sktext.Word2VecEmbedder(min_count=1, epochs=1, random_state=0)
        epoch = self.clock.time(lambda: trial.fit(sample)) * len(tokens.ids) / len(sample.ids)
        return int(min(self.clock.left() / 4 / epoch, 20))

    def _bag(self, networks: list[Candidate]) -> None:
        """Train one network on each fold in turn. New texts get the mean of them all."""
        margins = {}
        for number, fold in enumerate(self.holdout.folds):
            for candidate in list(networks):
                needed = candidate.fold_seconds
                if number == 0:
                    epoch = self._epoch_seconds(candidate)
                    # After its time is up, a network validates once and scores once.
                    margins[candidate] = epoch * len(fold.held) / len(fold.train)
                    needed = 1.5 * epoch + margins[candidate]
                if self.clock.left() < max(needed, margins[candidate] + 1):
                    networks.remove(candidate)
                    continue
                candidate.classifier.set_params(time_limit=self.clock.left() - margins[candidate])
                candidate.models.append(self._run_fold(candidate, stops_early=True))
                self.candidates += [candidate] * (number == 0)
        trained = {candidate.name for candidate in self.candidates}
        self.skipped |= {c.name: "no time" for c in margins if c.name not in trained}

    def _epoch_seconds(self, candidate: Candidate) -> float:
        if self.clock.left() < _FEWEST_SECONDS_FOR_NETWORKS / 2:
            return np.inf
        rows = self.holdout.sample
        sample, model = candidate.features.train[rows], self._new(candidate.classifier)
        if not len(sample.tokens.ids):
            return np.inf
        model.set_params(max_epochs=1, early_stopping=False, batch_size=64)
        seconds = self.clock.time(lambda: self.holdout.fit(model, sample, rows))
        return seconds * len(self.holdout.codes) / len(rows)

    def _can_afford(self, feature_set: FeatureSet) -> bool:
        """Whether a trial on a sample shows time for the features and for one classifier."""
        if self.clock.left() > 100 * self.cheapest_seconds:
            return True
        if self.clock.left() > self.cheapest_seconds:
            rows, tokens = (
                self.holdout.sample,
                self.corpus.get(feature_set.analyzer, feature_set.limit),
            )
            sample: TokenIds = tokens.take(rows)[0]
            model = self._new(next(iter(feature_set.classifiers.values())))
            step = clone(feature_set.steps[0]).set_params(min_df=1)
            seconds = self.clock.time(
                lambda: self.holdout.fit(model, step.fit_transform(sample), rows)
            )
            if _SAFETY_FACTOR * seconds * len(tokens) / len(rows) < self.clock.left():
                return True
        self.skipped[feature_set.name] = "no time"
        return False

    def _featurize(self, feature_set: FeatureSet, fit: bool = True) -> Features:
        train = self.corpus.get(feature_set.analyzer, feature_set.limit)
        validation = (
            self.validation.get(feature_set.analyzer, feature_set.limit)
            if self.validation
            else None
        )
        for step in feature_set.steps:
            train = step.fit_transform(train) if fit else step.transform(train)
            validation = None if validation is None else step.transform(validation)
        return Features(train, validation, getattr(feature_set.steps[-1], "min_df", 1))

    def _run_fold(self, candidate: Candidate, stops_early: bool = False) -> Any:
        """Fit on the candidate's next fold, score the held-out rows, and return the model."""
        number, before = len(candidate.scores), candidate.seconds
        with self._timing(candidate):
            train, held = self.holdout.split(candidate.features, number)
            labels = self.holdout.labels(number)
            validation = {"X_val": held, "y_val": labels} if stops_early else {}
            model = self._new(candidate.classifier, number)
            self.holdout.fit(model, train, self.holdout.folds[number].train, **validation)
            candidate.scores.append(score_features(model, held, self.codec))
        candidate.fold_seconds = candidate.seconds - before
        if self.verbose and (number == 0 or stops_early):
            scores = candidate.scores[-1]
            right = (scores > 0 if labels.ndim == 2 else scores.argmax(axis=1)) == labels
            accuracy = right.reshape(len(labels), -1).all(axis=1).mean()
            line = f"{candidate.name}: accuracy {accuracy:.4f} on fold {number + 1}"
            print(f"{self.clock.elapsed:4.0f} s  {line}", file=sys.stderr)
        return model

    def _new(self, classifier: Any, number: int = 0) -> Any:
        return clone(classifier).set_params(random_state=(self.seed + number) % 2**31)

    @contextmanager
    def _timing(self, candidate: Candidate) -> Iterator[None]:
        started = self.clock.elapsed
        yield
        candidate.seconds += self.clock.elapsed - started
