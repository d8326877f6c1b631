"""Paragraph vectors, and the incentive that repeats long documents."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from hashlib import blake2b
from types import SimpleNamespace
from typing import Any, Self

import joblib
import numpy as np
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from sktext.base.abilities import Ability
from sktext.base.params import (
    check_choice,
    check_flags,
    check_numbers,
    count_workers,
    draw_seed,
    refuse,
    warn_no_effect,
)
from sktext.base.state import public
from sktext.base.tokens import TokenIds, index_words
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.pipeline import check_labels_early
from sktext.features.base import GensimTransformer, count_epochs, pieces
from sktext.features.vocabulary import as_stored, choose_words
from sktext.preprocessing.tokenizer import read_tokens
from sktext.system.messages import warn

_GENSIM_SETTINGS = ("vector_size", "window", "negative", "sample")
_SETTINGS = (*_GENSIM_SETTINGS, "min_count", "max_vocabulary", "lr", "normalize")
# Fewer documents than this are inferred about as fast as the cache is searched.
_FEWEST_TO_CACHE = 20
# PV-DM says less of a class than PV-DBOW, and a linear model's penalty is harder on a short vector.
_DM_RELATIVE_LENGTH = 1 / 3
# A trained model is a dict of plain data: gensim's own objects never reach a saved file.
Model = dict[str, Any]

_LAST_RATE = 0.0001
_NULL_WORD = "\0"
# A step reads one token, in about a microsecond. Fewer than these end before workers have started.
_STEPS_TO_SHARE = 5_000_000
# A call to gensim costs as much as reading this many.
_TOKENS_A_CALL = 20


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


@public
@dataclass(eq=False, repr=False)
class Doc2VecIncentive(GensimTransformer):
    """Paragraph vectors, with the positive incentive of Qian et al.

    It is always a transformer, with one row for each document. A document's vector is inferred,
    in training too, from a seed drawn from its words, so it is the same in any batch or process.
    A document with no known word gets zeros.

    The incentive splits the training documents at their median length, draws
    ``round(n_long * lam)`` of the long ones, and gives the classifier their vectors and labels
    a second time. A transformer cannot add rows, so it needs one of two forms::

        Doc2VecIncentive(SVC(), lam=0.3)                        # a classifier, in any Pipeline
        sktext.make_pipeline(Doc2VecIncentive(lam=0.3), SVC())

    Parameters
    ----------
    estimator : classifier, optional
        A clone of it is fitted on the incentivised rows, and predicts.
    lam : float, default=0.0
        The paper's lambda. Above 1, every long document is added ``floor(lam)`` times, and the
        rest are drawn without replacement. Long means more tokens than the median, so ties are
        short. A copy has its row's `sample_weight`; weights affect neither median nor draw.
    algorithm : {"both", "dbow", "dm"}, default="both"
        PV-DBOW's vector followed by PV-DM's, or either alone.
    vector_size : int, default=100
        The width of each of the two. The paper has 400.
    window : int, default=5
        Tokens of context on each side, for PV-DM. The paper has 8 or 10.
    dm_concat : bool, default=False
        Concatenate PV-DM's context, padding it with a null word, as the paper does. Averaging it
        is many times faster.
    min_count, max_vocabulary, negative, sample, tokenizer
        As in `Word2VecEmbedder`.
    epochs : int or "auto", default="auto"
        Passes, in training and in inference. "auto" is between 10 and 40: more for a smaller
        corpus.
    lr : float, default=0.06
        The first learning rate, which then falls to almost 0. gensim's 0.025 needs more epochs.
    normalize : bool, default=False
        Give every vector one length, its mean in training; but beside PV-DBOW's, PV-DM's gets a
        third of that one's. It helps a linear classifier, so the recipes set it, unlike the paper.
    memory : path or joblib.Memory, optional
        Caches training and inference whatever `lam` and `estimator` are. `sktext.Pipeline`
        hands down its own. A model that is loaded from a file caches nothing.
    n_jobs : int, optional
        Cores; -1 is all. A seed repeats its training only with one; inference repeats with any.
        None trains on one, and infers a large batch on all, up to ``OMP_NUM_THREADS``.
    random_state : int or RandomState, optional
        Seeds the training and the draw.

    Attributes
    ----------
    median_length_ : float
    long_rows_ : ndarray
        The positions of the long training documents.
    drawn_rows_ : ndarray
        The positions of the documents that were added, once for each copy.
    estimator_ : classifier
        The fitted clone, if there is an `estimator`.

    See Also
    --------
    Pipeline : Lets it add rows as a step of its own.
    LeNetClassifier : The paper's network for these vectors.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from sktext import Doc2VecIncentive
    >>> texts, labels = ["good", "bad", "a good film", "a bad film"], [1, 0, 1, 0]
    >>> model = Doc2VecIncentive(SVC(), lam=1.0, vector_size=8).fit(texts, labels)
    >>> model.drawn_rows_.tolist(), model.transform(texts).shape
    ([2, 3], (4, 16))
    """

    _main_member = "estimator"

    estimator: Any = None
    _: KW_ONLY
    lam: float = 0.0
    algorithm: str = "both"
    dm_concat: bool = False
    lr: float = 0.06
    normalize: bool = False
    memory: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> Self:
        """Train the vectors, also on `unlabelled`. Fit any `estimator`, with the rest."""
        self._fit(X, y, False, unlabelled, sample_weight, X_val, y_val)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        unlabelled: Any = None,
    ) -> np.ndarray:
        """Fit, with any arguments of `fit`, and return one vector for each document."""
        if self.lam and self.estimator is not None:
            warn_no_effect(self, "lam", "on later steps, but only on this step's own estimator")
        vectors = self._fit(X, y, True, unlabelled, sample_weight, X_val, y_val)
        return self._indexed_like(X, vectors)

    def fit_resample_rows(
        self, X: Any, memory: Any = None, unlabelled: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit, and return the documents' vectors and the rows that a classifier should get."""
        vectors = self._infer(self._train(X, memory, unlabelled))
        return vectors, np.concatenate([np.arange(len(vectors)), self.drawn_rows_])

    def transform(self, X: Any) -> np.ndarray:
        """Return one vector for each document."""
        check_is_fitted(self)
        # A Pipeline that finds this step in its cache never calls fit, which would have warned.
        if self.lam and self.ignored_lam_ and "_live_cache" not in vars(self):
            self._warn_that_lam_cannot_act()
        return self._indexed_like(X, self._vectors(X))

    @available_if(_estimator_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        """Return the estimator's labels."""
        return self._ask("predict", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's probabilities."""
        return self._ask("predict_proba", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the estimator's scores."""
        return self._ask("decision_function", X)

    @available_if(_estimator_has("score"))
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the estimator's score."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._ask("score", X, y, **weights)

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def _abilities(self) -> Ability:
        """With no estimator, it leaves the incentive to the pipeline around it."""
        role = Ability.ADDS_ROWS if self.estimator is None else Ability.DELEGATES
        return role | Ability.LEARNS_VECTORS | Ability.LEARNS_UNLABELLED

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as dbow0 and dm0."""
        check_is_fitted(self)
        names = [
            f"{model['algorithm'].removesuffix('-concat')}{column}"
            for model in self.models_
            for column in range(model["word_vectors"].shape[1])
        ]
        return np.array(names, dtype=object)

    def _vectors(self, X: Any) -> np.ndarray:
        return self._infer(read_tokens(X, self.tokenizer_))

    def _warn_that_lam_cannot_act(self) -> None:
        warn(
            f"lam={self.lam} cannot act here, since a transformer cannot add rows. Use "
            f"Doc2VecIncentive(SVC(), lam={self.lam}), or sktext.make_pipeline("
            f"Doc2VecIncentive(lam={self.lam}), SVC()) with sktext's own Pipeline."
        )

    def _ask(self, method: str, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self, "estimator_")
        return getattr(self.estimator_, method)(self._vectors(X), *args, **kwargs)

    def _check_params(self) -> None:
        super()._check_params()
        check_numbers(self, "lam")
        check_choice(self, "algorithm", ("both", "dbow", "dm"))
        check_numbers(self, "lr", positive=True, below=1)
        check_flags(self, "dm_concat", "normalize")
        if self.estimator is not None and not hasattr(self.estimator, "fit"):
            raise refuse(self, "estimator", "None or a classifier, such as SVC()")

    def _fit(self, X: Any, y: Any, infer: bool, unlabelled: Any, *given: Any) -> Any:
        self._check_params()
        if self.estimator is None:
            if self.lam:
                self._warn_that_lam_cannot_act()
            tokens = self._train(X, None, unlabelled)
            self.drawn_rows_, self.ignored_lam_ = np.arange(0), True
            return self._infer(tokens) if infer else None
        rows = Rows.given_to(self, X, y, *given)
        check_labels_early(self.estimator, X, y, {})
        vectors, copies = self.fit_resample_rows(X, None, unlabelled)
        held = rows.validation and rows.validation.convert(self._vectors)
        rows = replace(rows, X=vectors, validation=held).take(copies)
        self.estimator_ = fit_clone(self.estimator, rows, copies)
        return vectors

    def _train(self, X: Any, memory: Any, unlabelled: Any) -> TokenIds:
        self.__dict__.pop("estimator_", None)
        tokenizer, tokens, corpus = self._read_corpus(X, unlabelled)
        epochs = count_epochs(self.epochs, corpus, budget=20_000_000, fewest=10, most=40)
        settings = {name: getattr(self, name) for name in _SETTINGS} | {"epochs": epochs}
        dm = "dm-concat" if self.dm_concat else "dm"
        algorithms = {"both": ["dbow", dm], "dbow": ["dbow"], "dm": [dm]}[self.algorithm]
        self._live_cache = check_memory(memory if self.memory is None else self.memory)
        is_cached = getattr(self._live_cache, "location", "") is not None
        train = self._live_cache.cache(_train_models, ignore=["n_workers"])
        self.models_, self._live_digest = train(
            corpus, algorithms, settings, self.random_state, count_workers(self), is_cached
        )
        self.tokenizer_, self.ignored_lam_ = tokenizer, False
        self._draw(tokens.lengths)
        return tokens

    def _draw(self, lengths: np.ndarray) -> None:
        self.median_length_ = float(np.median(lengths))
        self.long_rows_ = long = np.flatnonzero(lengths > self.median_length_)
        n_added = round(len(long) * self.lam)
        if self.lam and not n_added:
            warn(
                f"lam={self.lam} adds no rows, since {len(long)} documents are longer than the "
                f"median of {self.median_length_:g} tokens."
            )
        n_copies, n_drawn = divmod(n_added, max(len(long), 1))
        # A smaller lam draws the start of a larger one's rows, which steadies a curve over lam.
        shuffled = np.random.default_rng(draw_seed(self.random_state)).permutation(long)
        self.drawn_rows_ = np.concatenate([np.tile(long, n_copies), np.sort(shuffled[:n_drawn])])

    def _infer(self, tokens: TokenIds) -> np.ndarray:
        n_workers = count_workers(self, default=-1)
        if "_live_cache" not in vars(self) or len(tokens) < _FEWEST_TO_CACHE:
            return _infer_all(self.models_, tokens, n_workers)
        infer = self._live_cache.cache(_infer_all, ignore=["models", "n_workers"])
        return infer(self.models_, tokens, n_workers, self._live_digest)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        state.setdefault("normalize", False)
        for model in state.get("models_", ()):
            model.setdefault("length", None)
            model.setdefault("n_buckets", 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is not None and is_classifier(self.estimator):
            tags.estimator_type = "classifier"
            tags.classifier_tags = get_tags(self.estimator).classifier_tags
            tags.target_tags.required = True
        return tags


def _train_models(
    tokens: TokenIds,
    algorithms: list[str],
    settings: dict[str, Any],
    random_state: Any,
    n_workers: int,
    with_digest: bool,
) -> tuple[list[Model], str | None]:
    seed = draw_seed(random_state)
    models = [train_model(tokens, name, settings, seed, n_workers) for name in algorithms]
    if settings["normalize"] and len(models) == 2:
        dbow, dm = models
        dm["length"] = _DM_RELATIVE_LENGTH * dbow["length"]
    return models, joblib.hash(models) if with_digest else None


def _infer_all(
    models: list[Model], tokens: TokenIds, n_workers: int, digest: str | None = None
) -> np.ndarray:
    """`digest` stands for the models in a cache's key, since they take seconds to hash."""
    return np.hstack([infer_vectors(model, tokens, n_workers) for model in models])


def train_model(
    tokens: TokenIds, algorithm: str, settings: dict[str, Any], seed: int, n_workers: int
) -> Model:
    """Train "dbow", "dm" (the context averaged) or "dm-concat" (the context concatenated)."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    tokens = _safe(tokens)
    counts, n_buckets = choose_words(tokens, settings["min_count"], settings["max_vocabulary"])
    model = Doc2Vec(
        dm=int(algorithm != "dbow"),
        dm_mean=1,
        dm_concat=int(algorithm == "dm-concat"),
        alpha=settings["lr"],
        min_alpha=_LAST_RATE,
        min_count=1,
        seed=seed,
        workers=n_workers,
        **{name: settings[name] for name in _GENSIM_SETTINGS},
    )
    model.dv.index_to_key = list(range(len(tokens)))
    model.build_vocab_from_freq(counts)
    documents = [
        TaggedDocument(piece, [row])
        for row, document in enumerate(as_stored(tokens, counts, n_buckets).to_tokens())
        for piece in pieces(document)
    ]
    # A file sorted by label would leave the weights leaning towards its last class.
    np.random.default_rng(seed).shuffle(documents)
    model.train(documents, total_words=len(tokens.ids), epochs=settings["epochs"])
    mean_length = float(np.linalg.norm(model.dv.vectors, axis=1).mean())
    return {
        "algorithm": algorithm,
        "words": index_words(model.wv.index_to_key),
        "n_buckets": n_buckets,
        # Pure DBOW never reads its word vectors.
        "word_vectors": model.wv.vectors[: 1 if algorithm == "dbow" else None].copy(),
        "output_weights": model.syn1neg,
        "noise_table": model.cum_table,
        "keep_thresholds": model.wv.expandos["sample_int"],
        **{name: settings[name] for name in ("window", "negative", "sample", "epochs", "lr")},
        # Not 1, so that normalising leaves a classifier's penalty about as strong.
        "length": mean_length if settings["normalize"] else None,
    }


def infer_vectors(model: Model, tokens: TokenIds, n_workers: int) -> np.ndarray:
    """Return a vector that depends on its document's known words and nothing else."""
    steps = model["epochs"] * (len(tokens.ids) + _TOKENS_A_CALL * len(tokens))
    if n_workers == 1 or steps < _STEPS_TO_SHARE:
        return _infer_here(model, tokens)
    # Processes, since gensim holds the GIL while it looks a document's words up, in every epoch.
    shares = np.array_split(np.arange(len(tokens)), min(4 * n_workers, len(tokens)))
    tasks = (delayed(_infer_here)(model, tokens.take(rows)[0]) for rows in shares)
    return np.concatenate(Parallel(n_workers)(tasks))


def _safe(tokens: TokenIds) -> TokenIds:
    """Keep a user's token from being taken for gensim's padding."""
    words = (word * 2 if word == _NULL_WORD else word for word in tokens.words)
    return TokenIds(tokens.ids, tokens.offsets, np.fromiter(words, object, len(tokens.words)))


def _infer_here(model: Model, tokens: TokenIds) -> np.ndarray:
    from gensim.models import doc2vec_inner

    step = {
        "dbow": doc2vec_inner.train_document_dbow,
        "dm": doc2vec_inner.train_document_dm,
        "dm-concat": doc2vec_inner.train_document_dm_concat,
    }[model["algorithm"]]
    frozen = _frozen_model(model)
    size = model["word_vectors"].shape[1]
    rates = np.linspace(model["lr"], _LAST_RATE, model["epochs"]).tolist()
    vectors = np.zeros((len(tokens), size), np.float32)
    vector = np.zeros((1, size), np.float32)
    work, hidden = np.zeros((2, frozen.layer1_size), np.float32)
    fixed = {"work": work, "learn_words": False, "learn_hidden": False, "doctag_vectors": vector}
    if model["algorithm"] != "dbow":
        fixed["neu1"] = hidden
    stored = as_stored(_safe(tokens), model["words"], model["n_buckets"])
    for row, document in enumerate(stored.to_tokens()):
        if not (known := list(filter(model["words"].__contains__, document))):
            continue
        frozen.random.seed(_seed_of(known))
        vector[0] = (frozen.random.random_sample(size) - 0.5) / size
        parts = list(pieces(known))
        for rate in rates:
            for part in parts:
                step(frozen, part, [0], rate, **fixed)
        vectors[row] = vector[0]
    if length := model["length"]:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors = length * (vectors / np.where(lengths > 0, lengths, 1))
    return vectors


def _seed_of(words: list[str]) -> int:
    content = "\n".join(words).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(content, digest_size=4).digest())


class _WordVectors(SimpleNamespace):
    def __contains__(self, word: str) -> bool:
        return word in self.key_to_index

    def get_index(self, word: str) -> int:
        return self.key_to_index[word]


def _frozen_model(model: Model) -> SimpleNamespace:
    """What gensim's compiled steps read from a Doc2Vec. That is why its version is capped."""
    unlocked = np.ones(1, np.float32)
    return SimpleNamespace(
        wv=_WordVectors(
            key_to_index=model["words"],
            vectors=np.ascontiguousarray(model["word_vectors"], np.float32),
            vectors_lockf=unlocked,
            expandos={"sample_int": np.ascontiguousarray(model["keep_thresholds"], np.uint32)},
        ),
        dv=SimpleNamespace(vector_size=model["word_vectors"].shape[1], vectors_lockf=unlocked),
        syn1neg=np.ascontiguousarray(model["output_weights"], np.float32),
        layer1_size=model["output_weights"].shape[1],
        cum_table=np.ascontiguousarray(model["noise_table"], np.uint32),
        random=np.random.RandomState(0),
        window=model["window"],
        negative=model["negative"],
        sample=model["sample"],
        hs=0,
        cbow_mean=1,
        dm_tag_count=1,
        shrink_windows=True,
        workers=1,
    )
