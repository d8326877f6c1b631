import pandas as pd
import pytest

from sktext import TextCleaner
from sktext.system.extras import require_extra

NOTHING = dict.fromkeys(TextCleaner().get_params(), False)


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("strip_html", "a<br />b<b>c</b>&amp;&lt;i&gt;", "a bc&<i>"),
        ("strip_html", '<p class="x">a<script>b<c</script><!-- d --></p>', " a   "),
        (
            "strip_html",
            "1<2, a<b and c>d, <3 R&region <好书>",
            "1<2, a<b and c>d, <3 R&region <好书>",
        ),
        ("strip_urls", "见http://a.cn/b?c=1很好, or www.a.com.", "见 很好, or  ."),
        ("normalize_width", "ＡＢ１，", "AB1,"),
        ("lowercase", "AbC", "abc"),
        ("collapse_whitespace", " a\n\u3000b ", "a b"),
        ("to_simplified", "這個軟體", "这个软体"),
    ],
)
def test_each_option_alone(option, text, expected):
    assert TextCleaner(**NOTHING | {option: True}).transform([text])[0] == expected
    assert TextCleaner(**NOTHING).transform([text])[0] == text


def test_titles_stay_apart():
    cleaned = TextCleaner().transform(pd.DataFrame({"title": ["A", None], "text": ["<p>B", "C"]}))
    assert cleaned.to_dict("list") == {"title": ["a", ""], "text": ["b", "c"]}


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r"pip install \"\.\[opencc\]\""):
        require_extra("no_such_package", "opencc", "This")


def test_bare_attributes_go_and_words_after_an_address_stay():
    assert TextCleaner().transform(["<td nowrap>a</td> http://b.c/1,2,great"])[0] == "a ,great"
