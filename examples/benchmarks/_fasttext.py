"""fastText as a peer, from raw texts to labels. It needs `pip install fasttext-wheel`."""

import logging
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import jieba
import numpy as np
import pandas as pd

_WORD = re.compile(r"\w+|[^\w\s]")


class FastTextPeer:
    """Word bigrams and a learning rate of 1, on jieba's words or on lower-cased English ones."""

    def __init__(self, epochs: int = 25, **settings: Any) -> None:
        self.settings = {"epoch": epochs, "lr": 1.0, "wordNgrams": 2, **settings}

    def fit(self, texts: Iterable[str], labels: Iterable[Any]) -> Self:
        import fasttext

        jieba.setLogLevel(logging.WARNING)
        # fastText reads its rows in order, and some corpora are sorted by label.
        rows = pd.DataFrame({"text": list(texts), "label": list(labels)})
        rows = rows.sample(frac=1, random_state=0)
        self.is_chinese_ = rows["text"].str.contains("[\u4e00-\u9fff]").mean() > 0.5
        codes, classes = pd.factorize(rows["label"])
        self.labels_ = {f"__label__{code}": label for code, label in enumerate(classes)}
        pairs = zip(codes, map(self._tokenize, rows["text"]), strict=True)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "train.txt")
            file.write_text("".join(f"__label__{c} {line}\n" for c, line in pairs), "utf-8")
            self.model_ = fasttext.train_supervised(str(file), thread=1, verbose=0, **self.settings)
        return self

    def predict(self, texts: Iterable[str]) -> list[Any]:
        found, _ = self.model_.predict([self._tokenize(text) for text in texts])
        return [self.labels_[best[0]] for best in found]

    def score(self, texts: Iterable[str], labels: Iterable[Any]) -> float:
        return float(np.mean(np.array(self.predict(texts)) == np.array(list(labels))))

    def _tokenize(self, text: str) -> str:
        words = jieba.lcut(text) if self.is_chinese_ else _WORD.findall(text.lower())
        return " ".join(words).replace("\n", " ")
