"""Paragraph vectors: trained by gensim, kept as plain arrays, and inferred repeatably."""

from collections.abc import Sequence
from hashlib import blake2b
from types import SimpleNamespace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from sktext.base.tokens import TokenIds, index_words
from sktext.features.training_text import count_chosen_words, pieces

# A trained model is a dict of plain data: gensim's own objects never reach a saved file.
Model = dict[str, Any]

_LAST_RATE = 0.0001
_NULL_WORD = "\0"


def train_model(
    tokens: TokenIds, algorithm: str, settings: dict[str, Any], seed: int, n_workers: int
) -> Model:
    """Train "dbow", "dm" (the context averaged) or "dm-concat" (the context concatenated)."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    counts = count_chosen_words(tokens, settings["min_count"], settings["max_vocabulary"])
    counts = {_safe(word): count for word, count in counts.items()}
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
        for row, document in enumerate(_documents(tokens))
        for piece in pieces(document)
    ]
    # A file sorted by label would leave the weights leaning towards its last class.
    np.random.default_rng(seed).shuffle(documents)
    model.train(documents, total_words=len(tokens.ids), epochs=settings["epochs"])
    return {
        "algorithm": algorithm,
        "words": index_words(model.wv.index_to_key),
        # Pure DBOW never reads its word vectors.
        "word_vectors": model.wv.vectors[: 1 if algorithm == "dbow" else None].copy(),
        "output_weights": model.syn1neg,
        "noise_table": model.cum_table,
        "keep_thresholds": model.wv.expandos["sample_int"],
        **{name: settings[name] for name in ("window", "negative", "sample", "epochs", "lr")},
    }


def infer_vectors(model: Model, tokens: TokenIds, n_workers: int) -> np.ndarray:
    """Return a vector that depends on its document's known words and nothing else."""
    documents = _documents(tokens)
    size = max(-(-len(documents) // (4 * n_workers)), 1)
    # gensim's loops release the GIL.
    parts = Parallel(n_workers, backend="threading")(
        delayed(_infer)(model, documents[start : start + size])
        for start in range(0, max(len(documents), 1), size)
    )
    return np.concatenate(parts)


def _documents(tokens: TokenIds) -> list[list[str]]:
    words = np.fromiter(map(_safe, tokens.words), object, len(tokens.words))
    return TokenIds(tokens.ids, tokens.offsets, words).to_tokens()


def _safe(word: str) -> str:
    """Keep a user's token from being taken for gensim's padding."""
    return word * 2 if word == _NULL_WORD else word


def _infer(model: Model, documents: Sequence[list[str]]) -> np.ndarray:
    from gensim.models import doc2vec_inner

    step = {
        "dbow": doc2vec_inner.train_document_dbow,
        "dm": doc2vec_inner.train_document_dm,
        "dm-concat": doc2vec_inner.train_document_dm_concat,
    }[model["algorithm"]]
    frozen = _frozen_model(model)
    size = model["word_vectors"].shape[1]
    rates = np.linspace(model["lr"], _LAST_RATE, model["epochs"]).tolist()
    vectors = np.zeros((len(documents), size), np.float32)
    vector = np.zeros((1, size), np.float32)
    work, hidden = np.zeros((2, frozen.layer1_size), np.float32)
    fixed = {"work": work, "learn_words": False, "learn_hidden": False, "doctag_vectors": vector}
    if model["algorithm"] != "dbow":
        fixed["neu1"] = hidden
    for row, document in enumerate(documents):
        if not (known := list(filter(model["words"].__contains__, document))):
            continue
        digest = blake2b("\n".join(known).encode(errors="surrogatepass"), digest_size=4).digest()
        frozen.random.seed(int.from_bytes(digest))
        vector[0] = (frozen.random.random_sample(size) - 0.5) / size
        parts = list(pieces(known))
        for rate in rates:
            for part in parts:
                step(frozen, part, [0], rate, **fixed)
        vectors[row] = vector[0]
    return vectors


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
