"""Paragraph vectors: trained by gensim, kept as plain arrays, and inferred repeatably."""

from hashlib import blake2b
from types import SimpleNamespace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from sktext.base.tokens import TokenIds, index_words
from sktext.features.training_text import pieces
from sktext.features.vocabulary import as_stored, choose_words

# A trained model is a dict of plain data: gensim's own objects never reach a saved file.
Model = dict[str, Any]

_LAST_RATE = 0.0001
_NULL_WORD = "\0"
# A step reads one token, in about a microsecond. Fewer than these end before workers have started.
_STEPS_TO_SHARE = 5_000_000
# A call to gensim costs as much as reading this many.
_TOKENS_A_CALL = 20


def train_model(
    tokens: TokenIds, algorithm: str, settings: dict[str, Any], seed: int, n_workers: int
) -> Model:
    """Train "dbow", "dm" (the context averaged) or "dm-concat" (the context concatenated)."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    counts, n_buckets = choose_words(
        _safe(tokens), settings["min_count"], settings["max_vocabulary"]
    )
    model = Doc2Vec(
        dm=int(algorithm != "dbow"),
        dm_mean=1,
        dm_concat=int(algorithm == "dm-concat"),
        alpha=settings["lr"],
        min_alpha=_LAST_RATE,
        min_count=1,
        seed=seed,
        workers=n_workers,
        **{name: settings[name] for name in ("vector_size", "window", "negative", "sample")},
    )
    model.dv.index_to_key = list(range(len(tokens)))
    model.build_vocab_from_freq(counts)
    documents = [
        TaggedDocument(piece, [row])
        for row, document in enumerate(_documents(tokens, counts, n_buckets))
        for piece in pieces(document)
    ]
    # A file sorted by label would leave the weights leaning towards its last class.
    np.random.default_rng(seed).shuffle(documents)
    model.train(documents, total_words=len(tokens.ids), epochs=settings["epochs"])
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
        "length": _mean_length(model.dv.vectors) if settings["normalize"] else None,
    }


def infer_vectors(model: Model, tokens: TokenIds, n_workers: int) -> np.ndarray:
    """Return a vector that depends on its document's known words and nothing else."""
    steps = model["epochs"] * (len(tokens.ids) + _TOKENS_A_CALL * len(tokens))
    if n_workers == 1 or steps < _STEPS_TO_SHARE:
        return _infer(model, tokens)
    # Processes, since gensim holds the GIL while it looks a document's words up, in every epoch.
    shares = np.array_split(np.arange(len(tokens)), min(4 * n_workers, len(tokens)))
    tasks = (delayed(_infer)(model, tokens.take(rows)[0]) for rows in shares)
    return np.concatenate(Parallel(n_workers)(tasks))


def _documents(tokens: TokenIds, vocabulary: dict[str, int], n_buckets: int) -> list[list[str]]:
    return as_stored(_safe(tokens), vocabulary, n_buckets).to_tokens()


def _safe(tokens: TokenIds) -> TokenIds:
    """Keep a user's token from being taken for gensim's padding."""
    words = (word * 2 if word == _NULL_WORD else word for word in tokens.words)
    return TokenIds(tokens.ids, tokens.offsets, np.fromiter(words, object, len(tokens.words)))


def _infer(model: Model, tokens: TokenIds) -> np.ndarray:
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
    for row, document in enumerate(_documents(tokens, model["words"], model["n_buckets"])):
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


def _mean_length(vectors: np.ndarray) -> float:
    return float(np.linalg.norm(vectors, axis=1).mean())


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
