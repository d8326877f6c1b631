"""Bao et al.: BERT and a TextCNN on each chunk of a long text, under a BiLSTM with attention."""

from typing import Any

import numpy as np
from _plots import plot
from _results import Results
from _study import Run, Study, make_parser

from sktext import TextChunker, make_recipe

TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
# The paper's gains on its Fudan sample.
GAINS = {"TextCNN": 14.06, "BiLSTM": 12.50, "CNN-LSTM": 9.37, "HAN": 2.50}

parser = make_parser(__doc__, has_settings=True)
parser.add_argument("--encoder", help="a name or folder; BERT-base, or a tiny one with --quick")
parser.add_argument("--chunks", type=int, help="cut as the paper does, into at most N chunks")
options = parser.parse_args()
study = Study(options)
bert_base = f"google-bert/bert-base-{'chinese' if study.is_chinese else 'uncased'}"
bert = {
    "clf__encoder": options.encoder or (TINY_ENCODER if options.quick else bert_base),
    "clf__cache_dir": study.memory,
    "clf__cache_size": 25,
}
# Epochs are compared, so every network takes steps of one size.
training = {"clf__lr": 0.001, "clf__batch_size": 16}
if options.chunks:
    bert["clf__chunker"] = TextChunker(n_chunks=options.chunks)
if options.settings == "paper":
    training["clf__batch_size"] = 64
    bert |= {
        "clf__chunker": TextChunker(n_chunks=options.chunks or "auto", padding="repeat"),
        "clf__lowercase": False,
        "clf__prompt": "",
        "clf__pooling": "cls",
        "clf__standardize": False,
    }
# Like HAN, these read all the words of a text, from skip-gram vectors.
flat = training | {
    "tok__unit": "word",
    "clf__max_length": None,
    "clf__token_dropout": 0.3,
    "memory": study.memory,
}
models = {
    "TextCNN": make_recipe("textcnn", **flat),
    "BiLSTM": make_recipe("bilstm", **flat),
    "CNN-LSTM": make_recipe("cnn-lstm", **flat),
    "HAN": make_recipe("han-w", **training),
    "chunked BERT": make_recipe("bert-chunk", **bert, **training),
    "without its TextCNN": make_recipe("bert-chunk", **bert, **training, clf__conv_features=False),
}


def fit(model: Any) -> Run:
    run = study.fit(model)
    return run | {"curve": [epoch.get("valid_acc", 0) for epoch in model["clf"].history]}


runs = study.run(models, fit)
results = Results(study, runs | study.run({"TF-IDF SVM": make_recipe("tfidf-svm")}))
results.print_scores()
curves = {name: own[0]["curve"] for name, own in runs.items()}
lines = {name: (range(1, len(curve) + 1), curve) for name, curve in curves.items()}
plot(study, "convergence", lines, "epoch", "validation accuracy")

for name, gain in GAINS.items():
    results.beats("chunked BERT", name, gain)
results.beats("chunked BERT", "without its TextCNN")
epochs = {
    name: float(
        np.mean([1 + np.argmax(np.array(r["curve"]) >= max(r["curve"]) - 0.01) for r in own])
    )
    for name, own in runs.items()
}
lead = min(epochs[name] for name in GAINS) - epochs["chunked BERT"]
results.claim(
    "It converges faster: epochs until within a point of its best",
    ", ".join(f"{name} {n:.1f}" for name, n in epochs.items()),
    None if abs(lead) < 1 else lead > 0,
)
results.print_claims()
