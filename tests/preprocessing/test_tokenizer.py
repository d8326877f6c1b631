import copy
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sktext import JiebaTokenizer
from sktext.base.normalize import fold_width
from sktext.preprocessing import segmenter
from sktext.system.extras import import_quietly
from tests.support import make_corpus

ENGINES = pytest.mark.parametrize("engine", ["rjieba", "jieba"])
USER_WORDS = ["石墨烯电池", "machine learning", "马丁·路德", "A*算法", "crème brûlée", "ＧＰＴ-4"]


def cut(text, **params):
    return JiebaTokenizer(**params).fit_transform([text])[0]


@ENGINES
@pytest.mark.parametrize(
    "expected",
    [
        "我 爱 北京 天安门",
        "买 了 t恤 和 a股",
        "他 来到 了 网易 杭研 大厦",
        "café|don't|3.5|1,000|привет|हिन्दी|c++",
        "好|👨‍👩‍👧|👍🏽|🇨🇳|❤️|𠮷",
    ],
)
def test_words_stay_whole(expected, engine):
    text = expected.replace(" ", "").replace("|", " ")
    assert cut(text, engine=engine) == expected.replace("|", " ").split()


def test_width_case_and_invisible_characters_are_normalised():
    assert cut("\ufeffＧＯＯＤ，Ｔ恤\u3000don’t\x00sto\u200bp\ud800") == [
        "good",
        ",",
        "t恤",
        "don't",
        "stop",
    ]
    assert cut("Good T恤", lowercase=False) == ["Good", "T恤"]


def test_units():
    assert cut("服务good", unit="char") == ["服", "务", "good"]
    assert cut("服务好good", unit="mixed") == ["服务", "服", "务", "好", "good"]
    assert cut("我们的服务", unit="char", stop_words=["我们", "的"]) == ["服", "务"]


@pytest.mark.parametrize("unit", ["word", "char"])
def test_spaces_are_kept_only_beside_chinese(unit):
    tokens = cut("好  a b  好\u3000好\n好", unit=unit, keep_spaces=True)
    assert tokens == ["好", " ", "a", "b", " ", "好", " ", "好", "好"]


def test_filters():
    text = "哎呀，他非常喜欢3.5元的Running shoes😀!"
    assert {",", "!"} == set(cut(text)) - set(cut(text, drop_punctuation=True))
    assert {"3.5"} == set(cut(text)) - set(cut(text, drop_digits=True))
    assert {"哎呀", "非常"} == set(cut(text)) - set(cut(text, drop_pos=["e", "d"]))
    assert cut("Running ponies is s 跑步", stem=True) == ["run", "poni", "is", "s", "跑步"]


def test_builtin_stop_words_keep_negations_and_verdicts():
    kept = ["不", "没", "无", "没有", "not", "no", "never", "don't", "good", "好"]
    assert cut(" ".join([*kept, "的", "The"]), stop_words="builtin", lowercase=False) == kept


@ENGINES
@pytest.mark.parametrize("word", USER_WORDS)
def test_each_user_word_is_one_token(word, engine):
    tokens = cut(f"他说{word}很好", user_words=USER_WORDS, engine=engine)
    assert word.lower().replace("ｇｐｔ", "gpt") in tokens


def test_a_user_word_does_not_match_inside_a_latin_word():
    assert cut("cart art", user_words=["art"]) == ["cart", "art"]


@ENGINES
def test_dictionary_file_as_windows_saves_it(engine, tmp_path):
    file = tmp_path / "words.txt"
    file.write_bytes(
        "\ufeff石墨烯电池 2 nz\r\n\r\nmachine learning\r\n杭研 0\r\n云原生 d\r\n".encode()
    )
    tokenizer = JiebaTokenizer(user_words=file, drop_pos=["d"], engine=engine).fit([])
    file.unlink()
    tokens = copy.deepcopy(tokenizer).transform(["石墨烯电池,杭研,machine  learning,云原生"])[0]
    assert tokens == ["石墨烯电池", ",", "杭", "研", ",", "machine learning", ","]


def test_word_files_that_cannot_be_read_are_explained(tmp_path):
    (tmp_path / "gbk.txt").write_bytes("我们".encode("gbk"))
    with pytest.raises(ValueError, match="not UTF-8"):
        cut("", stop_words=tmp_path / "gbk.txt")
    with pytest.raises(ValueError, match="'english' is not a file"):
        cut("", stop_words="english")


def test_tokenizers_and_plain_jieba_leave_each_other_alone(monkeypatch, tmp_path):
    jieba = import_quietly("jieba")
    (tmp_path / "words.txt").write_text("杭研 0\n", encoding="utf-8")
    cut("杭研", user_words=tmp_path / "words.txt", engine="jieba")
    assert not jieba.finalseg.Force_Split_Words
    monkeypatch.setattr(jieba.finalseg, "Force_Split_Words", {"杭研"})
    assert "杭研" in cut("网易杭研大厦", engine="jieba")
    cut("石墨烯电池", user_words=USER_WORDS)
    assert len(cut("石墨烯电池")) > 1


def test_the_engines_agree():
    texts = [text.replace(" ", "") for text in make_corpus(200)[0]] + [
        "小明硕士毕业于中科院x-ray所"
    ]
    first, second = (JiebaTokenizer(engine=e).fit_transform(texts) for e in ("jieba", "rjieba"))
    assert first.tolist() == second.tolist()


def test_the_engine_never_sees_an_unbounded_run():
    runs = []
    cutter = segmenter.Segmenter("jieba", ())
    cutter._cut_run = lambda run: runs.append(run) or [run]
    assert "".join(cutter.cut("哈" * 5_000)) == "哈" * 5_000
    assert max(map(len, runs)) <= 500


def test_output_is_one_dimensional_and_shares_strings():
    tokens = JiebaTokenizer().fit_transform(["hello 北京", "hello 北京"])
    assert tokens.shape == (2,)
    assert all(a is b for a, b in zip(*tokens, strict=True))


def test_titles():
    frame = pd.DataFrame({"title": ["a", np.nan], "text": ["b", "c"]})
    assert JiebaTokenizer().fit_transform(frame).tolist() == [["a", "b"], ["c"]]
    apart = JiebaTokenizer(titles="apart").fit_transform(frame).tolist()
    assert apart == [["a", "</title>", "b"], ["</title>", "c"]]


def test_locate_points_into_the_original_text():
    text = "…Ｔ恤 的\u200b Running cafe\u0301"
    tokenizer = JiebaTokenizer("mixed", stem=True, stop_words=["的", "."]).fit([])
    located = [(token, text[start:end]) for token, start, end in tokenizer.locate(text)]
    assert located == [
        ("t恤", "Ｔ恤"),
        ("t", "Ｔ"),
        ("恤", "恤"),
        ("run", "Running"),
        ("café", "cafe\u0301"),
    ]


@given(
    st.text(st.characters() | st.sampled_from("北京T恤 .'\ud800\u200d")),
    st.sampled_from(["word", "char", "mixed"]),
)
def test_any_string_gives_tokens_that_can_be_located(text, unit):
    tokenizer = JiebaTokenizer(unit).fit([])
    tokens, located = tokenizer.transform([text])[0], tokenizer.locate(text)
    assert all(token and token == token.strip() for token in tokens)
    assert [token for token, _, _ in located] == tokens
    assert all(0 <= start < end <= len(text) for _, start, end in located)


def test_characters_under_the_catch_all_tag_have_their_part_of_speech():
    assert JiebaTokenizer(drop_pos=["d"]).fit_transform(["菜很香"])[0].count("很") == 0


def test_a_user_word_splits_no_number_or_contraction():
    tokenizer = JiebaTokenizer(user_words=["3", "don"])
    assert tokenizer.fit_transform(["don't pay 3.5"])[0] == ["don't", "pay", "3.5"]


def test_positions_after_characters_that_normalising_joins():
    text = "ｶﾞｷﾞ \u1112\u1161\u11ab good film"
    _, start, end = JiebaTokenizer().fit([]).locate(text)[-2]
    assert text[start:end] == "good"


@given(st.text(st.characters() | st.sampled_from("，ｅ＜…\u3000\u0301\u0338好")))
def test_the_shortcut_to_nfkc_is_exact(text):
    assert fold_width(text) == unicodedata.normalize("NFKC", text)


@pytest.mark.parametrize("start", ["", "é "])
def test_a_joint_that_leads_nowhere_is_no_part_of_a_word(start):
    (tokens,) = JiebaTokenizer().fit_transform([start + "he said 'x' ok 3. 1,00"])
    assert tokens == (start + "he said ' x ' ok 3 . 1 , 00").split()
