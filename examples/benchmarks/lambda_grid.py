"""The time of a cached grid over ten values of lambda, against a grid over one.

python examples/benchmarks/lambda_grid.py FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

from _measure import describe_machine, read_split
from sklearn.model_selection import GridSearchCV

from sktext import make_recipe

train = read_split(Path(sys.argv[1]), "train")
print(describe_machine())
seconds = []
for values in ([0.3], [n / 10 for n in range(10)]):
    with tempfile.TemporaryDirectory() as cache:
        # Fewer passes than the default are quicker to measure, and can only raise the ratio.
        model = make_recipe("d2v-logistic", d2v__epochs=5, memory=cache)
        search = GridSearchCV(model, {"d2v__lam": values}, cv=2)
        started = time.perf_counter()
        search.fit(train.drop(columns="label"), train["label"])
        seconds.append(time.perf_counter() - started)
    scores = search.cv_results_["mean_test_score"].round(4).tolist()
    print(f"{len(values)} value(s): {seconds[-1]:.0f} s, accuracy {scores}")
print(f"ratio {seconds[1] / seconds[0]:.2f}")
