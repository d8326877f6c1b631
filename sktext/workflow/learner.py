"""Keeping a model up with a person's labels: what to fit, and when, so that nobody waits for it."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import count, islice, takewhile
from typing import Any

import numpy as np

import sktext
from sktext.encoders import choice
from sktext.workflow.live_model import LiveModel, Sample

# The unlabelled texts to learn and choose from: so many bytes of them, within these numbers.
_SAMPLE_BYTES, _SMALLEST_SAMPLE, _LARGEST_SAMPLE = 1_500_000, 2_000, 10_000
_MOST_LABELLED, _MOST_GROUPED = 10_000, 4_000
_QUEUE, _TEST_ROWS_AHEAD, _ROWS_AT_ONCE = 20, 50, 500
# A person can take in so many groups at first, and can ask for more.
_MOST_GROUPS = 30
_FIRST_POINT = 10

Answers = dict[int, tuple[int, ...]]


@dataclass(eq=False)
class Lesson:
    """What there is to learn from. `rows` has the row of each key of a text.

    `reserved` are the test's rows, and then those that wait to join it.
    """

    by_key: Answers
    rows: dict[int, int]
    meanings: dict[int, str]
    multilabel: bool
    skipped: list[int]
    reserved: list[int]
    n_test: int

    @cached_property
    def labels(self) -> Answers:
        """By row, in the order of their giving. It is not made while a person waits for a row."""
        return {self.rows[key]: of for key, of in self.by_key.items() if key in self.rows}

    def teaches_as(self, other: "Lesson") -> bool:
        names = ("by_key", "meanings", "multilabel")
        return all(getattr(self, name) == getattr(other, name) for name in names)


@dataclass(eq=False)
class Grouping:
    """A clusterer of some `rows` of a sample, or None if they have no groups."""

    sample: Sample
    rows: np.ndarray
    clusterer: Any = None

    def members(self, group: int | None) -> list[int]:
        return self.rows[self.clusterer.labels_ == group].tolist()


class Learner:
    """Fits in `catch_up`, or by itself after `start`. Its attributes are always replaced whole.

    `texts` are all the rows', `order` has the distinct ones shuffled, and `read_lesson` returns
    the same object for as long as nothing has changed.
    """

    def __init__(
        self, texts: list[str], order: list[int], read_lesson: Callable[[], Lesson], seed: int
    ) -> None:
        self._texts, self._order, self._read_lesson, self._seed = texts, order, read_lesson, seed
        some = [len(texts[row].encode(errors="replace")) for row in order[:1_000]]
        self._size = int(np.clip(_SAMPLE_BYTES / np.mean(some), _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
        self._drawn: list[int] = []
        self._embedder: Any = None
        self._lesson: Lesson | None = None
        self._curve: dict[tuple[Any, ...], Answers] = {}
        self._predicted: tuple[Any, dict[int, Any]] = None, {}
        self._fitting, self._predicting = threading.RLock(), threading.Lock()
        self._woken, self._is_stopped = threading.Event(), False
        self._has_begun = threading.Event()
        self._threads: list[threading.Thread] = []

        self.sample: Sample | None = None
        self.model: LiveModel | None = None
        self.queue: list[int] = []
        self.test_answers: Answers = {}
        self.curve: dict[int, Answers] = {}
        self.grouping: Grouping | None = None
        self.status: dict[str, Any] = {"is_busy": False, "n_fits": 0, "n_groupings": 0}
        self.status |= dict.fromkeys(["error", "offer", "encoder", "encoder_error"])
        self.status |= dict.fromkeys(["reading", "predicting"])

    def start(self) -> None:
        self._spawn(self._keep_up)
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()
        self._has_begun.set()
        # A download cannot be stopped, and is not worth waiting for.
        for thread in self._threads:
            thread.join(10)

    def catch_up(self) -> None:
        """Fit on the latest labels, choose what to ask next, and answer the test."""
        with self._fitting:
            lesson, before = self._read_lesson(), self._lesson
            if lesson is before and self.sample and self.sample.embedder is self._embedder:
                return
            sample, model = self._read_sample(lesson), self.model
            if not (sample is self.sample and before and lesson.teaches_as(before)):
                model = self._fit(sample, lesson, self._labels_to_learn(lesson))
            queue = sample.choose(list(lesson.labels), lesson.skipped, model, _QUEUE)
            answers = self._answer(model, lesson.reserved[: lesson.n_test + _TEST_ROWS_AHEAD])
            self.sample, self.model, self.queue, self.test_answers = sample, model, queue, answers
            self._lesson = lesson
            self.status["n_fits"] += 1

    def find_groups(self) -> bool:
        """Cluster the sample, unless that is done. Say whether it did."""
        with self._fitting:
            sample = self.sample
            if not sample or (self.grouping and self.grouping.sample.embedder is sample.embedder):
                return False
            rows = np.random.default_rng(self._seed).permutation(sample.rows)[:_MOST_GROUPED]
            grouping = Grouping(sample, rows)
            # A handful of texts, or ones that share no word, have no groups.
            with suppress(ValueError):
                unfitted = sktext.TextClusterer(encoder=sample.embedder, random_state=self._seed)
                fitted = unfitted.fit(self._take(rows.tolist()))
                grouping.clusterer = fitted.cut(min(fitted.n_clusters_, _MOST_GROUPS))
            self.grouping = grouping
            self.status["n_groupings"] += 1
            return True

    def extend_curve(self) -> bool:
        """Fit on the first so many labels, for one more point. Say whether one was missing."""
        with self._fitting:
            if not (self.sample and self.model and (lesson := self._lesson)):
                return False
            labels = list(self._labels_to_learn(lesson).items())
            ladder = (round(_FIRST_POINT * math.sqrt(2) ** n) for n in count())
            shared = self.sample.embedder, lesson.multilabel
            wanted = {
                (*shared, *labels[:size]): size
                for size in takewhile(lambda size: size < 0.9 * len(labels), ladder)
            }
            missing = [key for key in wanted if key not in self._curve][-1:]
            for key in missing:
                model = self._fit(self.sample, lesson, dict(labels[: wanted[key]]))
                self._curve[key] = self._answer(model, lesson.reserved)
                self.status["n_fits"] += 1
            self._curve = {key: self._curve[key] for key in wanted if key in self._curve}
            self.curve = {wanted[key]: answers for key, answers in self._curve.items() if answers}
            return bool(missing)

    def use_encoder(self, encoder: Any, loaded: Callable[[str], None], wait: bool) -> None:
        """The n-grams serve until it has read the sample. `loaded` gets its name or folder."""
        if self.status["reading"] is not None:
            return None
        self.status |= {"reading": 0.0, "encoder_error": None}

        def load() -> None:
            with self._reporting("reading") as report:
                report(0.0)
                from sktext.encoders.remembering import RememberingEmbedder

                embedder = RememberingEmbedder.load(encoder, self._take(self._order[:1_000]))
                loaded(embedder.encoder_source_)
                with self._fitting:
                    rows = self._sample_rows(lesson := self._read_lesson())
                rows += lesson.reserved[: lesson.n_test + _TEST_ROWS_AHEAD]
                embedder.read_ahead(self._take(rows), report)
                self._embedder, self.status["encoder"] = embedder, embedder.encoder_source_
            self.wake()

        def load_in_background() -> None:
            # Importing torch holds up every thread, so the first row and the groups come first.
            self._has_begun.wait()
            with self._noting("encoder_error"):
                load()

        return load() if wait else self._spawn(load_in_background)

    def predict(self, rows: list[int]) -> dict[int, tuple[tuple[int, ...], float]]:
        """The present model's classes for these rows, and its probability of each row's answer."""
        with self._predicting, self._reporting("predicting") as report:
            if (model := self.model) is None:
                return {}
            known = self._predicted[1] if self._predicted[0] is model else {}
            self._predicted, new = (model, known), [row for row in rows if row not in known]
            for start in range(0, len(new), _ROWS_AT_ONCE):
                some = new[start : start + _ROWS_AT_ONCE]
                found = model.predict_proba(self._take(some))
                sure = np.maximum(found, 1 - found).min(1) if model.multilabel else found.max(1)
                answers = zip(model.choose(found), sure.tolist(), strict=True)
                known.update(zip(some, answers, strict=True))
                report((start + len(some)) / len(new))
            return known

    def _keep_up(self) -> None:
        while self._woken.wait() and not self._is_stopped:
            self._woken.clear()
            self.status["is_busy"] = True
            with self._noting("error"):
                self.catch_up()
                # One more thing at a time, since new labels come first.
                if not self._is_stopped and (
                    self.find_groups()
                    or self._find_offer()
                    or (not self._woken.is_set() and self.extend_curve())
                ):
                    self.wake()
            self.status["is_busy"] = self._woken.is_set()
            self._has_begun.set()

    def _find_offer(self) -> bool:
        """Which encoder would suit these texts. Nothing is downloaded to tell."""
        if self.status["offer"] or self.status["encoder"]:
            return False
        name, megabytes = choice.offer_encoder(self._take(self._order[:1_000]))
        is_installed = find_spec("transformers") is not None
        offer = {"name": name, "megabytes": megabytes, "is_installed": is_installed}
        self.status["offer"] = offer | {
            "is_downloaded": is_installed and choice.is_downloaded(name)
        }
        return True

    def _sample_rows(self, lesson: Lesson) -> list[int]:
        """Every change costs a new reading, so rows are drawn anew only when few are left open."""
        closed = {*lesson.labels, *lesson.skipped, *lesson.reserved}
        if 4 * sum(row not in closed for row in self._drawn) <= len(self._drawn):
            drawn = list(islice((row for row in self._order if row not in closed), self._size))
            if not set(drawn).issubset(self._drawn):
                self._drawn = drawn
        rows = {*self._drawn, *self._labels_to_learn(lesson)}.difference(lesson.reserved)
        return sorted(rows) or self._order[:1]

    def _read_sample(self, lesson: Lesson) -> Sample:
        rows, sample = self._sample_rows(lesson), self.sample
        if sample and sample.embedder is self._embedder and sample.rows.tolist() == rows:
            return sample
        return Sample(rows, self._take(rows), self._embedder)

    @staticmethod
    def _labels_to_learn(lesson: Lesson) -> Answers:
        return dict(list(lesson.labels.items())[-_MOST_LABELLED:])

    @staticmethod
    def _fit(sample: Sample, lesson: Lesson, labels: Answers) -> LiveModel | None:
        """A class with no rows would take other classes' texts, or give away the test's labels."""
        met = {number for classes in labels.values() for number in classes}
        meanings = {number: words for number, words in lesson.meanings.items() if number in met}
        return sample.fit(labels, meanings, lesson.multilabel) if len(meanings) > 1 else None

    def _answer(self, model: LiveModel | None, rows: list[int]) -> Answers:
        if model is None:
            return {}
        return dict(zip(rows, model.choose(model.predict_proba(self._take(rows))), strict=True))

    def _take(self, rows: list[int]) -> list[str]:
        return [self._texts[row] for row in rows]

    def _spawn(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        """A thread has nobody to raise to, so its error goes in the status. Labelling goes on."""
        try:
            yield
            self.status[name] = None
        except Exception as error:
            self.status[name] = str(error) or type(error).__name__

    @contextmanager
    def _reporting(self, name: str) -> Iterator[Callable[[float], None]]:
        def report(share: float) -> None:
            if self._is_stopped:
                raise ValueError("The project was closed.")
            self.status[name] = share

        try:
            yield report
        finally:
            self.status[name] = None
