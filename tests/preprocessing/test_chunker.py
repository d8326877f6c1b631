import pytest
from hypothesis import given
from hypothesis import strategies as st

from sktext import TextChunker


def test_defaults_come_from_the_corpus():
    texts = ["一二三四五六七八九。" * 120] * 30
    chunker = TextChunker(n_chunks="auto").fit(texts)
    assert (chunker.piece_length_, chunker.pieces_per_chunk_, chunker.n_chunks_) == (10, 51, 3)


def test_the_paper_repeats_pieces_and_keeps_the_partial_one():
    chunks = TextChunker(3, 2, 2, padding="repeat").fit_transform(["一二三四", "一", ""])
    assert chunks.tolist() == [["一二三四", "一二三四"], ["一一", "一一"], []]


def test_a_fixed_number_of_chunks_warns_when_text_is_lost():
    chunker = TextChunker(2, 1, 2).fit(["一"])
    assert chunker.transform(["一二三四"])[0] == ["一二", "三四"]
    with pytest.warns(UserWarning, match="cuts off 20.0%"):
        assert chunker.transform(["一二三四五"])[0] == ["一二", "三四"]


def test_an_english_word_is_not_broken():
    assert TextChunker(8, 1).fit_transform(["one seven two"])[0] == ["one ", "seven ", "two"]


def test_chunks_over_the_limit_are_refused():
    with pytest.raises(ValueError, match="max_characters=510"):
        TextChunker(100, 6).fit(["text"])


@given(st.text(st.characters() | st.sampled_from("ab 。")), st.integers(1, 12))
def test_by_default_nothing_is_lost_and_every_chunk_fits(text, limit):
    chunks = TextChunker(max_characters=limit).fit_transform([text])[0]
    assert "".join(chunks) == text
    assert all(0 < len(chunk) <= limit for chunk in chunks)
