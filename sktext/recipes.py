"""The models that have a name: ready-made pipelines, and auto."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING, Any

import sktext

if TYPE_CHECKING:
    from sktext.compose.pipeline import Pipeline

# A step is made on request, so that listing the recipes imports nothing.
MakeStep = Callable[[], Any]
DEFAULT_MODELS = ("tfidf-svm", "nb-svm", "tfidf-logistic", "textcnn")
# By its public name, as a recipe's steps are, since it is built on this layer.
_AUTO_CLASS = "AutoTextClassifier"
_AUTO = "The best blend of models that a time limit allows. The default."


class _Recipe:
    def __init__(self, description: str, **steps: MakeStep) -> None:
        self.description, self.steps = description, steps


class _Step:
    """A class by its public name, or by its path under sktext, which makes it public."""

    def __init__(self, path: str, **params: Any) -> None:
        self.module, _, self.name = path.rpartition(".")
        self._params = params

    def __call__(self) -> Any:
        return getattr(sktext, self.name)(**self._params)


def _on_ngrams(description: str, classifier: MakeStep) -> _Recipe:
    weighter = _Step(
        "TfidfWeighter",
        ngram_range=(1, 2),
        char_ngram_range=(1, 2),
        char_share=0.8,
        min_df="auto",
        sublinear_tf=True,
    )
    return _Recipe(description, tok=_NGRAM_TOKENIZER, tfidf=weighter, clf=classifier)


def _on_vectors(description: str, classifier: MakeStep, **between: MakeStep) -> _Recipe:
    tokenizer = _Step("JiebaTokenizer", unit="mixed")
    return _Recipe(description, tok=tokenizer, w2v=_VECTORS, **between, clf=classifier)


def _on_words(description: str, classifier: str, **between: MakeStep) -> _Recipe:
    """The WTL-BiLSTM paper's pipeline, and its ablations."""
    tokenizer = _Step("JiebaTokenizer", stop_words="builtin", drop_punctuation=True)
    return _Recipe(description, tok=tokenizer, w2v=_VECTORS, **between, clf=_Step(classifier))


def _on_paragraphs(description: str, classifier: MakeStep) -> _Recipe:
    vectors = _Step("Doc2VecIncentive", normalize=True)
    return _Recipe(description, tok=_Step("JiebaTokenizer"), d2v=vectors, clf=classifier)


def _mtc_step(name: str) -> MakeStep:
    return lambda: import_module("sktext.classifiers.tsohhan").make_mtc()[name]


def _tsohhan() -> Any:
    # Spelt out, so that a search can reach their parameters.
    body_model = _Step("HANClassifier", unit="mixed")()
    return _Step("TSOHHANClassifier", title_model=make_recipe("mtc"), body_model=body_model)()


_NGRAM_TOKENIZER = _Step("JiebaTokenizer", keep_spaces=True, titles="apart")
_VECTORS = _Step("Word2VecEmbedder")
_WEIGHTS = _Step("TfidfWeighter", sublinear_tf=True)

_RECIPES = {
    "tfidf-svm": _on_ngrams(
        "Linear SVM on TF-IDF n-grams. Fast, and hard to beat.",
        _Step("LinearSVMClassifier", C=0.5, scale_terms="auto"),
    ),
    "tfidf-logistic": _on_ngrams(
        "Logistic regression on TF-IDF n-grams.",
        _Step("LogisticClassifier", C=20.0),
    ),
    "nb-svm": _on_ngrams(
        "SVM on naive Bayes ratios of n-grams. Strong on sentiment.",
        _Step("NBSVMClassifier", C=0.3),
    ),
    "hashed-logistic": _Recipe(
        "Logistic regression on hashed n-grams. It learns from a stream, by partial_fit.",
        tok=_NGRAM_TOKENIZER,
        hash=_Step("NgramHasher", char_ngram_range=(1, 2)),
        clf=_Step("OnlineLogisticClassifier"),
    ),
    "fast": _Recipe(
        "A bag of character n-grams. It exports to ONNX, and is the default student.",
        clf=_Step("FastClassifier"),
    ),
    "w2v-svm": _on_vectors(
        "Linear SVM on the TF-IDF-weighted mean of Word2Vec vectors.",
        _Step("LinearSVMClassifier"),
        tfidf=_WEIGHTS,
    ),
    "bpnn": _on_vectors("Two dense layers on the mean of token vectors.", _Step("BPNNClassifier")),
    "textcnn": _on_vectors("Convolutions, max-pooled over time.", _Step("TextCNNClassifier")),
    "lstm": _on_vectors("A one-way LSTM.", _Step("LSTMClassifier")),
    "bilstm": _on_vectors("A two-way LSTM.", _Step("BiLSTMClassifier")),
    "bigru": _on_vectors("A two-way GRU.", _Step("BiGRUClassifier")),
    "bilstm-cnn": _on_vectors("A BiLSTM, then a TextCNN.", _Step("BiLSTMCNNClassifier")),
    "cnn-lstm": _on_vectors("Convolutions, then an LSTM.", _Step("CNNLSTMClassifier")),
    "w-textcnn": _on_words("A TextCNN on words alone, for long texts.", "TextCNNClassifier"),
    "w-lstm": _on_words("An LSTM on word vectors, without stop words.", "LSTMClassifier"),
    "w-bilstm": _on_words("A BiLSTM on word vectors, without stop words.", "BiLSTMClassifier"),
    "wt-bilstm": _on_words("The same, weighted by TF-IDF.", "BiLSTMClassifier", tfidf=_WEIGHTS),
    "wtl-bilstm": _on_words(
        "The same, fused with LDA topics.",
        "BiLSTMClassifier",
        tfidf=_WEIGHTS,
        lda=_Step("LDATopics"),
    ),
    "d2v-svm": _on_paragraphs(
        "Linear SVM on paragraph vectors.", _Step("LinearSVMClassifier", C=0.003)
    ),
    "d2v-logistic": _on_paragraphs(
        "Logistic regression on paragraph vectors.", _Step("LogisticClassifier", C=0.1)
    ),
    "d2v-lenet": _on_paragraphs("LeNet on paragraph vectors.", _Step("LeNetClassifier")),
    "han-w": _Recipe(
        "Hierarchical attention over words, for long texts.",
        clf=_Step("HANClassifier", unit="word"),
    ),
    "han-c": _Recipe("The same over characters.", clf=_Step("HANClassifier", unit="char")),
    "han-wc": _Recipe("The same over both.", clf=_Step("HANClassifier", unit="mixed")),
    "mtc": _Recipe(
        "Four networks in competition, for titles and short texts.",
        **{name: _mtc_step(name) for name in ("tok", "w2v", "clf")},
    ),
    "tsohhan": _Recipe("mtc on titles, in competition with han-wc on bodies.", clf=_tsohhan),
    "few-shot": _Recipe(
        "Class names, frozen encoders, n-grams and unlabelled texts. For a few rows a class.",
        clf=_Step("FewShotClassifier"),
    ),
    "encoder": _Recipe(
        "A pretrained encoder, fine-tuned. The most accurate single model, given some labels.",
        clf=_Step("EncoderClassifier"),
    ),
    "bert-chunk": _Recipe(
        "Frozen BERT on each chunk of a long text, under a BiLSTM.",
        clf=_Step("BertChunkClassifier"),
    ),
    "bert-logistic": _Recipe(
        "Logistic regression on frozen BERT's mean state.",
        bert=_Step("BertEmbedder"),
        clf=_Step("LogisticClassifier"),
    ),
}


def step_names() -> set[str]:
    return {name for recipe in _RECIPES.values() for name in recipe.steps}


def classes_by_path() -> dict[str, str]:
    """The module of each class that a recipe names by its path."""
    steps = (step for recipe in _RECIPES.values() for step in recipe.steps.values())
    return {step.name: step.module for step in steps if isinstance(step, _Step) and step.module}


def list_recipes() -> dict[str, str]:
    """Return each recipe's name and what it is.

    Returns
    -------
    dict from name to description

    See Also
    --------
    make_recipe : Builds one.

    Examples
    --------
    >>> from sktext import list_recipes
    >>> list_recipes()["bilstm"]
    'A two-way LSTM.'
    """
    return {name: recipe.description for name, recipe in _RECIPES.items()}


def make_recipe(name: str, **params: Any) -> "Pipeline":
    """Return a new, unfitted `Pipeline` from raw text to labels and probabilities.

    It takes texts, or a DataFrame with `text` and optionally `title`. Its own steps are seeded,
    so a fit repeats.

    Parameters
    ----------
    name : str
        One of `list_recipes`.
    **params
        Parameters as ``step__param``, or a whole step by its name (`tok`, `w2v`, `tfidf`,
        `lda`, `d2v`, `hash`, `bert` or `clf`).

    Returns
    -------
    Pipeline

    See Also
    --------
    list_recipes : The names.
    compare : Finds the best of several on your data.

    Examples
    --------
    >>> from sktext import make_recipe
    >>> model = make_recipe("tfidf-svm", clf__C=0.5).fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> model.predict(["好吃"]).tolist()
    ['good']
    """
    if name not in _RECIPES:
        raise ValueError(f"There is no recipe {name!r}. {suggest(name, list(_RECIPES))}")
    steps = _RECIPES[name].steps
    pipeline = sktext.Pipeline([(step, make()) for step, make in steps.items()])
    seeds = [key for key in pipeline.get_params() if key.endswith("__random_state")]
    pipeline.set_params(**dict.fromkeys(seeds, 0))
    # Whole steps come first, since they decide which parameters exist.
    for key in sorted(params, key=lambda key: key.count("__")):
        known = list(pipeline.get_params())
        if key.endswith("__unlabelled"):
            raise ValueError("Give unlabelled texts to fit, as fit(X, y, unlabelled=texts).")
        if key not in known and key.count("__") < 2:
            raise ValueError(f"The recipe {name} has no parameter {key!r}. {suggest(key, known)}")
        pipeline.set_params(**{key: params[key]})
    pipeline.recipe_name = name
    return pipeline


def suggest(given: str, known: list[str]) -> str:
    close = [key for key in known if key.endswith(f"__{given}")]
    if close := close or get_close_matches(str(given), known, n=1, cutoff=0.75):
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from {', '.join(known)}."


def list_models() -> dict[str, str]:
    return {"auto": _AUTO, **list_recipes()}


def make_model(name: str, **params: Any) -> Any:
    if name != "auto":
        return make_recipe(name, **params)
    model = getattr(sktext, _AUTO_CLASS)(random_state=0)
    for key in params.keys() - model.get_params().keys():
        raise ValueError(
            f"The model auto has no parameter {key!r}. {suggest(key, list(model.get_params()))} "
            "To set a step's parameter, name a recipe with `model=`."
        )
    return model.set_params(**params)


def name_models(models: Any, parameter: str = "models") -> dict[str, Any]:
    """From a name or a classifier, or from a list or a dict of them, to classifiers by name."""
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        pairs = [(m if isinstance(m, str) else display_name(m), m) for m in listed]
    named: dict[str, Any] = {}
    for name, model in pairs:
        if not (isinstance(model, str) or hasattr(model, "fit")):
            raise ValueError(
                f"{parameter} must hold names of recipes, or classifiers; got {model!r}."
            )
        unique = name if name not in named else f"{name} ({len(named) + 1})"
        named[unique] = make_model(model) if isinstance(model, str) else model
    if not named:
        raise ValueError(f"{parameter} is empty. Name at least one recipe, or give a classifier.")
    return named


def name_of(model: Any) -> str | None:
    """The name that a model was made by, if it has one. A name stands for itself."""
    from sktext.base.record import read_record
    from sktext.compose.nesting import is_search, last_step, unwrap

    if name := model if isinstance(model, str) else read_record(model)["recipe"]:
        return name
    if is_search(model := unwrap(model)):
        # It fits clones, which lose the name, and it may choose another classifier.
        is_same = type(last_step(model)) is type(last_step(model.estimator))
        return name_of(model.estimator) if is_same else None
    return getattr(model, "recipe_name", None)


def display_name(model: Any) -> str:
    from sktext.compose.nesting import all_steps, unwrap

    return name_of(model) or type(all_steps(unwrap(model))[-1]).__name__
