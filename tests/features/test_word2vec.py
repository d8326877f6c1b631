import gzip
import pickle
import shutil

import numpy as np
import pytest
from gensim.models import KeyedVectors

from sktext import Word2VecEmbedder
from tests.support import build_encoder, make_corpus

WORDS, VECTORS = ["好", "全\u3000角", "bad"], np.arange(6, dtype=np.float32).reshape(3, 2)
LINES = "好 0 1\n全\u3000角 2 3 \nbad 4 5\n".encode()


def keyed_vectors():
    vectors = KeyedVectors(2)
    vectors.add_vectors(WORDS, VECTORS)
    return vectors


def similarity(embedder, first, second):
    a, b = (embedder.vectors_[embedder.vocabulary_[word]] for word in (first, second))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("params", [{"n_jobs": -1}, {"algorithm": "cbow"}])
def test_words_of_one_topic_end_up_close(params):
    embedder = Word2VecEmbedder(16, sample=0, random_state=0, **params).fit(make_corpus(600)[0])
    assert similarity(embedder, "足球", "goal") > similarity(embedder, "足球", "bank") + 0.1


def test_a_word_seen_only_past_ten_thousand_tokens_is_trained():
    document = [f"w{n % 50}" for n in range(10_000)] + ["tail", "end"] * 200
    embedder = Word2VecEmbedder(8, sample=0, epochs=3, random_state=0).fit([document, ["tail"]])
    # An untrained vector has no entry above 1 / vector_size.
    assert np.abs(embedder.vectors_[embedder.vocabulary_["tail"]]).max() > 2 / 8


def test_unlabelled_text_and_the_cap_shape_the_vocabulary():
    embedder, more = Word2VecEmbedder(4, max_vocabulary=2), ["extra extra extra", "hello extra"]
    assert {*embedder.fit(["hello hello world"], unlabelled=more).vocabulary_} == {"extra", "hello"}
    assert embedder.transform(["world hello"]).tokens.to_tokens() == [["world", "hello"]]
    assert not np.asarray(embedder.transform(["", "world"])).any()


@pytest.mark.parametrize("form", ["text", "glove", "gzip", "binary", "kv", "object"])
def test_pretrained_forms(form, tmp_path):
    source = tmp_path / {"gzip": "v.txt.gz", "binary": "v.bin", "kv": "v.kv"}.get(form, "v.txt")
    if form == "binary":
        keyed_vectors().save_word2vec_format(str(source), binary=True)
    elif form == "kv":
        keyed_vectors().save(str(source))
    else:
        contents = {"glove": LINES, "gzip": gzip.compress(LINES)}
        source.write_bytes(contents.get(form, b"3 2\n" + LINES))
    embedder = Word2VecEmbedder(pretrained=keyed_vectors() if form == "object" else source)
    np.testing.assert_array_equal(embedder.fit_transform(["好 bad"]), [[2, 3]])
    assert list(embedder.vocabulary_) == WORDS
    assert list(embedder.set_params(max_vocabulary=1).fit(["好"]).vocabulary_) == WORDS[:1]


def test_invalid_bytes_and_repeated_words_load(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"5 2\n\xe5\xa5 9 9\n" + LINES + b"bad 7 7\n")
    embedder = Word2VecEmbedder(pretrained=tmp_path / "v.txt")
    np.testing.assert_array_equal(embedder.fit_transform(["bad", "好"]), [[4, 5], [0, 1]])


def test_low_coverage_and_idle_parameters_warn():
    with pytest.warns(UserWarning, match="Only 25% of the tokens"):
        assert Word2VecEmbedder(pretrained=keyed_vectors()).fit(["bad a b c"]).coverage_ == 0.25
    with pytest.warns(UserWarning, match="window=2 has no effect"):
        Word2VecEmbedder(pretrained=keyed_vectors(), window=2).fit(["bad"])


def test_mistakes_are_explained(tmp_path):
    (tmp_path / "short.txt").write_bytes(b"9 2\n" + LINES)
    for params, message in [
        ({"min_count": 5}, "Lower min_count"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"pretrained": tmp_path / "absent"}, "is not a file"),
        ({"pretrained": tmp_path / "short.txt"}, "not a whole text file"),
    ]:
        with pytest.raises(ValueError, match=message):
            Word2VecEmbedder(**params).fit(["a tiny corpus"])
    with pytest.raises(ValueError, match="unlabelled: Expected a list"):
        Word2VecEmbedder().fit(["a tiny corpus"], unlabelled="corpus.txt")


def test_a_vector_file_as_people_save_it(tmp_path):
    (tmp_path / "vectors").write_bytes("\ufeff2 2\r\nnew york 1 2 \r\ncat 3 4\r\n\r\n".encode())
    embedder = Word2VecEmbedder(pretrained=tmp_path / "vectors").fit([["new york", "cat"]])
    assert np.asarray(embedder.transform([["new york"]])).tolist() == [[1, 2]]


def test_an_encoder_gives_vectors_to_words_that_the_corpus_lacks_and_is_then_not_needed(tmp_path):
    folder = build_encoder(tmp_path / "encoder")
    for texts, unseen in [
        (["tasty noodles zorp", "the zorp hush"], "bank"),
        (["面条好吃"], "银行"),
    ]:
        embedder = Word2VecEmbedder(8, encoder=folder).fit(texts)
        vector = embedder.vectors_[embedder.vocabulary_[unseen]]
        assert vector.shape == (8,) and np.isclose(np.linalg.norm(vector), 1)
        assert ("zorp" in embedder.vocabulary_) == (unseen == "bank")
        assert "hush" not in embedder.vocabulary_
    saved, expected = pickle.dumps(embedder), np.asarray(embedder.transform(["银行"]))
    shutil.rmtree(folder)
    np.testing.assert_array_equal(pickle.loads(saved).transform(["银行"]), expected)
    assert expected.any()


def test_a_large_corpus_adds_trained_columns_to_an_encoders(encoder_folder):
    texts = [f"{text} " * 60 for text in make_corpus(300)[0]]
    embedder = Word2VecEmbedder(24, encoder=encoder_folder, epochs=1, random_state=0).fit(texts)
    seen, unseen = (embedder.vectors_[embedder.vocabulary_[word]] for word in ("银行", "球"))
    assert seen.shape == (48,) and seen[24:].any()
    assert unseen[:24].any() and not unseen[24:].any()


def test_an_encoder_and_pretrained_vectors_are_not_both_taken(encoder_folder):
    with pytest.raises(ValueError, match="None if there are pretrained"):
        Word2VecEmbedder(encoder=encoder_folder, pretrained="vectors.txt").fit(["a b"])
