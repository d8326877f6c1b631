"""A student that learns a teacher's probabilities, for given texts and variations of them."""

import re
import reprlib
import time
from collections import Counter
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_duplicates
from sktext.base.estimator import check_validation_pair
from sktext.base.inputs import (
    check_not_empty,
    check_sample_weight,
    check_table,
    check_texts,
    check_unlabelled,
    take_rows,
)
from sktext.base.labels import LabelCodec, find_classes
from sktext.base.normalize import normalize
from sktext.base.params import check_counts, check_numbers, draw_seed, is_count, refuse
from sktext.base.state import installed_versions, is_public, public
from sktext.classifiers.fast import FastClassifier
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.nesting import all_steps, extra_columns, find, last_step, reads_only_text
from sktext.compose.regression import to_probabilities
from sktext.compose.scores import (
    classes_of,
    is_multilabel,
    label_form,
    label_rule,
    predict_scores,
    to_logits,
)
from sktext.compose.splits import hold_out
from sktext.features.vocabulary import blank_private, distinct_texts
from sktext.meta.wrapper import MetaClassifier
from sktext.system.files import saved_megabytes
from sktext.system.messages import inform, warn

_MOST_HELD_OUT, _MOST_TIMED = 500, 64
_WORDS_IN_A_STRING, _STRINGS_OF_EACH, _MANY_WORDS = 6, 3, 1_000
# With several labels a row, the rare ones need this many texts.
_TEXTS_FOR_LABELS = 6_000
_ASKED_AT_ONCE, _SECONDS_OF_SILENCE = 1_024, 30
_VARIATIONS_OF_EACH, _MOST_VARIATIONS = 10, 20_000
# Besides the likeliest, a class gets a copy of a row from this probability up.
_LEAST_COPIED = 0.15

# A word, or in a script without spaces a character or two, with the white space after it.
_PIECE = re.compile(r"(?:[\u2e80-\ua4cf]{1,2}|[^\s\u2e80-\ua4cf]+)\s*")
_WORD = re.compile(r"[\u2e80-\ua4cf]|[^\W\u2e80-\ua4cf]+")
_DROPPED, _INSERTED = 0.2, 0.1


@public
@dataclass(eq=False, repr=False)
class DistilledClassifier(MetaClassifier):
    """A quick student, trained on a slow teacher's probabilities for labelled and other texts.

    Only the student is kept, and gives the answers.

    Parameters
    ----------
    teacher : classifier of texts, with `predict_proba`
        A clone is fitted, with the unlabelled texts if it takes them. Pass one that is already
        fitted as ``FrozenEstimator(model)``; it is not saved with the student.
    student : classifier of texts, or a list of them, optional
        By default `FastClassifier`, the recipe `fast`. One whose `fit` takes no `soft_targets`
        gets weighted copies of each row, for its likely classes. Of a list, each is trained, and
        the one that agrees most with the teacher is kept.
    max_latency : float, optional
        Seconds for one text of median length, on this machine. A slower student is kept only if
        it is the quickest, and with a warning.
    temperature : float, default=2.0
        Divides the teacher's scores, so that the student learns its runners-up too, and then
        multiplies the student's. It is for students that take `soft_targets`.
    label_weight : float, default=0.5
        The share of a labelled row's target that is its own label, from 0 to 1.
    n_variations : int or "auto", default="auto"
        How many more texts to make, by dropping, adding and splicing words. "auto" is ten of each
        text, up to 20,000 in all. If `fit` gets unlabelled texts it is none, or with several labels
        a row, enough to make 6,000 texts.
    words : int or list of str, default=12_000
        Words to ask the teacher about, one by one, so that the student learns them too. A number
        is so many common words that the texts lack, if the teacher has an encoder and gives one
        label a row.
    validation_fraction : float, default=0.1
        The share of the unlabelled texts, up to 500, that are held out to measure agreement.
        Without any, labelled texts are held out, and the student is then fitted again on all.
    random_state : int or RandomState, optional
        Seeds the variations, the held-out texts and the default student.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    student_ : fitted classifier
        It gives the same labels alone, but its probabilities are softened by `temperature_`.
    temperature_ : float
    agreement_ : float
        The share of the held-out texts that get the teacher's answer. NaN if there were none.
    n_held_out_ : int
    costs_ : dict
        For "teacher" and "student": `megabytes` when saved, and `ms_per_text` in a batch.

    See Also
    --------
    export_model : Writes the student as ONNX.

    Examples
    --------
    >>> from sktext import DistilledClassifier, make_recipe
    >>> model = DistilledClassifier(make_recipe("nb-svm"), random_state=0)
    >>> _ = model.fit(["很好吃", "太难吃"], ["good", "bad"], unlabelled=["好吃极了", "真难吃"])
    >>> model.predict(["好极了"]).tolist()
    ['good']
    """

    _abilities = Ability.DELEGATES | Ability.LEARNS_UNLABELLED
    _main_member = "student"

    teacher: Any
    student: Any = None
    _: KW_ONLY
    max_latency: float | None = None
    temperature: float = 2.0
    label_weight: float = 0.5
    n_variations: int | str = "auto"
    words: Any = 12_000
    validation_fraction: float = 0.1
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Fit the teacher, ask it about every text, and fit the student to its answers.

        X and `unlabelled` are texts, or DataFrames with `text` and optionally `title`. A frozen or
        zero-shot teacher needs no y. A variation has its row's weight, and an unlabelled text the
        mean weight. Both models validate on `X_val`, and agreement is measured on it too.
        """
        self._check_params()
        check_validation_pair(X_val, y_val)
        for name in ("student_", "record_"):
            self.__dict__.pop(name, None)
        X, unlabelled = check_table(X), check_unlabelled(unlabelled, check_table)
        check_not_empty(len(X))
        weights = check_sample_weight(sample_weight, len(X))
        texts = X if unlabelled is None else _concatenate(X, unlabelled)
        weights = np.pad(weights, (0, len(texts) - len(X)), constant_values=weights.mean())
        validation = None if X_val is None else Rows(X_val, y_val)
        teacher = self._fit_teacher(Rows(X, y, sample_weight, validation, unlabelled))
        codec, rng = self._codec, np.random.default_rng(draw_seed(self.random_state))
        students = self.student if isinstance(self.student, list) else [self.student]
        if self.student is None:
            students = [FastClassifier(random_state=int(rng.integers(2**31)))]
        _warn_of_what_is_lost(teacher, students[0])
        is_soft = all(_takes(student, "soft_targets") for student in students)
        self.temperature_ = self.temperature if is_soft else 1.0

        targets = self._recall_or_ask(teacher, texts)
        answers = self._softened_codec.choose(targets)
        if y is not None:
            codes = codec.encode(y, len(X))
            truth = codes if codec.multilabel else codes[:, None] == range(len(codec.classes))
            targets[: len(X)] += self.label_weight * (truth - targets[: len(X)])
        n_texts, n_labelled = len(texts), 0 if y is None else len(X)
        held = np.zeros(0, int) if validation else self._hold_out(texts, n_labelled, rng)
        rows = np.setdiff1d(np.flatnonzero(weights), held)
        usual = self._count_variations(len(rows), has_unlabelled=unlabelled is not None)
        if n_variations := usual if self.n_variations == "auto" else int(self.n_variations):
            sources, varied = _vary(
                texts, rows, targets.argmax(axis=1), n_variations, rng, students
            )
            texts = _concatenate(texts, varied)
            targets = np.vstack([targets, self._ask_teacher(teacher, varied)])
            rows = np.append(rows, np.arange(n_texts, len(texts)))
            weights = np.append(weights, weights[sources])

        n_varied = len(texts)
        needs_words = not all(map(_knows_words, students))
        if words := needs_words and self._choose_words(
            teacher, take_rows(texts, rows[rows < n_texts])
        ):
            usual_targets = np.average(targets[rows], axis=0, weights=weights[rows])
            strings, guesses = _string_words(
                words, self._ask_teacher(teacher, words), usual_targets, codec.multilabel, rng
            )
            texts, targets = _concatenate(texts, strings), np.vstack([targets, guesses])
            rows = np.append(rows, np.arange(n_varied, len(texts)))
            weights = np.pad(weights, (0, len(strings)), constant_values=weights.mean())

        def fit_student(student: Any, rows: np.ndarray) -> Any:
            rows = rows[rows < n_varied] if _knows_words(student) else rows
            shares = None if sample_weight is None else weights[rows]
            is_variation = (rows >= n_texts) & (rows < n_varied)
            params = {"is_variation": is_variation} if _takes(student, "is_variation") else {}
            given = Rows(take_rows(texts, rows), None, shares, validation, params=params)
            return _teach(student, given, targets[rows], self._softened_codec)

        checked, wanted = take_rows(texts, held), answers[held]
        if validation:
            checked, wanted = X_val, codec.choose(self._ask(teacher, check_table(X_val)))
        trained = [fit_student(student, rows) for student in students]
        agreements = [self._agreement(each, checked, wanted) for each in trained]
        fitted = trained[
            best := self._choose(trained, agreements, take_rows(texts, np.arange(n_texts)))
        ]
        self.agreement_, self.n_held_out_ = agreements[best], len(wanted)
        if (held < n_labelled).any():
            fitted = fit_student(students[best], np.union1d(rows, held))
        timed = take_rows(texts, rng.permutation(n_texts)[:_MOST_TIMED])
        self.costs_ = {
            name: {"megabytes": saved_megabytes(model), "ms_per_text": ms_per_text(model, timed)}
            for name, model in [("teacher", teacher), ("student", fitted)]
        }
        self.n_training_rows_, self.fitted_with_ = n_texts, dict(installed_versions())
        self.student_ = fitted
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the student's probability of each class."""
        check_is_fitted(self)
        return self._ask(self.student_, X, 1 / self.temperature_)

    def _ask(self, model: Any, X: Any, temperature: float = 1.0) -> np.ndarray:
        return soften(predict_scores(model, X, self._codec), temperature, self._codec.multilabel)

    def _recall_or_ask(self, teacher: Any, X: Any) -> np.ndarray:
        """An encoder that was tuned just now has already answered the unlabelled texts."""
        first, *later = all_steps(teacher)
        is_fresh = not (later or _is_frozen(self.teacher)) and is_public(type(first))
        if not (is_fresh and "_live_answers" in vars(first)):
            return self._ask_teacher(teacher, X)
        texts, answers = vars(first).pop("_live_answers")
        known = {text: place for place, text in enumerate(texts)}
        places = np.array([known.get(text, -1) for text in check_texts(X)])
        targets = soften(answers[places].astype(float), self.temperature_, self._codec.multilabel)
        if len(new := np.flatnonzero(places < 0)):
            targets[new] = self._ask_teacher(teacher, take_rows(X, new))
        return targets

    def _ask_teacher(self, teacher: Any, X: Any) -> np.ndarray:
        """The student's targets. An encoder may take an hour, so say how it is going."""
        parts, started = [], time.perf_counter()
        said = started
        for rows in gen_batches(len(X), _ASKED_AT_ONCE):
            parts.append(self._ask(teacher, X[rows], self.temperature_))
            if (now := time.perf_counter()) - said > _SECONDS_OF_SILENCE and rows.stop < len(X):
                said, left = now, (now - started) * (len(X) / rows.stop - 1) / 60
                inform(
                    f"The teacher has read {rows.stop:,} of {len(X):,} texts; {left:.0f} min left."
                )
        return np.vstack(parts)

    def _count_variations(self, n_rows: int, has_unlabelled: bool) -> int:
        """What ``n_variations="auto"`` comes to."""
        wanted = _MOST_VARIATIONS
        if has_unlabelled:
            wanted = max(_TEXTS_FOR_LABELS - n_rows, 0) if self._codec.multilabel else 0
        return min(_VARIATIONS_OF_EACH * n_rows, wanted)

    def _choose_words(self, teacher: Any, X: Any) -> list[str]:
        if not is_count(self.words, minimum=0):
            return check_texts(self.words)
        knows_words = find(teacher, Ability.EMBEDS) and reads_only_text(teacher)
        # With several labels a row, they did more harm than good.
        if self._codec.multilabel or not (self.words and knows_words):
            return []
        from sktext.encoders.words import missing_words

        return missing_words(teacher, check_texts(X), self.words)

    @property
    def _softened_codec(self) -> LabelCodec:
        """It chooses from the student's probabilities what `_codec` does from the teacher's."""
        threshold = soften(np.array(self.label_threshold_), self.temperature_, multilabel=True)
        return replace(self._codec, threshold=float(threshold))

    def _check_params(self) -> None:
        if self.teacher is None:
            raise ValueError(
                "DistilledClassifier has no teacher: one that was already fitted is not saved "
                "with its student. Call set_params(teacher=...) before fitting again."
            )
        self._check_classifier("teacher", "or a fitted model in FrozenEstimator")
        if not (isinstance(self.student, list) and self.student):
            self._check_classifier("student")
        for student in self.student if isinstance(self.student, list) else [self.student]:
            if isinstance(student, FrozenEstimator | str):
                raise refuse(self, "student", "one that can be fitted, not frozen")
        check_numbers(self, "temperature", positive=True)
        check_numbers(self, "max_latency", positive=True, also=[None])
        check_numbers(self, "label_weight")
        if self.label_weight > 1:
            raise refuse(self, "label_weight", "at most 1")
        check_counts(self, "n_variations", minimum=0, also=["auto"])
        is_list = isinstance(self.words, list | tuple | np.ndarray | pd.Series)
        if not (is_list or is_count(self.words, minimum=0)):
            raise refuse(self, "words", "a number of words, or a list of them")
        check_numbers(self, "validation_fraction", below=1)

    def _fit_teacher(self, rows: Rows) -> Any:
        """Fit the teacher, and take its classes."""
        y = rows.y
        if isinstance(self.teacher, FrozenEstimator):
            teacher = self.teacher.estimator
        elif y is None and hasattr(self.teacher, "classes_"):
            raise ValueError(
                "y is None, but the teacher would be fitted again. To use it as it is, pass "
                "FrozenEstimator(teacher), from sklearn.frozen."
            )
        else:
            teacher = fit_clone(self.teacher, rows)
        classes = np.array(classes_of(teacher).tolist())
        form: Any = label_form(teacher) or ("matrix" if is_multilabel(teacher) else "single")
        if form == "matrix" and y is not None and not label_form(teacher):
            classes = LabelCodec.learn(y).classes
        self.label_names_ = classes if form == "matrix" else np.sort(classes)
        self.label_form_ = form
        self.label_threshold_, self.min_labels_ = label_rule(teacher)
        return teacher

    def _hold_out(self, texts: Any, n_labelled: int, rng: np.random.Generator) -> np.ndarray:
        """Rows for measuring agreement, with their copies: unlabelled ones, if there are any."""
        groups = group_duplicates(texts)
        choice = np.setdiff1d(groups, groups[:n_labelled])
        choice = choice if len(choice) * self.validation_fraction >= 1 else np.unique(groups)
        rows = np.flatnonzero(np.isin(groups, choice))
        fraction = min(self.validation_fraction, _MOST_HELD_OUT / len(choice))
        return rows[hold_out(np.zeros(len(rows), int), groups[rows], fraction, rng)[1]]

    def _choose(self, trained: list[Any], agreements: list[float], X: Any) -> int:
        """The one that agrees most, of those that are quick enough."""
        if self.max_latency is None:
            return int(np.argmax(agreements))
        seconds = np.array([time_one_text(student, check_texts(X)) for student in trained])
        if seconds.min() > self.max_latency:
            warn(
                f"One text takes {seconds.min():.2g} s, over `max_latency=`. An export is quicker."
            )
            return int(seconds.argmin())
        return int(np.argmax(np.where(seconds <= self.max_latency, agreements, -1)))

    def _agreement(self, student: Any, X: Any, answers: np.ndarray) -> float:
        if not len(answers):
            return np.nan
        same = self._codec.choose(self._ask(student, X)) == answers
        return float(same.reshape(len(same), -1).all(axis=1).mean())

    def _export_state(self) -> dict[str, Any]:
        """Once there is a student, only the teacher's settings are saved, if it has any."""
        state = super()._export_state()
        if "student_" in state and self.teacher is not None:
            state["teacher"] = None if _is_frozen(self.teacher) else clone(self.teacher)
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _is_frozen(teacher: Any) -> bool:
    """Whether any part of it is."""
    parts = [teacher, *teacher.get_params().values()]
    return any(isinstance(part, FrozenEstimator) for part in parts)


def _warn_of_what_is_lost(teacher: Any, student: Any) -> None:
    """Agreement on ordinary texts does not show either loss for what it is."""
    if (columns := extra_columns(teacher)) and reads_only_text(student):
        warn(
            f"The teacher also reads the columns {reprlib.repr(columns)}, but the student reads "
            "only text and title. Score it on labelled rows, to see what it loses without them."
        )
    for part in find(teacher, Ability.OPEN_SET, main_only=True):
        warn(
            f"The teacher turns strange texts away as {part.unknown_label!r}, but to the student "
            "that is an ordinary class. Give it many strange texts to learn from, or put "
            "OpenSetClassifier around the DistilledClassifier instead."
        )


def _concatenate(first: Any, second: Any) -> Any:
    """Join lists of texts or tables. Rows from one that has no titles get empty ones."""
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    tables = [
        pd.DataFrame({"text": part}, dtype=object) if isinstance(part, list) else part
        for part in (first, second)
    ]
    return check_table(pd.concat(tables, ignore_index=True))


def _knows_words(student: Any) -> bool:
    """Whether it has a pretrained vocabulary, and so learns and stores none."""
    return can(last_step(student), Ability.TUNES_ENCODER)


def _takes(student: Any, parameter: str) -> bool:
    return has_fit_parameter(all_steps(student)[-1], parameter)


def _teach(student: Any, given: Rows, targets: np.ndarray, codec: LabelCodec) -> Any:
    """Fit a clone. One that takes no soft targets gets weighted copies of its doubtful rows."""
    rows, codes, weights = np.arange(len(targets)), codec.choose(targets), given.weights
    params = dict(given.params)
    if _takes(student, "soft_targets"):
        params["soft_targets"] = pd.DataFrame(targets, columns=codec.classes)
    elif _takes(student, "sample_weight"):
        rows, codes, shares = (_copy_for_labels if codec.multilabel else _copy_for_class)(targets)
        weights = shares if weights is None else shares * weights[rows]
    # A matrix names every class, even one that no row has.
    y = pd.DataFrame(codes * 1, columns=codec.classes) if codec.multilabel else codec.classes[codes]
    X = take_rows(given.X, rows)
    fitted = fit_clone(student, replace(given, X=X, y=y, weights=weights, params=params))
    own = classes_of(fitted)
    if not codec.multilabel and (is_new := find_classes(own, codec.classes) < 0).any():
        raise ValueError(
            f"The student has a class, {own[is_new].tolist()[0]!r}, that the teacher lacks. Put "
            "the wrapper that adds it around the DistilledClassifier."
        )
    if label_form(fitted):
        last = last_step(fitted)
        last.label_form_, last.min_labels_ = codec.form, codec.min_labels
        last.label_threshold_ = codec.threshold
    return fitted


def soften(probabilities: np.ndarray, temperature: float, multilabel: bool) -> np.ndarray:
    """The probabilities that the teacher would give with its scores divided by `temperature`."""
    if multilabel:
        pairs = np.stack([probabilities, 1 - probabilities], axis=-1)
        return soften(pairs, temperature, multilabel=False)[..., 0]
    probabilities = probabilities.clip(1e-30, 1)
    powers = (probabilities / probabilities.max(axis=-1, keepdims=True)) ** (1 / temperature)
    return powers / powers.sum(axis=-1, keepdims=True)


def _copy_for_class(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, class and weight of each copy. Every class gets one, so that the student has it."""
    is_copied = targets >= _LEAST_COPIED
    is_copied[range(len(targets)), targets.argmax(axis=1)] = True
    is_copied[targets.argmax(axis=0), range(targets.shape[1])] = True
    rows, codes = np.nonzero(is_copied)
    return rows, codes, (targets / (targets * is_copied).sum(axis=1, keepdims=True))[rows, codes]


def _copy_for_labels(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row with a doubtful label is there twice at half the weight: without it, and with it."""
    sure, possible = targets > 2 / 3, targets > 1 / 3
    is_split = (sure != possible).any(axis=1)
    rows = np.append(np.arange(len(targets)), np.flatnonzero(is_split))
    return rows, np.vstack([sure, possible[is_split]]), np.where(is_split[rows], 0.5, 1)


def ms_per_text(model: Any, X: Any) -> float:
    """In a batch."""
    predict_scores(model, X[:1])  # A first call may load a dictionary.
    started = time.perf_counter()
    predict_scores(model, X)
    return (time.perf_counter() - started) / len(X) * 1e3


def time_one_text(model: Any, texts: list[str]) -> float:
    """The median seconds for a text of median length, alone."""
    text = sorted(texts, key=len)[len(texts) // 2]
    return float(np.median([ms_per_text(model, [text]) for _ in range(5)])) / 1e3


def _vary(
    X: Any, rows: np.ndarray, classes: np.ndarray, n: int, rng: np.random.Generator, students: Any
) -> tuple[np.ndarray, Any]:
    """The row that each of `n` variations comes from, and the variations, in the form of X."""
    texts = check_texts(take_rows(X if isinstance(X, list) else X["text"], rows))
    if not all(_takes(each, "is_variation") or _knows_words(each) for each in students):
        # What a single text holds would recur in its variations, and so be stored.
        texts = _keep_shared(texts)
    sources, variations = vary_texts(texts, classes[rows], n, rng)
    if isinstance(X, list):
        return rows[sources], variations
    table = X.iloc[rows[sources]].reset_index(drop=True)
    return rows[sources], table.assign(text=pd.Series(variations, dtype=object))


def _string_words(
    words: list[str],
    answers: np.ndarray,
    usual: np.ndarray,
    multilabel: bool,
    rng: np.random.Generator,
) -> tuple[list[str], np.ndarray]:
    """Random strings of the words, and targets that add up the teacher's answers for each.

    A word alone would teach the student the n-grams at a text's ends, which real texts seldom have.
    """
    logits = to_logits(answers, multilabel)
    # A teacher may favour one class for any lone word, but only a large sample can show that.
    logits -= logits.mean(axis=0) if len(words) >= _MANY_WORDS else to_logits(usual, multilabel)
    order = np.concatenate([rng.permutation(len(words)) for _ in range(_STRINGS_OF_EACH)])
    groups = np.resize(order, (-(-len(order) // _WORDS_IN_A_STRING), _WORDS_IN_A_STRING))
    spaced = np.array([word if word[-1:] > "\u2e80" else f"{word} " for word in words], object)
    sums = logits[groups].sum(axis=1) / _WORDS_IN_A_STRING**0.5 + to_logits(usual, multilabel)
    return ["".join(row).strip() for row in spaced[groups]], to_probabilities(sums, multilabel)


def _keep_shared(texts: list[str]) -> list[str]:
    """The texts without what is private, and without the words or ideographs of a single one."""
    counts = Counter(word for text in distinct_texts(texts) for word in set(_WORD.findall(text)))
    plain = (blank_private(normalize(text, lowercase=False)) for text in texts)
    return [_WORD.sub(lambda word: word[0] * (counts[word[0].lower()] > 1), text) for text in plain]


def vary_texts(
    texts: list[str], classes: np.ndarray, n_variations: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[str]]:
    """Return the row that each variation comes from, and the variations.

    Each may end as another text of its class does, loses some words, and gains some from any text.
    """
    pieces = [_PIECE.findall(text if text[-1:] > "\u2e80" else f"{text} ") for text in texts]
    members = {label: np.flatnonzero(classes == label) for label in np.unique(classes)}
    rows, variations = np.resize(rng.permutation(len(texts)), n_variations), []
    for row in rows:
        words = pieces[row]
        if rng.random() < 0.5:
            other, cut = pieces[rng.choice(members[classes[row]])], rng.uniform(0.2, 0.8)
            words = words[: round(cut * len(words))] + other[round(cut * len(other)) :]
        varied = []
        for word, chance in zip(words, rng.random(len(words)), strict=True):
            if chance >= _DROPPED:
                varied.append(word)
            if chance > 1 - _INSERTED and (donor := pieces[rng.integers(len(pieces))]):
                varied.append(donor[rng.integers(len(donor))])
        variations.append("".join(varied or words).strip())
    return rows, variations
