"""One grid over an SVM, a logistic regression and a network, in scikit-learn's own Pipeline.

    python examples/grid_search.py DATA

Each candidate is then saved, and checked against itself in a new process.
"""

import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from sktext import JiebaTokenizer, TextCNNClassifier, TfidfWeighter, Word2VecEmbedder, load_corpus

corpus = load_corpus(sys.argv[1])
corpus = corpus.sample(min(len(corpus), 1_500), random_state=0)
texts, labels = corpus["text"].tolist(), corpus["label"]
print(f"majority class: {labels.value_counts(normalize=True).max():.3f}")

with tempfile.TemporaryDirectory() as folder:
    steps = [("tok", JiebaTokenizer()), ("w2v", Word2VecEmbedder()), ("tfidf", TfidfWeighter())]
    pipeline = Pipeline([*steps, ("clf", SVC())], memory=folder)
    grid = {
        "tok__unit": ["word", "char"],
        "clf": [SVC(), LogisticRegression(), TextCNNClassifier()],
    }
    results = GridSearchCV(pipeline, grid, cv=3, refit=False).fit(texts, labels).cv_results_

    with ProcessPoolExecutor(1) as elsewhere:
        for params, score in zip(results["params"], results["mean_test_score"], strict=True):
            model, file = clone(pipeline).set_params(**params).fit(texts, labels), Path(folder, "m")
            joblib.dump(model, file)
            for method in [m for m in ("predict", "predict_proba") if hasattr(model, m)]:
                again = elsewhere.submit(
                    lambda f, m: getattr(joblib.load(f), m)(texts), file, method
                )
                same = np.array_equal if method == "predict" else np.allclose
                assert same(again.result(), getattr(model, method)(texts))
            print(f"{score:.3f}  {params['tok__unit']:<5} {params['clf']}, the same when reloaded")
