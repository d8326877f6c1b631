"""Word vectors: trained by gensim, read from a file, or made by a pretrained encoder."""

import io
import os
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.embedded import EmbeddedDocuments
from sktext.base.params import (
    check_choice,
    check_flags,
    count_workers,
    draw_seed,
    refuse,
    warn_if_set,
)
from sktext.base.state import public
from sktext.base.tokens import TokenIds, index_words
from sktext.compose.nesting import usable_unlabelled
from sktext.features.base import GensimTransformer, count_epochs, pieces
from sktext.features.vocabulary import as_stored, choose_words, is_bucket
from sktext.preprocessing.tokenizer import read_tokens
from sktext.system.messages import warn

_LOW_COVERAGE = 0.7
_TOKENS_TO_TRAIN_TOO = 100_000


@public
@dataclass(eq=False, repr=False)
class Word2VecEmbedder(GensimTransformer):
    """Give each token a vector, and return `EmbeddedDocuments`.

    Parameters
    ----------
    vector_size : int, default=100
        The width of the vectors.
    algorithm : {"skip-gram", "cbow"}, default="skip-gram"
        Predict the context from the word, or the word from its context.
    window : int, default=5
        How many tokens on each side are a word's context.
    min_count : int or "auto", default="auto"
        Rarer words get no vector. "auto" is 2, or 1 in a corpus of under 500,000 tokens.
        A word of a single text is never stored: at 1 it has a hash bucket, and above 1 nothing.
    max_vocabulary : int, optional
        Keep this many words: the most frequent, or the first of the pretrained ones.
    epochs : int or "auto", default="auto"
        Passes over the text. "auto" is between 3 and 30: more for a smaller corpus.
    negative : int, default=5
        Negative samples for each word.
    sample : float, default=0.001
        The share of the corpus above which a word is skipped at random; 0 skips none.
    pretrained : path or gensim KeyedVectors, optional
        Use these vectors and train nothing. The file is word2vec or GloVe text, word2vec
        binary (any of them compressed or not), or gensim's ``.kv``. The fitted embedder keeps
        the vectors, and needs the file no more.
    encoder : str, path or BertEmbedder, optional
        Make the vectors with a sentence encoder: "auto", a name or a folder. It reads the corpus's
        words and 20,000 common ones, each alone, and PCA brings them to `vector_size`. In a corpus
        of over 100,000 tokens, as many trained columns follow. The fitted embedder needs the
        encoder no more. It needs the extra ``bert``.
    binary : bool, optional
        Whether the file is binary. By default it is if its name has ``.bin``.
    pooling : {"mean", "sum"}, default="mean"
        How a document's vectors become one row for an estimator that takes a matrix.
    tokenizer : transformer, optional
        Cuts raw texts. None is a default `JiebaTokenizer`.
    n_jobs : int, optional
        Training threads; -1 is all cores. A seed repeats its result only with one.
    random_state : int or RandomState, optional
        Seeds the training.

    Attributes
    ----------
    vocabulary_ : dict from str to int
        Each word's row in `vectors_`. A bucket has a name such as ``<rare 12>``.
    vectors_ : ndarray of shape (n_words, width)
    coverage_ : float
        The share of the training tokens that have a vector.

    See Also
    --------
    EmbeddedDocuments : What it returns.
    TfidfWeighter : Weighs each token's vector.
    LDATopics : Adds topics to each document.

    Examples
    --------
    >>> from sktext import Word2VecEmbedder
    >>> Word2VecEmbedder(vector_size=16).fit_transform(["送餐很快", "送餐太慢"])
    <EmbeddedDocuments: 2 documents, 16 features>
    """

    vector_size: int = 100
    _: KW_ONLY
    algorithm: str = "skip-gram"
    pretrained: Any = None
    encoder: Any = None
    binary: bool | None = None
    pooling: str = "mean"

    def fit(self, X: Any, y: Any = None, unlabelled: Any = None) -> Self:
        """Train the vectors, also on any `unlabelled` documents; or read the pretrained ones."""
        self.fit_transform(X, unlabelled=unlabelled)
        return self

    def fit_transform(self, X: Any, y: Any = None, unlabelled: Any = None) -> EmbeddedDocuments:
        """Fit and transform, reading the documents once."""
        tokenizer, tokens, corpus = self._read_corpus(X, usable_unlabelled(self, unlabelled))
        if self.encoder is not None:
            (words, vectors), self.n_buckets_ = self._distil(corpus), 0
        elif self.pretrained is None:
            counts, self.n_buckets_ = choose_words(corpus, self.min_count, self.max_vocabulary)
            words, vectors = self._train(as_stored(corpus, counts, self.n_buckets_), counts)
        else:
            words, vectors = self._read_pretrained()
            self.n_buckets_ = 0
        self.tokenizer_, self.vocabulary_, self.vectors_ = tokenizer, index_words(words), vectors
        documents = self._embed(tokens)
        covered = tokens.word_counts()[documents.vector_rows >= 0].sum()
        self.coverage_ = float(covered / max(len(tokens.ids), 1))
        if self.pretrained is not None and self.coverage_ < _LOW_COVERAGE:
            warn(
                f"Only {self.coverage_:.0%} of the tokens have a pretrained vector. Check that "
                "the vectors match the tokenizer: its language, letter case and unit (words or "
                "characters)."
            )
        return documents

    def transform(self, X: Any) -> EmbeddedDocuments:
        """Look up each token's vector. Tokens without one are kept, and pool to nothing."""
        check_is_fitted(self)
        return self._embed(read_tokens(X, self.tokenizer_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the pooled columns."""
        check_is_fitted(self)
        return np.array([f"w2v{column}" for column in range(self.vectors_.shape[1])], dtype=object)

    def _check_params(self) -> None:
        super()._check_params()
        check_choice(self, "algorithm", ("skip-gram", "cbow"))
        check_choice(self, "pooling", ("mean", "sum"))
        if not (
            isinstance(self.encoder, str | os.PathLike | None) or hasattr(self.encoder, "embed")
        ):
            raise refuse(self, "encoder", "None, 'auto', a name, a folder or a BertEmbedder")
        if self.encoder is not None and self.pretrained is not None:
            raise refuse(self, "encoder", "None if there are pretrained vectors")
        if self.binary is not None:
            check_flags(self, "binary")

    @property
    def _abilities(self) -> Ability:
        learns = Ability.LEARNS_VECTORS | Ability.LEARNS_UNLABELLED
        return Ability.UNSUPERVISED | (learns if self.pretrained is None else Ability.NONE)

    def _read_pretrained(self) -> tuple[list[str], np.ndarray]:
        source, limit = self.pretrained, self.max_vocabulary
        if isinstance(source, str | os.PathLike):
            words, vectors = _load_file(Path(source), self.binary, limit)
        else:
            words, vectors = _read_keyed_vectors(source, limit)
        if not (vectors.size and np.isfinite(vectors).all()):
            raise ValueError("The pretrained vectors are empty, or hold NaN. Check their file.")
        unused = ["algorithm", "window", "min_count", "epochs", "negative", "sample"]
        if self.vector_size != vectors.shape[1]:
            unused.insert(0, "vector_size")
        warn_if_set(self, unused, "on pretrained vectors")
        return words, vectors

    def _distil(self, corpus: TokenIds) -> tuple[list[str], np.ndarray]:
        """A word of a single text gets a vector only if it is a common one, as it would anyway."""
        from sktext.encoders.words import embed_words

        counts, n_buckets = choose_words(corpus, self.min_count, self.max_vocabulary)
        own = [word for word in counts if not is_bucket(word)]
        sample = corpus.take(np.arange(len(corpus))[:: -(-len(corpus) // 1_000)], 200)[0]
        texts = [" ".join(tokens) for tokens in sample.to_tokens()]
        words, vectors = embed_words(
            self.encoder, texts, own, self.max_vocabulary, self.vector_size
        )
        if len(corpus.ids) < _TOKENS_TO_TRAIN_TOO:
            return words, vectors
        # So much text knows things of its words that the encoder does not.
        known, trained = self._train(as_stored(corpus, counts, n_buckets), counts)
        trained, rows = trained - trained.mean(axis=0), pd.Index(known).get_indexer(words)
        trained = trained[rows] * (rows >= 0)[:, None] * (vectors.std() / trained.std())
        return words, np.hstack([vectors, trained])

    def _train(self, tokens: TokenIds, counts: dict[str, int]) -> tuple[list[str], np.ndarray]:
        from gensim.models import Word2Vec

        epochs = count_epochs(self.epochs, tokens, budget=10_000_000, fewest=3, most=30)
        model = Word2Vec(
            vector_size=self.vector_size,
            sg=int(self.algorithm == "skip-gram"),
            window=self.window,
            min_count=1,
            negative=self.negative,
            sample=self.sample,
            workers=count_workers(self),
            seed=draw_seed(self.random_state),
        )
        model.build_vocab_from_freq(counts)
        sentences = [piece for document in tokens.to_tokens() for piece in pieces(document)]
        # A file sorted by label would leave the vectors leaning towards its last class.
        np.random.default_rng(model.seed).shuffle(sentences)
        model.train(sentences, total_words=len(tokens.ids), epochs=epochs)
        return model.wv.index_to_key, model.wv.vectors

    def _embed(self, tokens: TokenIds) -> EmbeddedDocuments:
        rows = as_stored(tokens, self.vocabulary_, self.n_buckets_).look_up(self.vocabulary_)
        return EmbeddedDocuments(tokens, self.vectors_, rows, self.pooling)


def _read_keyed_vectors(source: Any, limit: int | None) -> tuple[list[str], np.ndarray]:
    source = getattr(source, "wv", source)
    if not hasattr(source, "index_to_key"):
        raise ValueError(
            "pretrained must be the path of a word2vec, GloVe or .kv file, or gensim's "
            f"KeyedVectors; got {type(source).__name__}."
        )
    # gensim leaves a gap for each word that a file repeats.
    rows = [row for row, word in enumerate(source.index_to_key[:limit]) if word is not None]
    return [str(source.index_to_key[row]) for row in rows], source.vectors[rows].astype(np.float32)


def _load_file(path: Path, binary: bool | None, limit: int | None) -> tuple[list[str], np.ndarray]:
    from gensim.models import KeyedVectors
    from gensim.utils import open as open_compressed

    if not path.is_file():
        raise ValueError(f"pretrained={str(path)!r} is not a file. Check the path.")
    if path.suffix == ".kv":
        return _read_keyed_vectors(KeyedVectors.load(str(path)), limit)
    if binary is None:
        binary = ".bin" in path.suffixes
    try:
        if not binary:
            stream = open_compressed(str(path), "rb")
            with io.TextIOWrapper(stream, "utf-8-sig", "replace", "\n") as file:
                return _parse_text(file, limit)
        loaded = KeyedVectors.load_word2vec_format(
            str(path), binary=True, limit=limit, unicode_errors="replace"
        )
        return _read_keyed_vectors(loaded, limit)
    except (ValueError, EOFError, NotImplementedError) as error:
        raise ValueError(
            f"{path} is not a whole {'binary' if binary else 'text'} file of word vectors "
            f"({str(error)[:80]!r}). If it is in the other format, set binary={not binary}."
        ) from error


def _parse_text(file: io.TextIOBase, limit: int | None) -> tuple[list[str], np.ndarray]:
    """Read word2vec's or GloVe's text, where gensim would refuse a word that holds a space."""
    lines = (line.rstrip() for line in file if line.strip())
    first = next(lines, "")
    fields = first.split(" ")
    has_header = len(fields) == 2 and all(field.isdecimal() for field in fields)
    n_words, width = map(int, fields) if has_header else (0, len(fields) - 1)
    vectors: dict[str, np.ndarray] = {}
    n_read = 0
    for line in islice(lines if has_header else chain([first], lines), limit):
        word, *numbers = line.rsplit(" ", width)
        vectors.setdefault(word, np.array(numbers, dtype=np.float32))
        n_read += 1
    if n_read < min(n_words, limit or n_words) or not width:
        raise ValueError(f"it ends after {n_read} words")
    return list(vectors), np.stack(list(vectors.values()))
