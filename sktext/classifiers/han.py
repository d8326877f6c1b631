"""The hierarchical attention network."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor, nn

from sktext.base.abilities import Ability
from sktext.base.inputs import check_texts
from sktext.base.params import check_choice, check_counts, refuse
from sktext.base.state import public
from sktext.base.tokens import TokenIds, WeightedSpan, offsets_of, ragged_positions
from sktext.features.word2vec import Word2VecEmbedder
from sktext.nn.layers import RecurrentEncoder
from sktext.nn.models import AttentiveEncoder, Head, HierarchicalAttention
from sktext.preprocessing.sentences import mend_wraps, sentence_spans
from sktext.preprocessing.tokenizer import JiebaTokenizer
from sktext.system.devices import full_float32
from sktext.training.batching import BatchPlan, Parts, Sequences, prefers_blocks
from sktext.training.network import network
from sktext.training.sequence_network import Documents, SequenceClassifier

# With the default sizes, a step on a block of this many positions takes about 2 GB.
_LARGEST_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class _Sentences:
    """A row of `tokens` for each sentence. A document has at least one, even if it is empty."""

    tokens: TokenIds
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(eq=False)
class _EncodedSentences(Parts):
    sentences: Sequences

    def gather_groups(self, groups: BatchPlan) -> dict[str, Any]:
        # A vector for each distinct word, so that only ids are held for the whole batch.
        parts, width = torch.from_numpy(groups.order), groups.spans[0][2]
        return {"spans": groups.spans, **self.sentences.gather(parts, width, compact=True)}

    def gather_block(self, parts: Tensor, width: int) -> dict[str, Any]:
        return {"spans": [(0, len(parts), width)], **self.sentences.gather(parts, width)}


@public
@network
class HANClassifier(SequenceClassifier):
    """Hierarchical attention (Yang et al. 2016), which reads all of a raw text however long.

    A BiGRU and attention turn each sentence's tokens into a vector, and a second pair turns
    the sentences into the document's.

    Parameters
    ----------
    unit : {"auto", "word", "char", "mixed"}, default="auto"
        HAN-W, HAN-C or HAN-WC. "auto" is the unit of `tokenizer`, or without one "mixed".
    word_hidden_size, sentence_hidden_size : int, default=50
        GRU units in each direction, over tokens and over sentences.
    n_layers : int, default=1
        Stacked layers in each GRU.
    max_sentence_length : int, default=100
        A sentence of more characters is split. Nothing is dropped.
    embedder : Word2VecEmbedder, "auto" or None, default="auto"
        Start from its vectors, pretrained or learnt from the training sentences. "auto" learns
        them, as wide as `embedding_dim`. None starts at random, as the papers do, and overfits.
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}

    See Also
    --------
    TSOHHANClassifier : Sets it against a model of the titles.
    BertChunkClassifier : Reads long texts through a pretrained encoder.

    Examples
    --------
    >>> from sktext import HANClassifier
    >>> model = HANClassifier(random_state=0).fit(["到了。很好吃。", "到了。太难吃。"], [1, 0])
    >>> [(s.text, s.start, s.end) for s in model.attention(["到了。很好吃。"])[0]]
    [('到了。', 0, 3), ('很好吃。', 3, 7)]
    """

    unit: str = "auto"
    word_hidden_size: int = 50
    sentence_hidden_size: int = 50
    n_layers: int = 1
    max_sentence_length: int = 100
    embedder: Any = "auto"
    dropout: float = 0.3
    embedding_dropout: float = 0.3
    token_dropout: float = 0.3
    # It cuts nothing off, and takes no document vectors.
    max_length: None = field(default=None, init=False)
    fusion: str = field(default="row", init=False)

    __metadata_request__fit = {"unlabelled": True}  # noqa: RUF012

    @property
    def _abilities(self) -> Ability:  # type: ignore[override]
        learns = Ability.LEARNS_UNLABELLED if self.embedder == "auto" else Ability.NONE
        return super()._abilities | Ability.ATTENTION | learns

    def build_layers(self, input_size: int) -> list[nn.Module]:
        """Return the level that reads a sentence's tokens, and the one that reads the sentences."""
        options: Any = {"cell": nn.GRU, "n_layers": self.n_layers, "dropout": self.dropout}
        levels: list[nn.Module] = []
        for hidden_size in (self.word_hidden_size, self.sentence_hidden_size):
            encoder = RecurrentEncoder(input_size, hidden_size, **options)
            levels.append(AttentiveEncoder(encoder, self.dropout))
            input_size = encoder.output_size
        return levels

    def build_module(self) -> nn.Module:
        embedding = self._build_embedding()
        levels: Any = self.build_layers(embedding.output_size)
        head = Head(levels[1].output_size, len(self.classes_), self.dense_size, dropout=0.0)
        return HierarchicalAttention(embedding, levels[0], levels[1], head)

    def _reads_long_texts(self) -> bool:
        return True

    def attention(self, X: Any) -> list[list[WeightedSpan]]:
        """Return each text's sentences with their attention weights, which sum to 1.

        Each has ``text``, ``start``, ``end``, ``weight`` and ``tokens``. Its tokens have the same
        fields, and their weights also sum to 1. Positions are in the original text (for a
        DataFrame, the title, a line break and the text).
        """
        self.check_is_fitted()
        texts = check_texts(X)
        inputs = self._encode(self._read(texts, fitting=False), self._move_to_device())
        return [self._attend(text, inputs, row) for row, text in enumerate(texts)]

    def _attend(self, text: str, inputs: Parts, row: int) -> list[WeightedSpan]:
        batch = inputs.as_groups(np.array([row]))
        with torch.no_grad(), full_float32(self.device_):
            weights, token_weights = self.module_.attention(**batch)
        sentences = []
        spans = sentence_spans(text, self.max_sentence_length_)
        for (start, end), part, weight in zip(spans, batch["grid"][0], weights[0], strict=False):
            located = self.tokenizer_.locate(mend_wraps(text[start:end]))
            tokens = tuple(
                WeightedSpan(text[start + a : start + b], start + a, start + b, share)
                for (_, a, b), share in zip(located, token_weights[part].tolist(), strict=False)
            )
            sentences.append(WeightedSpan(text[start:end], start, end, float(weight), tokens))
        return sentences

    def _check_params(self) -> None:
        super()._check_params()
        check_choice(self, "unit", ("auto", "word", "char", "mixed"))
        check_counts(self, "word_hidden_size", "sentence_hidden_size")
        check_counts(self, "n_layers", "max_sentence_length")
        if not isinstance(self.tokenizer, JiebaTokenizer | None):
            raise refuse(self, "tokenizer", "None or a JiebaTokenizer")
        if self.embedder != "auto" and not isinstance(self.embedder, Word2VecEmbedder | None):
            raise refuse(self, "embedder", "'auto', None or a Word2VecEmbedder")

    def _read(self, X: Any, *, fitting: bool) -> _Sentences:
        texts = check_texts(X)
        if fitting:
            tokenizer = JiebaTokenizer("mixed") if self.tokenizer is None else clone(self.tokenizer)
            unit = tokenizer.unit if self.unit == "auto" else self.unit
            self.tokenizer_ = tokenizer.set_params(unit=unit).fit(texts)
            self.max_sentence_length_ = self.max_sentence_length
        documents = [
            [mend_wraps(text[a:b]) for a, b in sentence_spans(text, self.max_sentence_length_)]
            or [""]
            for text in texts
        ]
        tokens = self.tokenizer_.transform([sentence for d in documents for sentence in d])
        counts = np.array([len(document) for document in documents], dtype=np.int64)
        return _Sentences(TokenIds.from_tokens(tokens), offsets_of(counts))

    def _contents(self, documents: _Sentences) -> Iterable[bytes]:
        bounds = documents.tokens.offsets[documents.offsets].tolist()
        return (documents.tokens.ids[start:end].tobytes() for start, end in pairwise(bounds))

    def _take(self, documents: _Sentences, rows: np.ndarray) -> _Sentences:
        counts = np.diff(documents.offsets)[rows]
        tokens, _ = documents.tokens.take(ragged_positions(documents.offsets[rows], counts))
        return _Sentences(tokens, offsets_of(counts))

    def _learn_inputs(self, documents: _Sentences) -> None:
        # A vocabulary goes by how many texts hold a word, not how many sentences.
        texts = replace(documents.tokens, offsets=documents.tokens.offsets[documents.offsets])
        self.embedder_ = None
        if self.embedder is not None:
            embedder = self._default_embedder() if self.embedder == "auto" else clone(self.embedder)
            if embedder.random_state is None:
                # Never at random, so that a fit can go on from another's weights.
                embedder.set_params(random_state=self.random_state or 0)
            if embedder.tokenizer is None:
                embedder.set_params(tokenizer=self.tokenizer_)
            self.embedder_ = embedder.fit(texts, unlabelled=vars(self).get("_live_unlabelled"))
        self._learn_tokens(self._embed(texts))

    def _default_embedder(self) -> Word2VecEmbedder:
        embedder = Word2VecEmbedder(min_count=self.min_count, max_vocabulary=self.max_vocabulary)
        if self.embedding_dim != "auto":
            embedder.set_params(vector_size=self.embedding_dim)
        return embedder

    def _embed(self, tokens: TokenIds) -> Documents:
        return tokens if self.embedder_ is None else self.embedder_.transform(tokens)

    def _encode(self, documents: _Sentences, device: torch.device) -> _EncodedSentences:
        sentences = self._encode_tokens(self._embed(documents.tokens), device)
        largest = _LARGEST_BLOCK if prefers_blocks(device) and sentences.is_resident else 0
        return _EncodedSentences(device, documents.offsets, sentences.lengths, largest, sentences)
