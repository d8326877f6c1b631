"""He, Yang and Luo (2019): word vectors, TF-IDF weights and LDA topics, fused for a BiLSTM."""

from _results import Results
from _study import Study, first_words, make_parser
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sktext import JiebaTokenizer, make_recipe

study = Study(make_parser(__doc__).parse_args())
# The cut comes first, so that neither the SVM nor the topics read more than the LSTM does.
tokenizer = JiebaTokenizer(stop_words="builtin", drop_punctuation=True)
words = {
    "tok": make_pipeline(tokenizer, FunctionTransformer(first_words, kw_args={"n": 100})),
    "w2v__min_count": 2,
    "memory": study.memory,
}
weights = {"tfidf__sublinear_tf": False, "tfidf__idf": "paper", "tfidf__norm": "length"}
network = {
    "clf__tune_embeddings": False,
    "clf__hidden_size": 64,
    "clf__pooling": "last",
    "clf__dense_size": 40,
    "clf__dropout": 0.5,
    "clf__batch_size": 500,
    "clf__max_epochs": 35,
    "clf__monitor": "valid_acc",
}
fused = words | weights | network | {"lda__min_count": 2, "lda__n_iterations": 1000}
models = {
    "SVM": make_recipe("w2v-svm", **words, **weights, w2v__pooling="sum"),
    "W-LSTM": make_recipe("w-lstm", **words, **network),
    "W-BiLSTM": make_recipe("w-bilstm", **words, **network),
    "WT-BiLSTM": make_recipe("wt-bilstm", **words, **weights, **network),
    "WTL, a row": make_recipe("wtl-bilstm", **fused, clf__fusion="row"),
    "WTL, columns": make_recipe("wtl-bilstm", **fused, clf__fusion="columns"),
    # The raw weights are small enough to starve an LSTM, which may hide what the topics add.
    "WTL, a row, weights of mean 1": make_recipe("wtl-bilstm", **fused | {"tfidf__norm": "mean"}),
    "TF-IDF SVM": make_recipe("tfidf-svm"),
}
results = Results(study, study.run(models))
results.print_scores()

results.beats("W-LSTM", "SVM", 89.94 - 81.62)
results.beats("W-BiLSTM", "W-LSTM", 91.69 - 89.94)
for name in models:
    if name.startswith("WTL"):
        results.beats(name, "W-BiLSTM", 93.63 - 91.69)
results.print_claims()
