"""Qian et al.: giving a classifier the paragraph vectors of long documents a second time."""

from typing import Any

import numpy as np
from _plots import plot
from _results import Results, print_table
from _study import Run, Study, inputs, make_parser
from sklearn.svm import SVC

from sktext import JiebaTokenizer, LeNetClassifier, LogisticClassifier, make_recipe

CLASSIFIERS = {"CNN": LeNetClassifier(), "SVM": SVC(C=0.1), "logistic": LogisticClassifier(0.001)}
GAINS = {
    "sst2": (1.49, 1.15, 1.07),
    "sst5": (2.29, 1.34, 0.99),
    "imdb": (0.85, 0.80, 0.61),
    "amazon": (1.79, 0.80, 0.61),
}

parser = make_parser(__doc__)
parser.add_argument(
    "--like", choices=GAINS, help="the paper's corpus whose window and gains to use"
)
parser.add_argument("--sizes", action="store_true", help="vary the window and vector size too")
options = parser.parse_args()
study = Study(options)
lambdas = [0, 0.3, 2] if options.quick else [*(n / 10 for n in range(11)), 2, 5]
valid, train = study.train[: len(study.train) // 10], study.train[len(study.train) // 10 :]
paper = {
    "memory": str(study.folder / "vectors"),
    "d2v__vector_size": 20 if options.quick else 400,
    "d2v__window": 8 if options.like in ("sst2", "sst5") else 10,
    "d2v__dm_concat": True,
}


def make_model(classifier: str, **changes: Any) -> Any:
    return make_recipe("d2v-svm", clf=CLASSIFIERS[classifier], **paper | changes)


def validate(model: Any) -> Run:
    return {"valid": model.score(inputs(valid), valid["label"])}


def sweep(classifier: str, **changes: Any) -> tuple[dict[float, list[Run]], float]:
    """The runs for each lambda, and the lambda above 0 that does best on validation rows."""
    models = {lam: make_model(classifier, d2v__lam=lam, **changes) for lam in lambdas}
    runs = {lam: study.run(f"{classifier}, {lam}", m, train, validate) for lam, m in models.items()}
    return runs, max(lambdas[1:], key=lambda lam: np.mean([run["valid"] for run in runs[lam]]))


# Training the vectors comes first, so that no classifier's time includes it.
vector_runs = study.run("vectors", make_model("logistic"), train)
runs = {"TF-IDF SVM": study.run("TF-IDF SVM", make_recipe("tfidf-svm"), train)}
curves, chosen = {}, {}
lengths = np.array(list(map(len, JiebaTokenizer().fit_transform(inputs(train)))))
is_long = lengths > np.median(lengths)
for name in CLASSIFIERS:
    by_lambda, chosen[name] = sweep(name)
    curve = Results(study, {str(lam): own for lam, own in by_lambda.items()})
    curves[name] = [curve.score(str(lam)) for lam in lambdas]
    runs |= {name: by_lambda[0], f"{name} with the incentive": by_lambda[chosen[name]]}
    for half, rows in {"long": train[is_long], "short": train[~is_long]}.items():
        if rows["label"].nunique() > 1:
            runs[f"{name}, {half} half"] = study.run(f"{name}, {half}", make_model(name), rows)

variants = {}
if options.sizes:
    variants = {f"window {n}": {"d2v__window": n} for n in (4, 12)}
    variants |= {f"size {n}": {"d2v__vector_size": n} for n in (10, 100)}
for variant, changes in variants.items():
    by_lambda, best = sweep("logistic", **changes)
    runs |= {variant: by_lambda[0], f"{variant} with the incentive": by_lambda[best]}

results = Results(study, runs)
results.print_scores()
columns = [[f"{score:.2f}" for score in scores] for scores in curves.values()]
print_table(["Lambda", *curves], zip(lambdas, *columns, strict=True))
lines = {name: (list(map(str, lambdas)), scores) for name, scores in curves.items()}
plot(study, "lambda", lines, "lambda", "test accuracy, %")

vector_seconds = np.mean([run["seconds"] for run in vector_runs])
for name, gain in zip(CLASSIFIERS, GAINS.get(options.like, [None] * 3), strict=True):
    results.beats(f"{name} with the incentive", name, gain)
    if {f"{name}, long half", f"{name}, short half"} <= set(runs):
        results.beats(f"{name}, long half", f"{name}, short half")
    results.claim(f"{name}: the best lambda is 0.1 to 0.5", f"{chosen[name]}", chosen[name] <= 0.5)
    plain, more = results.seconds(name), results.seconds(f"{name} with the incentive")
    measured = (
        f"{more / plain - 1:+.0%}, or {(more - plain) / vector_seconds:+.0%} of the vectors' time"
    )
    results.claim(f"{name}: training takes 6 to 31% longer", measured, 1.06 <= more / plain <= 1.31)
for variant in variants:
    results.beats(f"{variant} with the incentive", variant)
    if variant.startswith("window"):
        results.beats(variant, "logistic", margin=1)
if variants:
    results.beats("logistic", "size 10")
results.print_claims()
