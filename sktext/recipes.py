"""Ready-made pipelines by name: the one list of models."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import sktext

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

# A step is a public class's name and its parameters, so that listing recipes imports nothing.
Step = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class _Recipe:
    description: str
    steps: Mapping[str, Step]


def _step(name: str, **params: Any) -> Step:
    return name, params


def _on_ngrams(description: str, classifier: Step, **tfidf: Any) -> _Recipe:
    weighter = _step("TfidfWeighter", ngram_range=(1, 2), min_df="auto", sublinear_tf=True, **tfidf)
    tokenizer = _step("JiebaTokenizer", unit="mixed", titles="apart")
    return _Recipe(description, {"tok": tokenizer, "tfidf": weighter, "clf": classifier})


def _on_vectors(
    description: str, classifier: Step, unit: str = "mixed", **between: Step
) -> _Recipe:
    steps = {"tok": _step("JiebaTokenizer", unit=unit), "w2v": _step("Word2VecEmbedder")}
    return _Recipe(description, {**steps, **between, "clf": classifier})


_RECIPES = {
    "tfidf-svm": _on_ngrams(
        "Linear SVM on TF-IDF n-grams. Fast, and hard to beat.", _step("LinearSVMClassifier")
    ),
    "tfidf-logistic": _on_ngrams(
        "Logistic regression on TF-IDF n-grams.", _step("LogisticClassifier", C=20.0)
    ),
    "nb-svm": _on_ngrams(
        "SVM on naive Bayes ratios of n-grams. Strong on sentiment.", _step("NBSVMClassifier")
    ),
    "w2v-svm": _on_vectors(
        "Linear SVM on the TF-IDF-weighted mean of Word2Vec vectors.",
        _step("LinearSVMClassifier"),
        tfidf=_step("TfidfWeighter", sublinear_tf=True),
    ),
    "bpnn": _on_vectors("Two dense layers on the mean of token vectors.", _step("BPNNClassifier")),
    "textcnn": _on_vectors("Convolutions, max-pooled over time.", _step("TextCNNClassifier")),
    "lstm": _on_vectors("A one-way LSTM.", _step("LSTMClassifier")),
    "bilstm": _on_vectors("A two-way LSTM.", _step("BiLSTMClassifier")),
    "bigru": _on_vectors("A two-way GRU.", _step("BiGRUClassifier")),
    "bilstm-cnn": _on_vectors("A BiLSTM, then a TextCNN.", _step("BiLSTMCNNClassifier")),
    "cnn-lstm": _on_vectors("Convolutions, then an LSTM.", _step("CNNLSTMClassifier")),
}


def list_recipes() -> dict[str, str]:
    """Return each recipe's name and what it is.

    Examples
    --------
    >>> from sktext import list_recipes
    >>> list_recipes()["bilstm"]
    'A two-way LSTM.'
    """
    return {name: recipe.description for name, recipe in _RECIPES.items()}


def make_recipe(name: str, **params: Any) -> "Pipeline":
    """Return a new, unfitted Pipeline from raw text to labels and probabilities.

    It takes texts, or a DataFrame with `text` and optionally `title`. Every step is seeded, so
    a fit repeats.

    Parameters
    ----------
    name : str
        One of `list_recipes`.
    **params
        Parameters as ``step__param``, or a whole step by its name (`tok`, `w2v`, `tfidf`,
        `lda`, `d2v` or `clf`).

    Examples
    --------
    >>> from sktext import make_recipe
    >>> model = make_recipe("tfidf-svm", clf__C=0.5).fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> model.predict(["好吃"]).tolist()
    ['good']
    """
    from sklearn.pipeline import Pipeline

    if name not in _RECIPES:
        raise ValueError(f"There is no recipe {name!r}. {_suggest(name, list(_RECIPES))}")
    pipeline = Pipeline([(step, _build(*spec)) for step, spec in _RECIPES[name].steps.items()])
    # Whole steps come first, since they decide which parameters exist.
    for key in sorted(params, key=lambda key: key.count("__")):
        known = list(pipeline.get_params())
        if key not in known and key.count("__") < 2:
            raise ValueError(f"The recipe {name} has no parameter {key!r}. {_suggest(key, known)}")
        pipeline.set_params(**{key: params[key]})
    pipeline.recipe_name = name
    return pipeline


def _build(name: str, params: Mapping[str, Any]) -> Any:
    step = getattr(sktext, name)(**params)
    return step.set_params(random_state=0) if "random_state" in step.get_params() else step


def _suggest(given: str, known: list[str]) -> str:
    close = [key for key in known if key.endswith(f"__{given}")]
    if close := close or get_close_matches(str(given), known, n=1, cutoff=0.75):
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from {', '.join(known)}."
