"""WTL-BiLSTM and its ablations, as one grid.

python examples/fused_features.py DATA
"""

import tempfile

from _split import read_argument
from sklearn.model_selection import GridSearchCV

from sktext import make_recipe

X_train, X_test, y_train, y_test = read_argument()
variants = {
    "W": {"tfidf": ["passthrough"], "lda": ["passthrough"]},
    "WT": {"lda": ["passthrough"]},
    "WTL, topics as a row": {"clf__fusion": ["row"]},
    "WTL, topics as columns": {"clf__fusion": ["columns"]},
}
with tempfile.TemporaryDirectory() as cache:
    search = GridSearchCV(make_recipe("wtl-bilstm", memory=cache), list(variants.values()), cv=2)
    search.fit(X_train, y_train)
for name, score in zip(variants, search.cv_results_["mean_test_score"], strict=True):
    print(f"{score:.3f}  {name}")
print(f"The best, on the test rows: {search.score(X_test, y_test):.3f}")
