"""HAN and chunked BERT read everything."""

import numpy as np
import pytest
import torch

from sktext import BertChunkClassifier, HANClassifier, JiebaTokenizer, Word2VecEmbedder
from sktext.nn import models
from sktext.nn.randomness import seed_dropout
from sktext.training.batching import Parts
from tests.support import FILLER, assert_same, make_corpus, make_small, shrink

TEXTS, LABELS = make_corpus()
BOTH = pytest.mark.parametrize("cls", [HANClassifier, BertChunkClassifier])
CLUES = ["足球比赛。", "银行股票。"]


def filler(rng, n_sentences):
    return "".join("".join(rng.choice(FILLER[:5], 4)) + "。" for _ in range(n_sentences))


def needle_task(n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 2
    return [filler(rng, 12) + CLUES[n] + filler(rng, rng.integers(3)) for n in labels], labels


@BOTH
def test_a_late_clue_decides(cls, encoder_folder):
    model = make_small(cls, encoder_folder, max_epochs=15, lr=0.01, n_filters=32, dropout=0.1)
    texts, labels = needle_task(20, seed=1)
    assert model.fit(*needle_task(100, seed=0)).score(texts, labels) >= 0.95
    long_text = filler(np.random.default_rng(0), 600)
    assert not np.allclose(*model.predict_proba([long_text + clue for clue in CLUES]), atol=1e-6)


@BOTH
def test_groups_and_recomputation_change_no_gradient(cls, encoder_folder, monkeypatch):
    model = make_small(cls, encoder_folder, max_epochs=1, n_layers=2).fit(TEXTS, LABELS)
    texts = ["".join(TEXTS[:9]), TEXTS[9], ""]
    expected = model.predict_proba(texts)
    monkeypatch.setattr(Parts, "tokens_per_group", 16)
    assert_same(model.predict_proba(texts), expected)

    batch, _ = next(model.get_iterator(model.get_dataset(texts)))
    gradients = []
    for n_kept in (1_000, 1):
        monkeypatch.setattr(models, "_GROUPS_TO_KEEP", n_kept)
        seed_dropout(model.module_.train(), torch.Generator().manual_seed(0))
        loss = model.module_(**batch).square().sum()
        gradients.append(torch.autograd.grad(loss, list(model.module_.parameters())))
    torch.testing.assert_close(*gradients)


def test_han_is_two_levels_of_gru_and_attention():
    model = make_small(HANClassifier).set_params(embedder=None).fit(TEXTS, LABELS)
    module, sentences = model.module_, ["足球比赛。", "今天我们觉得好吃。", "bank"]

    def attend(level, x):
        states = level.encoder(x[None], torch.ones(1, len(x), dtype=torch.bool))[0]
        weights = level.pooler.context(level.pooler.project(states).tanh())[:, 0].softmax(0)
        return weights @ states, weights

    def embed(tokens):
        ids = torch.tensor([model.vocabulary_.get(token, 0) for token in tokens])
        return module.embedding(
            ids, torch.arange(len(ids))[None], torch.tensor([len(ids)])
        ).dense()[0]

    with torch.no_grad():
        lower = [
            attend(module.sentence_level, embed(t)) for t in model.tokenizer_.transform(sentences)
        ]
        vector, weights = attend(module.document_level, torch.stack([v for v, _ in lower]))
        assert_same(model.predict_proba(["".join(sentences)])[0], module.head(vector).softmax(0))
    (found,) = model.attention(["".join(sentences)])
    assert_same([sentence.weight for sentence in found], weights)
    for sentence, (_, token_weights) in zip(found, lower, strict=True):
        assert_same([token.weight for token in sentence.tokens], token_weights)


def test_attention_points_into_the_original_text():
    tokenizer = JiebaTokenizer(stop_words=["the"], drop_punctuation=True)
    model = make_small(HANClassifier, tokenizer=tokenizer).fit(TEXTS, LABELS)
    text = "  The ＧＯＡＬ!\n\n" + "今天" * 10 + "足\n球。……"
    found, nothing = model.attention([text, ""])
    assert nothing == []
    assert [token.text for token in found[0].tokens] == ["ＧＯＡＬ"]
    assert found[1].tokens[-1].text == "足\n球"
    for span in [*found, *found[0].tokens, *found[1].tokens]:
        assert text[span.start : span.end] == span.text


@pytest.mark.parametrize(
    ("unit", "present", "absent"), [("word", "足球", "足"), ("char", "足", "足球")]
)
def test_units(unit, present, absent):
    vocabulary = make_small(HANClassifier, unit=unit, max_epochs=1).fit(TEXTS, LABELS).vocabulary_
    assert present in vocabulary and absent not in vocabulary


def test_han_can_start_from_word_vectors():
    model = shrink(HANClassifier(embedder=Word2VecEmbedder(), tune_embeddings=False), max_epochs=9)
    assert model.fit(*make_corpus(450)).score(TEXTS, LABELS) > 0.8
    assert model.module_.embedding.table is None


def test_han_learns_its_vectors_unless_told_to_start_at_random():
    model = make_small(HANClassifier, max_epochs=1, embedding_dim=7, max_vocabulary=9)
    assert model.fit(TEXTS, LABELS).embedder_.vectors_.shape == (9, 7)
    assert model.set_params(embedder=None).fit(TEXTS, LABELS).embedder_ is None
    with pytest.raises(ValueError, match="while embedder is None or 'auto'"):
        HANClassifier().set_params(embedder__window=3)
