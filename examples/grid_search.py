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

    models = [clone(pipeline).set_params(**p).fit(texts, labels) for p in results["params"]]
    methods = ["predict_proba" if hasattr(m, "predict_proba") else "predict" for m in models]
    joblib.dump(list(zip(models, methods, strict=True)), file := Path(folder, "models"))
    with ProcessPoolExecutor(1) as elsewhere:
        job = elsewhere.submit(lambda: [getattr(m, name)(texts) for m, name in joblib.load(file)])
        reloaded = job.result()

for number, (params, method) in enumerate(zip(results["params"], methods, strict=True)):
    same = np.array_equal if method == "predict" else np.allclose
    assert same(reloaded[number], getattr(models[number], method)(texts))
    score = results["mean_test_score"][number]
    print(f"{score:.3f}  {params['tok__unit']:<5} {params['clf']}, the same when reloaded")
