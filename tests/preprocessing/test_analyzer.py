import pytest

from sktext import TextAnalyzer, Word2VecEmbedder

TEXTS = ["面条 is good", ""]


@pytest.mark.parametrize(
    ("unit", "limit", "expected"),
    [
        ("words", None, ["面条", "is", "good"]),
        ("words", -2, ["is", "good"]),
        ("letters", 5, ["面", "条", " ", "i", "s"]),
        ("mixed", 4, ["面条", "面", "条", "is"]),
    ],
)
def test_units_and_limits(unit, limit, expected):
    assert TextAnalyzer(unit, limit).fit_transform(TEXTS).to_tokens() == [expected, []]


def test_texts_are_cut_by_characters():
    assert TextAnalyzer("texts", 2).fit_transform(TEXTS) == ["面条", ""]
    assert TextAnalyzer("texts", -4).fit_transform(TEXTS) == ["good", ""]


def test_embedded_documents_keep_their_vectors():
    embedded = Word2VecEmbedder(8, epochs=1).fit_transform(TEXTS)
    cut = TextAnalyzer(limit=1).fit_transform(embedded)
    assert cut.tokens.to_tokens() == [["面条"], []] and cut.shape == embedded.shape
    with pytest.raises(ValueError, match="Put it before"):
        TextAnalyzer("letters").fit_transform(embedded)
