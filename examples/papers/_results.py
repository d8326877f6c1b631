"""Tables of results, and verdicts on claims. Intervals resample both test rows and seeds."""

from collections.abc import Iterable, Sequence

import numpy as np
from _study import Run, Study
from sklearn.metrics import f1_score

_DRAWS = 1_000


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


class Results:
    """With `macro`, accuracy is the mean over the classes."""

    def __init__(self, study: Study, runs: dict[str, list[Run]], macro: bool = False) -> None:
        self.runs, self._truth = runs, study.test["label"].to_numpy(dtype=str)
        self.classes, codes, sizes = np.unique(self._truth, return_inverse=True, return_counts=True)
        self._weights = 1 / sizes[codes] if macro else np.ones(len(codes))
        # A macro average must keep each class's size in every draw.
        self._strata = codes if macro else np.zeros_like(codes)
        self._rivals: dict[str, list[str]] = {}
        self._metric = "Macro-averaged accuracy" if macro else "Accuracy"
        self._claims: list[list[object]] = []

    def score(self, name: str) -> float:
        if name in self._rivals:
            return max(map(self.score, self._rivals[name]))
        return float(np.average(self._right(name).mean(axis=0), weights=self._weights))

    def seconds(self, name: str) -> float:
        return float(np.mean([run["seconds"] for run in self.runs[name]]))

    def best(self, name: str, rivals: Iterable[str]) -> str:
        """Let `name` stand for the best of these, which is picked anew in each draw."""
        self._rivals[name] = list(rivals)
        return name

    def f1_by_class(self, name: str) -> np.ndarray:
        options = {"labels": self.classes, "average": None, "zero_division": 0}
        return np.mean(
            [f1_score(self._truth, r["predictions"], **options) for r in self.runs[name]], 0
        )

    def print_scores(self) -> None:
        rows = [
            [
                name,
                _describe(self.score(name), *_interval(self._draws(name))),
                len(runs),
                f"{self.seconds(name):.0f}".replace("nan", ""),
            ]
            for name, runs in self.runs.items()
        ]
        print_table(["Model", f"{self._metric} % (95% interval)", "Seeds", "Fit, s"], rows)

    def gap(self, a: str, b: str) -> tuple[float, float, float]:
        """The points by which `a` leads `b`, and their 95% interval."""
        return self.score(a) - self.score(b), *_interval(self._draws(a) - self._draws(b))

    def beats(self, a: str, b: str, paper: float | None = None, margin: float = 0) -> bool | None:
        """Judge the claim that `a` beats `b`, as it did in the paper by that many points.

        It holds if the gap is surely above 0, or with a `margin` above minus that. Failing that,
        it does not if the gap is surely below that, or surely under half of the paper's.
        """
        gap, low, high = self.gap(a, b)
        holds = None
        if low > -margin:
            holds = True
        elif high < (paper / 2 if paper else -margin):
            holds = False
        words = f"{a} is within {margin:g} of {b}, or above" if margin else f"{a} beats {b}"
        self.claim(words, _describe(gap, low, high, sign="+"), holds, paper)
        return holds

    def claim(
        self, words: str, measured: object, holds: bool | None, paper: float | None = None
    ) -> None:
        verdict = {True: "holds", False: "does not hold", None: "cannot tell"}[holds]
        self._claims.append([words, "" if paper is None else f"{paper:+.2f}", measured, verdict])

    def print_claims(self) -> None:
        print_table(["Claim", "In the paper", "Here", "Verdict"], self._claims)

    def _right(self, name: str) -> np.ndarray:
        return 100.0 * (np.array([run["predictions"] for run in self.runs[name]]) == self._truth)

    def _draws(self, name: str) -> np.ndarray:
        """Every model gets the same draws, so their differences are paired."""
        if name in self._rivals:
            return np.max([self._draws(rival) for rival in self._rivals[name]], axis=0)
        right, rng, scores = self._right(name), np.random.default_rng(0), []
        strata = [np.flatnonzero(self._strata == code) for code in np.unique(self._strata)]
        for _ in range(_DRAWS):
            seeds = rng.integers(len(right), size=len(right))
            rows = np.concatenate([rng.choice(own, len(own)) for own in strata])
            scores.append(np.average(right[seeds].mean(axis=0)[rows], weights=self._weights[rows]))
        return np.array(scores)


def _interval(draws: np.ndarray) -> list[float]:
    return np.quantile(draws, [0.025, 0.975]).tolist()


def _describe(value: float, low: float, high: float, sign: str = "") -> str:
    return f"{value:{sign}.2f} ({low:{sign}.2f} to {high:{sign}.2f})"
