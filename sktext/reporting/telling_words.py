"""The words that set each class's texts apart, whatever the model."""

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from sktext.preprocessing.tokenizer import JiebaTokenizer

_MOST_ROWS, _MOST_CHARACTERS = 20_000, 2_000
_FEWEST_ROWS, _MOST_WORDS = 3, 8
# A word's z-score must pass this, so that a class of few rows isn't described by chance.
_LEAST_SCORE = 3.0


def telling_words(texts: list[str], truth: np.ndarray) -> list[list[str]]:
    """For each column of the boolean `truth`, the words that most go with it, by chi-squared."""
    rows = np.random.default_rng(0).permutation(len(texts))[:_MOST_ROWS]
    tokenizer = JiebaTokenizer(stop_words="builtin", drop_punctuation=True, drop_digits=True)
    documents = tokenizer.fit_transform([texts[row][:_MOST_CHARACTERS] for row in rows])
    if not any(map(len, documents)):
        return [[] for _ in truth.T]
    vectorizer = DictVectorizer()
    present = vectorizer.fit_transform(dict.fromkeys(words, 1) for words in documents)
    overall, found = np.asarray(present.mean(axis=0))[0], []
    for members in truth[rows].T:
        counts = np.asarray(present[members].sum(axis=0))[0]
        variance = members.sum() * (1 - members.mean()) * overall * (1 - overall)
        scores = (counts - members.sum() * overall) / np.sqrt(variance + 1e-12)
        sure = np.flatnonzero((counts >= _FEWEST_ROWS) & (scores > _LEAST_SCORE))
        best = sure[np.argsort(-scores[sure], kind="stable")[:_MOST_WORDS]]
        found.append([vectorizer.feature_names_[column] for column in best])
    return found
