"""The split that the examples share."""

import sys

from sklearn.model_selection import train_test_split

from sktext import load_corpus


def read_argument() -> list:
    """Return X_train, X_test, y_train and y_test from the file named on the command line."""
    if len(sys.argv) < 2:
        raise SystemExit(f"usage: python {sys.argv[0]} DATA")
    corpus = load_corpus(sys.argv[1]).drop_duplicates("text")
    X, y = corpus.drop(columns="label"), corpus["label"]
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
