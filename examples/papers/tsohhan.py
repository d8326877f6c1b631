"""Che et al.: networks on the title, in competition with hierarchical attention on the body."""

from _results import Results
from _study import Run, Study, make_parser
from sklearn.base import clone

from sktext import (
    HANClassifier,
    JiebaTokenizer,
    TSOHHANClassifier,
    Word2VecEmbedder,
    make_recipe,
    split_sentences,
)

# Points gained by HAN-WC over the best flat network; by TSOHHAN over HAN-W, and over that network.
GAINS = {
    "fudan": (5, 9, 7),
    "thucnews": (0, 2, 1),
    "20newsgroups": (2, 0.08, 2),
    "reuters": (5, 8, 13),
}
VOCABULARY = 8_000

parser = make_parser(__doc__, has_settings=True)
parser.add_argument("--like", choices=GAINS, help="the paper's corpus whose gains to print")
options = parser.parse_args()
# TSOHHAN's HAN skips a row with no body, so every model goes without those.
options.min_characters = max(options.min_characters, 1)
study = Study(options)
for rows in (study.train, study.test):
    # The paper fills in missing titles.
    titles = zip(rows.get("title", [""] * len(rows)), rows["text"], strict=True)
    rows["title"] = [title or "".join(split_sentences(text[:500])[:1]) for title, text in titles]

tokenizer = JiebaTokenizer(
    stop_words="builtin", drop_digits=True, drop_punctuation=True, drop_pos=["e", "d"], stem=True
)
# The score is macro-averaged, so the loss and early stopping weigh the classes alike too.
training = {"lr": 0.001, "batch_size": 32, "max_vocabulary": VOCABULARY, "class_weight": "balanced"}
on_bodies = training | {"embedding_dropout": 0.3, "token_dropout": 0.3}
mtc = make_recipe(
    "mtc", tok=tokenizer, w2v__max_vocabulary=VOCABULARY, clf__calibrate=False, memory=study.memory
)
members = {name: member.set_params(**training) for name, member in mtc["clf"].estimators}

if options.settings == "paper":
    # Only the flat networks start from word vectors.
    embedder = mtc["w2v"]
    sizes = {"embedding_dim": 200, "word_hidden_size": 200, "sentence_hidden_size": 100}
    han = HANClassifier(tokenizer=tokenizer, embedder=None, n_layers=2, **sizes, **on_bodies)
else:
    embedder = Word2VecEmbedder(max_vocabulary=VOCABULARY)
    han = HANClassifier(tokenizer=tokenizer, embedder=embedder, **on_bodies)
flat = {
    f"{name} on bodies": clone(mtc).set_params(
        w2v=embedder, clf=clone(member).set_params(max_length=None, **on_bodies)
    )
    for name, member in members.items()
}
# In English, characters are no unit, and HAN-WC is HAN-W.
body_name, body_unit = ("HAN-WC", "mixed") if study.is_chinese else ("HAN-W", "word")
whole = TSOHHANClassifier(mtc, clone(han).set_params(unit=body_unit), calibrate=False)
other_units = {"HAN-W": "word", "HAN-C": "char"} if study.is_chinese else {}
hans = {name: clone(han).set_params(unit=unit) for name, unit in other_units.items()}


def fit(model: TSOHHANClassifier) -> Run:
    """Record what each side of TSOHHAN says, and each member of its title side."""
    run = study.fit(model)
    titles, side = study.test["title"].tolist(), model.title_model_
    parts = {
        body_name: model.body_model_.predict(study.test["text"]).tolist(),
        "MTC": side.predict(titles).tolist(),
    }
    for name, member in side["clf"].named_estimators_.items():
        parts[f"{name} on titles"] = member.predict(side[:-1].transform(titles)).tolist()
    return run | {"parts": parts}


runs = study.run({"TSOHHAN": whole}, fit)
for part in runs["TSOHHAN"][0]["parts"]:
    runs[part] = [
        {"predictions": r["parts"][part], "seconds": float("nan")} for r in runs["TSOHHAN"]
    ]
# The paper's baselines never see a title.
runs |= study.without("title").run(hans | flat)
runs |= study.run({"TF-IDF SVM": make_recipe("tfidf-svm", clf__class_weight="balanced")})
results = Results(study, runs, macro=True)
results.print_scores()

gains = GAINS.get(options.like, [None] * 3)
best_flat = results.best("the best flat network", flat)
# Of the HANs, only HAN-W has the flat networks' tokens.
for name in dict.fromkeys([body_name, "HAN-W"]):
    if gains[0] == 0:
        results.beats(name, best_flat, margin=1)
    else:
        results.beats(name, best_flat, gains[0])
results.beats("TSOHHAN", "HAN-W", gains[1])
results.beats("TSOHHAN", best_flat, gains[2])
if study.is_chinese:
    results.beats("HAN-WC", "HAN-W")
    results.beats("HAN-WC", "HAN-C")
if study.is_chinese and options.like == "fudan":
    results.beats("HAN-C", "textcnn on bodies", 84.47 - 78.73)
best_member = results.best("its best member", [f"{name} on titles" for name in members])
results.beats("MTC", best_member)
results.beats("MTC", best_member, margin=1)
results.print_claims()
