"""Choose the incentive's lambda by cross-validation. Paragraph vectors train once a fold.

python examples/incentive.py DATA
"""

import tempfile

from _split import read_argument
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from sktext import Doc2VecIncentive, JiebaTokenizer, Pipeline

X_train, X_test, y_train, y_test = read_argument()
values = [0, 0.1, 0.3, 0.5, 1]
with tempfile.TemporaryDirectory() as cache:
    steps = [("tok", JiebaTokenizer()), ("d2v", Doc2VecIncentive(random_state=0)), ("clf", SVC())]
    search = GridSearchCV(Pipeline(steps, memory=cache), {"d2v__lam": values}, cv=3)
    test_score = search.fit(X_train, y_train).score(X_test, y_test)
for lam, score in zip(values, search.cv_results_["mean_test_score"], strict=True):
    print(f"{score:.3f}  lambda = {lam}")
n_added = len(search.best_estimator_["d2v"].drawn_rows_)
print(f"The best adds {n_added} rows. On the test rows: {test_score:.3f}")
