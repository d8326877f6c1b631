"""How often a threshold falls short on new rows, and how many rows it answers.

    python examples/benchmarks/thresholds.py FOLDER:ROWS... [--mapie]

nb-svm trains on ROWS of the folder's training rows, or on all of them. Each draw chooses a
threshold on some test rows, and tries it on the other test rows. A draw with no threshold answers
none. --mapie needs the package mapie.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from _measure import describe_machine, draw_labelled, read_split

from sktext import make_recipe
from sktext.base.duplicates import group_duplicates
from sktext.evaluation.scores import Outcomes, evaluate
from sktext.evaluation.thresholds import Target, guarantee, trace_coverage

Method = Callable[[Outcomes, Target, np.ndarray], float | None]


def ours(sample: Outcomes, target: Target, groups: np.ndarray) -> float | None:
    point = guarantee(sample, target, groups).point
    return point["threshold"] if point else None


def off_the_curve(sample: Outcomes, target: Target, groups: np.ndarray) -> float | None:
    curve = trace_coverage(sample)
    return min(curve["threshold"][curve["accuracy"] >= target.accuracy], default=None)


def mapie(
    sample: Outcomes, target: Target, groups: np.ndarray, shares: np.ndarray | None, method: str
) -> float | None:
    """The precision of "this answer is right" is the accuracy on the rows answered.

    The thresholds to test answer these `shares` of the rows, or else are MAPIE's own.
    """
    from mapie.risk_control import BinaryClassificationController

    grid = {}
    if shares is not None:
        grid["list_predict_params"] = np.quantile(sample.confidence, 1 - shares[::-1])
    controller = BinaryClassificationController(
        lambda scores: np.column_stack([1 - scores, scores]),
        "precision",
        target.accuracy,
        target.confidence,
        fwer_method=method,
        **grid,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        controller.calibrate(sample.confidence, sample.right.astype(int))
    return min(controller.valid_predict_params, default=None)


def measure(
    method: Method, outcomes: Outcomes, groups: np.ndarray, n_rows: int, n_draws: int
) -> str:
    rng, target, draws = np.random.default_rng(0), Target(), []
    scores, right = outcomes.confidence, outcomes.right
    for _ in range(n_draws):
        sample, rest = np.split(rng.permutation(len(groups)), [n_rows])
        threshold = method(outcomes.take(sample), target, groups[sample])
        answered = rest[:0] if threshold is None else rest[scores[rest] >= threshold]
        is_short = right[answered].sum() < target.accuracy * len(answered)
        draws.append([is_short, len(answered) / len(rest), threshold is None])
    return " | ".join(f"{100 * mean:.1f}" for mean in np.mean(draws, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", nargs="+", metavar="FOLDER:ROWS")
    parser.add_argument("--rows", type=int, default=500, help="the rows that choose a threshold")
    parser.add_argument("--draws", type=int, default=1_000)
    parser.add_argument("--mapie", action="store_true")
    arguments = parser.parse_args()
    methods: dict[str, Method] = {"sktext": ours, "read off the curve": off_the_curve}
    if arguments.mapie:
        methods["MAPIE, its defaults"] = partial(mapie, shares=None, method="bonferroni_holm")
        methods["MAPIE, tuned"] = partial(
            mapie, shares=np.linspace(0.37, 1, 13), method="fixed_sequence"
        )
    print(describe_machine())
    print("| Corpus | Method | Draws that fall short % | Rows answered % | No threshold % |")
    print("| --- | --- | --- | --- | --- |")
    for corpus in arguments.corpora:
        folder, _, n_train = corpus.partition(":")
        train, test = read_split(Path(folder), "train"), read_split(Path(folder), "test")
        train = draw_labelled(train, 0, int(n_train or len(train)))[0]
        model = make_recipe("nb-svm").fit(train["text"], train["label"])
        outcomes, groups = (
            evaluate(model, test["text"], test["label"]),
            group_duplicates(test["text"]),
        )
        for name, method in methods.items():
            figures = measure(method, outcomes, groups, arguments.rows, arguments.draws)
            print(f"| {Path(folder).name} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
