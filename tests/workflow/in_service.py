"""A made-up corpus on which a model errs as on a real one, for counts and drift."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from sktext import train_model

WORDS = ["".join(letters) for letters in product("bdfgklmnprst", "aeiou", "lmnr")]
OWN = {name: WORDS[20 * n : 20 * n + 20] for n, name in enumerate(["a", "b", "c", "new"])}
COMMON = WORDS[80:160]


def make_rows(seed=0, **sizes):
    """Of a text's eight words, about two are its class's, and one another known class's."""
    rng, rows = np.random.default_rng(seed), []
    for label, size in sizes.items():
        words = [*OWN[label], *WORDS[:60], *COMMON]
        odds = np.r_[np.full(20, 0.25 / 20), np.full(60, 0.15 / 60), np.full(80, 0.6 / 80)]
        rows += [(" ".join(text), label) for text in rng.choice(words, (size, 8), p=odds)]
    return pd.DataFrame(rows, columns=["text", "label"]).sample(frac=1, random_state=seed)


@cache
def trained(recipe="nb-svm"):
    return train_model(make_rows(a=500, b=500, c=500), recipe).model
