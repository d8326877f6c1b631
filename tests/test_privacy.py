"""Secrets are planted in one text each, and then sought in every file that a command leaves."""

import gzip
import json
import os
import pickle
import re
import zipfile
import zlib

import joblib
import numpy as np
import pandas as pd
import pytest

from sktext import FastClassifier, TextAndColumnsClassifier, TfidfWeighter, make_recipe
from tests.support import make_corpus, run_python

# A card number, a phone number, an email address and passwords, for each text that holds them.
SECRETS = {
    "labelled": [
        [
            "4929 1876 5437 9058",
            "(493) 867-5309",
            "vjq.wxz@kqzmail.org",
            "correcthorse",
            "Zq7#kXv9",
        ],
        ["6217003810026789", "13948675309", "zhuqxv@wqj.cn", "芝麻开门", "qwfpzxcv"],
    ],
    "unlabelled": [
        ["5105-7364-9182-7465", "+44 7946 095837", "xkcdv@jzwpost.com", "batterystaple"],
        ["6228480402564890", "15873920465", "liuvzk@xjq.cn", "天王盖地虎"],
    ],
    "predicted": [
        ["3714 496353 98431", "917-264-8350", "pqv@zxjbox.net", "troubadourxq"],
        ["6259650871772098", "18629574038", "wangjxz@vqk.cn", "宝塔镇河妖"],
    ],
}
ALL = [secret.lower() for pair in SECRETS.values() for row in pair for secret in row]
# Shorter pieces turn up by chance among the bytes of weights.
NEEDLES = {*ALL, *(piece for secret in ALL for piece in re.findall(r"\w{6,}", secret))}
TEXTS, LABELS = make_corpus(48)
SMALL = "--no-score --set clf__max_epochs=1"
VECTORS = "--unlabelled pool.csv --set w2v__epochs=1 --set w2v__vector_size=8"
COMMANDS = [
    *(f"train data.csv -m {name} -o left/{name}" for name in ("tfidf-svm", "nb-svm", "fast")),
    "train data.csv -m hashed-logistic --no-score --set hash__n_features=4096 -o left/hashed",
    "train data.csv --time-limit 3 --unlabelled pool.csv -o left/auto",
    "train data.csv -m tfidf-svm --unknown-label other --known-recall 0.8 -o left/open",
    "train data.csv -m tfidf-svm --no-score --extra-column note=text -o left/columns",
    f"train data.csv -m w2v-svm --no-score {VECTORS} -o left/w2v",
    f"train data.csv -m textcnn {SMALL} {VECTORS} --checkpoint left/progress -o left/textcnn",
    f"train data.csv -m wtl-bilstm {SMALL} {VECTORS} --set lda__n_topics=2 -o left/fused",
    "train data.csv -m d2v-svm --no-score --unlabelled pool.csv --set d2v__epochs=1 -o left/d2v",
    f"train data.csv -m han-wc {SMALL} -o left/han",
    f"train data.csv -m encoder --encoder ENCODER {SMALL} --unlabelled pool.csv -o left/encoder",
    "train data.csv -m bert-logistic --encoder ENCODER --no-score -o left/frozen",
    "train data.csv -m few-shot --encoder ENCODER --no-score --unlabelled pool.csv -o left/few",
    "train data.csv -m w2v-svm --encoder ENCODER --no-score --unlabelled pool.csv -o left/static",
    "train pool.csv --classes food,money,sport --encoder ENCODER -o left/zero-shot",
    "distill left/nb-svm pool.csv --labelled data.csv -o left/student",
    "distill left/nb-svm pool.csv --variations 300 -o left/varied",
    "distill left/nb-svm pool.csv --variations 300 --student tfidf-svm -o left/varied-svm",
    "export left/fast -o left/exported --check-on new.csv",
    "export left/student -o left/exported-student",
    *(
        f"predict left/{name} new.csv -o asked/{name}.csv"
        for name in ("auto", "frozen", "zero-shot", "exported")
    ),
    "evaluate left/frozen new.csv --report asked/report.html",
    "compare data.csv -m tfidf-svm,fast --cv 2 --cache left/cache",
    "count left/nb-svm new.csv --report asked/counts.html",
    "monitor left/nb-svm data.csv -o asked/sample.parquet",
    "explain left/tfidf-svm new.csv",
    "explain left/frozen new.csv",
    "audit data.csv -m tfidf-svm --cv 2 -o asked/suspects.csv",
    "suggest pool.csv --rows 5 --encoder ENCODER -o asked/next.csv",
]
RUN = """if True:
    import json, os, sys
    from sktext.cli import main
    os.chdir(sys.argv[1])
    for command in json.loads(sys.argv[2]):
        assert main(command) == 0, command"""


def planted(name):
    """Each secret stands twice in its text, and the text twice in its table."""
    english, chinese = SECRETS[name]
    return [f"the bank {' today '.join(english)}. " * 2, f"银行{'我们'.join(chinese)}。" * 2] * 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory, encoder_folder):
    """Every command runs in one new process, whose home and temporary folders start empty."""
    pytest.importorskip("onnxruntime")
    folder = tmp_path_factory.mktemp("privacy")
    for name in ("left", "asked", "home", "temporary"):
        (folder / name).mkdir()
    for file, name, n in [
        ("data", "labelled", 48),
        ("pool", "unlabelled", 30),
        ("new", "predicted", 3),
    ]:
        texts = [*TEXTS[:n], *planted(name)]
        table = pd.DataFrame({"text": texts, "label": [*LABELS[:n], *["money"] * 4], "note": texts})
        table[["text"] if file == "pool" else list(table)].to_csv(
            folder / f"{file}.csv", index=False
        )
    commands = [[encoder_folder if w == "ENCODER" else w for w in c.split()] for c in COMMANDS]
    places = dict.fromkeys(["HOME", "USERPROFILE", "XDG_CACHE_HOME"], str(folder / "home"))
    places |= dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(folder / "temporary"))
    # Of their own accord, matplotlib would list its fonts there, and onnxruntime keep telemetry.
    places |= {"MPLCONFIGDIR": str(folder / "fonts"), "ORT_DISABLE_TELEMETRY": "1"}
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SKTEXT_CACHE", raising=False)
        run_python(RUN, folder, json.dumps(commands), **places)
    return folder


def files_under(*folders):
    return [path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file()]


def unpacked(path):
    content = path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    if content.startswith(b"\x1f\x8b"):
        return gzip.decompress(content)
    return zlib.decompress(content) if content.startswith(b"\x78") else content


def secrets_in_bytes(content):
    content, encodings = content.lower(), ("utf-8", "utf-16-le", "utf-32-le")
    forms = {n: [json.dumps(n)[1:-1].encode(), *map(n.encode, encodings)] for n in NEEDLES}
    return {needle for needle in NEEDLES if any(f.lower() in content for f in forms[needle])}


def spell_ngrams(tokenizer_json, codes):
    alphabet = {n: c for c, n in json.loads(tokenizer_json)["model"]["vocab"].items()}
    for code in map(int, codes):
        places = (len(alphabet) ** n for n in range(12))
        yield "".join(alphabet[code // place % len(alphabet)] for place in places if place <= code)


def terms_of(value, seen):
    """The terms of every vocabulary in a model, with n-grams spelt out."""
    if id(value) in seen or isinstance(value, type):
        return
    seen[id(value)] = value
    if (
        isinstance(value, TfidfWeighter)
        and hasattr(value, "terms_")
        and not value.n_pooled_columns_
    ):
        yield from (name.rpartition(": ")[2] for name in value.get_feature_names_out())
    if isinstance(value, FastClassifier) and hasattr(value, "ngrams_"):
        yield from spell_ngrams(value.tokenizer_json_, value.ngrams_)
    if isinstance(value, dict) and all(type(number) is int for number in value.values()):
        yield from (key for key in value if isinstance(key, str))
    parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    for part in value if isinstance(value, list | tuple) else parts.values():
        yield from terms_of(part, seen)


def exported_terms(folder):
    import onnx

    nodes = onnx.load(os.fspath(folder / "model.onnx")).graph.node
    [codes] = [a.ints for node in nodes for a in node.attribute if a.name == "keys_int64s"]
    return spell_ngrams((folder / "tokenizer.json").read_text(encoding="utf-8"), codes)


def pieces_of_secrets(terms):
    """Those of two characters or more, which the other texts don't hold too."""
    ordinary, secrets = ("".join(" ".join(texts).split()) for texts in (TEXTS, ALL))
    squeezed = {"".join(term.lower().split()) for term in terms}
    return {term for term in squeezed if len(term) > 1 and term in secrets and term not in ordinary}


def test_the_search_finds_secrets_where_they_are(folder):
    assert "correcthorse" in secrets_in_bytes(unpacked(folder / "data.csv"))
    assert "芝麻开门" in secrets_in_bytes(np.array(planted("labelled")).tobytes())
    # What two different texts hold is stored.
    texts = ["correcthorse 芝麻开门", "芝麻开门 correcthorse again"]
    for model in (FastClassifier(), TfidfWeighter(char_ngram_range=(2, 2))):
        assert "麻开" in pieces_of_secrets(terms_of(model.fit(texts, [0, 1]), {}))


def test_no_file_holds_a_secret(folder):
    files = files_under(folder / "left", folder / "home", folder / "temporary")
    assert {"exported", "cache"} <= {part for path in files for part in path.parts}
    found = {path.name: secrets_in_bytes(unpacked(path)) for path in files}
    assert {name: secrets for name, secrets in found.items() if secrets} == {}


def test_no_vocabulary_holds_a_piece_of_one(folder):
    terms = {
        path.name: set(exported_terms(path) if path.is_dir() else terms_of(joblib.load(path), {}))
        for path in (folder / "left").iterdir()
        if path.is_file() or path.name.startswith("exported")
    }
    assert all("bank" in terms[name] for name in ("auto", "student", "exported", "han", "d2v"))
    found = {name: pieces_of_secrets(own) for name, own in terms.items()}
    assert {name: pieces for name, pieces in found.items() if pieces} == {}


@pytest.mark.parametrize("kind", ["category", "number"])
def test_other_columns_keep_no_long_number(kind):
    table = pd.DataFrame({"text": TEXTS, "phone": ["13948675309", "7", "8"] * 16})
    model = TextAndColumnsClassifier(make_recipe("tfidf-svm"), {"phone": kind}, cv=2)
    saved = pickle.dumps(model.fit(table, LABELS))
    assert b"13948675309" not in saved and np.float64(13948675309).tobytes() not in saved


def test_nothing_is_left_anywhere_else(folder):
    assert files_under(folder / "home", folder / "temporary") == []
    tables = {"data.csv", "pool.csv", "new.csv"}
    assert {path.name for path in folder.iterdir() if path.is_file()} == tables
