import pytest
from hypothesis import given
from hypothesis import strategies as st

from sktext import split_sentences
from sktext.preprocessing.sentences import mend_wraps, sentence_spans


@pytest.mark.parametrize(
    "marked",
    [
        "他说：“好！”|我走了。|真的吗？！|是……|对",
        "增长了3.5%，达到１．５亿。|见example.com。",
        'He said "Stop." |Then he left! |"Really?" she asked.',
        "Dr. J. K. Li joined the U.S. Army, e.g. in Jan. 1990. |It was cold.",
        "We sell pens, ink, etc. |They sell tea, etc. and more.",
        "I don't. |It is Bob's. |Ask him.",
        "太好了!|5星",
        "a fine film . |it drags , though .",
        "Steps:\n|1. Mix it.\n|2. Bake it.",
        "标题\n|正文第一句。|第二句",
        "One paragraph\r\n\r\n|and another",
    ],
)
def test_boundaries(marked):
    assert split_sentences(marked.replace("|", "")) == [part.strip() for part in marked.split("|")]


def test_lines_wrapped_at_a_margin_are_joined():
    sentence = "随着计算机技术的发展和互联网的普及" * 4 + "。"
    lines = [sentence[start : start + 22] for start in range(0, len(sentence), 22)]
    assert split_sentences("论文标题\r\n　　" + "\r\n".join(lines)) == ["论文标题", sentence]
    assert len(mend_wraps("计算\r\n机")) == 5

    english = "The committee said that it would raise the\nrate again before the end of the year."
    assert split_sentences(english) == [english]
    ragged = (
        "The committee said that it would\nunconditionally raise the rate before the year ends."
    )
    assert split_sentences(ragged) == [ragged]
    assert split_sentences("长" * 22 + "\n1998年。") == ["长" * 22 + "1998年。"]


def test_an_overlong_sentence_is_split_at_a_pause_and_never_dropped():
    assert split_sentences("一二三四，五六七八九", max_length=6) == ["一二三四，", "五六七八九"]
    assert split_sentences("哈" * 450) == ["哈" * 200, "哈" * 200, "哈" * 50]
    assert split_sentences(" \n ") == []


@given(st.text(st.characters() | st.sampled_from("好。. \n\r”!")), st.integers(1, 20))
def test_spans_cover_everything_but_white_space(text, limit):
    spans = sentence_spans(text, limit)
    assert all(0 < end - start <= limit for start, end in spans)
    assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
