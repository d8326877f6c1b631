"""What a model's results mean, and what to do about them, for a reader who is no specialist."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sktext.evaluation.outcomes import Outcomes
from sktext.evaluation.report.examples import confusion
from sktext.evaluation.report.wording import Wording
from sktext.evaluation.scores import Overlap, interval, majority_baseline
from sktext.evaluation.thresholds import Guarantee

# With fewer rows, a recall of 0.8 has a 95% interval wider than 0.6 to 0.9.
FEWEST_ROWS_TO_JUDGE = 20
_LEAST_CONFUSED, _FEWEST_CONFUSED = 0.1, 5
_NAMED_CLASSES = 5


class Step(NamedTuple):
    advice: str
    command: str = ""


@dataclass(frozen=True, eq=False)
class Advice:
    """`groups` numbers the duplicates, and `seen` marks the rows that the model was trained on.

    The model knows the first `n_known` classes of the `outcomes`. Folds give no `guarantee`, since
    the model that is put to use will be another.
    """

    name: str
    outcomes: Outcomes
    groups: np.ndarray
    seen: Overlap
    n_known: int
    has_suspects: bool
    guarantee: Guarantee | None
    say: Wording
    reading_options: str = ""
    column_options: str = ""
    has_levels: bool = False

    def summary(self) -> Iterator[str]:
        say, right, seen = self.say, self.outcomes.right, self.seen.rows
        if self.seen.is_flattering:
            yield say(
                "summary.flattered", name=self.name, accuracy=right.mean(), n=self.seen.n_rows
            )
            if not seen.all():
                yield say("summary.rest", n=(~seen).sum(), accuracy=right[~seen].mean())
        else:
            low, high = self._interval
            yield say("summary.accuracy", name=self.name, accuracy=right.mean(), low=low, high=high)
        labels, accuracy = majority_baseline(self.outcomes)
        yield say("summary.baseline", label=say.join(labels), accuracy=accuracy)
        if self.outcomes.multilabel:
            yield say("summary.whole_set")

    def next_steps(self) -> list[Step]:
        """The most pressing first."""
        if self.seen.is_flattering:
            return [Step(self.say("next.retest"))]
        use = self._uses() if self.is_useful else [Step(self.say("next.no_better"))]
        return [*use, *self._improvements()]

    @property
    def is_useful(self) -> bool:
        return self._interval[0] > majority_baseline(self.outcomes)[1]

    @cached_property
    def _interval(self) -> tuple[float, float]:
        return interval(self.outcomes, "accuracy", self.groups, np.random.default_rng(0))

    def _uses(self) -> Iterator[Step]:
        say, found = self.say, self.guarantee
        if found and found.point and found.point["answered"] < 1:
            words = [say("next.threshold", **found.point), found.describe(say)]
            words += [say("next.levels")] * self.has_levels
            command = f"sktext predict MODEL NEW --min-confidence {found.point['threshold']:.4f}"
            yield Step(say("page.space").join(words), command)
            return
        yield Step(say("next.watch", accuracy=self.outcomes.right.mean()))
        if found and not found.point:
            yield Step(found.describe(say))
        elif not found and self.outcomes.probabilities is not None:
            command = f"sktext evaluate MODEL TEST --target-accuracy 0.95{self.reading_options}"
            yield Step(say("next.find_threshold"), command)

    def _improvements(self) -> Iterator[Step]:
        say, classes = self.say, self.outcomes.classes
        if len(unseen := classes[self.n_known :]):
            command = f"sktext train DATA --like MODEL --out NEW_MODEL{self.reading_options}"
            yield Step(say("next.unseen", labels=self._some(unseen)), command)
        if self.has_suspects:
            options = self.reading_options + self.column_options
            command = f"sktext audit DATA --out suspects.xlsx{options}"
            yield Step(say("next.suspects"), command)
        counts = confusion(self.outcomes)
        mixed = np.triu(counts + counts.T, 1)
        if len(classes) > 2 and mixed.max() >= max(_FEWEST_CONFUSED, _LEAST_CONFUSED * mixed.sum()):
            first, second = classes[list(np.unravel_index(mixed.argmax(), mixed.shape))]
            share = mixed.max() / mixed.sum()
            yield Step(say("next.confused", first=first, second=second, share=share))
        if len(small := classes[self.outcomes.truth.sum(axis=0) < FEWEST_ROWS_TO_JUDGE]):
            yield Step(say("next.small", labels=self._some(small)))

    def _some(self, classes: np.ndarray) -> str:
        listed, n_more = self.say.join(classes[:_NAMED_CLASSES]), len(classes) - _NAMED_CLASSES
        return self.say("next.more", labels=listed, n=n_more) if n_more > 0 else listed
