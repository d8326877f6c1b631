"""Qian et al.: giving a classifier the paragraph vectors of long documents a second time."""

import time
from functools import partial
from typing import Any

import numpy as np
from _plots import plot
from _results import Results, print_table
from _study import Run, Study, inputs, make_parser
from scipy.stats import linregress
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sktext import Doc2VecIncentive, LeNetClassifier, LogisticClassifier, Pipeline, make_recipe


def rbf(rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """SVC's default kernel as one matrix product, which is many times faster on wide vectors."""
    return rbf_kernel(rows, training, gamma=1 / (training.shape[1] * training.var()))


CLASSIFIERS = {
    # On "auto", these would change with the rows that lambda adds.
    "CNN": LeNetClassifier(batch_size=64, patience=3, max_epochs=30),
    "SVM": SVC(C=0.1, kernel=rbf),
    "logistic": LogisticClassifier(0.001),
}
# The paper says that the long half beats the short for these alone.
BY_HALVES = ("SVM", "logistic")
CONTROL = "logistic with C raised instead"
GAINS = {
    "sst2": (1.49, 1.15, 1.07),
    "sst5": (2.29, 1.34, 0.99),
    "imdb": (0.85, 0.80, 0.61),
    "amazon": (1.79, 0.80, 0.61),
}

parser = make_parser(__doc__)
parser.add_argument("--like", choices=GAINS, help="the paper's corpus, for its window and gains")
parser.add_argument("--sizes", action="store_true", help="vary the window and vector size too")
options = parser.parse_args()
study = Study(options)
lambdas = [0, 0.3, 1, 2, 5] if options.quick else [*(n / 10 for n in range(11)), 2, 5]
n_valid = max(len(study.train) // 10, 1)
valid, study.train = study.train[:n_valid], study.train[n_valid:]
paper = {
    "vector_size": 20 if options.quick else 400,
    "window": 8 if options.like in ("sst2", "sst5") else 10,
    "dm_concat": True,
    "memory": study.memory,
}


def make_model(classifier: str, **changes: Any) -> Pipeline:
    return Pipeline(
        [("d2v", Doc2VecIncentive(**paper | changes)), ("clf", CLASSIFIERS[classifier])]
    )


def fit(model: Pipeline, half: str | None = None) -> Run:
    """What the pipeline's own fit does, but timing the classifier, and perhaps on half the rows."""
    vectors, rows = model["d2v"].fit_resample_rows(inputs(study.train))
    labels, is_long = study.train["label"].to_numpy(), np.isin(rows, model["d2v"].long_rows_)
    halves = {"long": rows[is_long], "short": rows[~is_long]}
    rows = halves[half] if half else rows
    stop_on = {}
    if isinstance(model["clf"], LeNetClassifier):
        # Rows that it held out itself would have copies, and so differ with lambda.
        stop_on = {"X_val": model["d2v"].transform(inputs(valid)), "y_val": valid["label"]}
    started = time.perf_counter()
    model["clf"].fit(vectors[rows], labels[rows], **stop_on)
    return {
        "seconds": time.perf_counter() - started,
        "valid": model.score(inputs(valid), valid["label"]),
        "halves_can_train": all(len(set(labels[own])) > 1 for own in halves.values()),
    }


def sweep(name: str, classifier: str, **changes: Any) -> tuple[dict[float, list[Run]], float]:
    """The runs for each lambda, and the lambda above 0 that does best on validation rows."""
    models = {f"{name}, {lam}": make_model(classifier, lam=lam, **changes) for lam in lambdas}
    runs = dict(zip(lambdas, study.run(models, fit).values(), strict=True))
    return runs, max(lambdas[1:], key=lambda lam: np.mean([run["valid"] for run in runs[lam]]))


def judge_shape(curve: Results, best: float, rises: bool | None) -> tuple[str, bool | None]:
    """Whether accuracy falls again after its rise."""
    fall, low, _ = curve.gap(str(best), "5")
    measured = f"{-fall:+.2f} from the best lambda to 5"
    if not rises:
        return measured, rises
    if best == 5:
        return measured, False
    return measured, True if low > 0 else None


def judge_time(curve: Results) -> tuple[str, bool | None]:
    """Whether lambda 0.3 adds 6 to 31%, by a line through noisy times."""
    small = [lam for lam in lambdas if lam <= 1]
    line = linregress(small, [curve.seconds(str(lam)) for lam in small])
    low, high = 100 * 0.3 * (line.slope + np.array([-2, 2]) * line.stderr) / line.intercept
    measured = f"{low:+.0f} to {high:+.0f}% at lambda 0.3"
    if high < 6 or low > 31:
        return measured, False
    return measured, True if low >= 6 and high <= 31 else None


runs, curves, chosen = study.run({"TF-IDF SVM": make_recipe("tfidf-svm")}), {}, {}
for name in CLASSIFIERS:
    by_lambda, chosen[name] = sweep(name, name)
    curves[name] = Results(study, {str(lam): own for lam, own in by_lambda.items()})
    runs |= {name: by_lambda[0], f"{name} with the incentive": by_lambda[chosen[name]]}
    halves_can_train = by_lambda[0][0]["halves_can_train"]
    for half in ("long", "short") if halves_can_train and name in BY_HALVES else ():
        runs |= study.run({f"{name}, {half} half": make_model(name)}, partial(fit, half=half))

# More rows weaken the penalty, whichever rows they are. This does the same without adding any.
looser = LogisticClassifier(CLASSIFIERS["logistic"].C * (1 + chosen["logistic"] / 2))
runs |= study.run({CONTROL: make_model("logistic").set_params(clf=looser)}, fit)

variants = {}
if options.sizes:
    variants = {f"window {n}": {"window": n} for n in (4, 12)}
    variants |= {f"size {n}": {"vector_size": n} for n in (10, 100)}
for variant, changes in variants.items():
    by_lambda, best = sweep(variant, "logistic", **changes)
    runs |= {variant: by_lambda[0], f"{variant} with the incentive": by_lambda[best]}

results = Results(study, runs)
results.print_scores()
scores = {name: [curve.score(str(lam)) for lam in lambdas] for name, curve in curves.items()}
columns = [[f"{score:.2f}" for score in own] for own in scores.values()]
print_table(["Lambda", *scores], zip(lambdas, *columns, strict=True))
lines = {name: (list(map(str, lambdas)), own) for name, own in scores.items()}
plot(study, "lambda", lines, "lambda", "test accuracy, %")

for name, gain in zip(CLASSIFIERS, GAINS.get(options.like, [None] * 3), strict=True):
    best, curve = chosen[name], curves[name]
    rises = results.beats(f"{name} with the incentive", name, gain)
    if name in BY_HALVES and halves_can_train:
        results.beats(f"{name}, long half", f"{name}, short half")
    elif name in BY_HALVES:
        results.claim(f"{name}: the long half beats the short", "a half lacks two classes", None)
    # Without a gain, the choice of lambda is noise.
    results.claim(f"{name}: the best lambda is 0.1 to 0.5", best, best <= 0.5 if rises else None)
    results.claim(f"{name}: accuracy rises, then falls", *judge_shape(curve, best, rises))
    results.claim(f"{name}: training takes 6 to 31% longer", *judge_time(curve))
results.beats("logistic with the incentive", CONTROL)
for variant in variants:
    results.beats(f"{variant} with the incentive", variant)
    if variant.startswith("window"):
        results.beats(variant, "logistic", margin=1)
if variants:
    results.beats("logistic", "size 10")
results.print_claims()
