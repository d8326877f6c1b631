"""Neural Network Models for Text Classification (2019): a BiLSTM under a TextCNN."""

from _results import Results, print_table
from _study import Study, make_parser

from sktext import make_recipe

study = Study(make_parser(__doc__).parse_args())
recipes = {"BPNN": "bpnn", "BiLSTM": "bilstm", "TextCNN": "textcnn", "BiLSTM+TextCNN": "bilstm-cnn"}
# Left to itself, the TextCNN would read more of a long text than the others.
shared = {"tok__unit": "char", "clf__max_length": 512, "memory": study.memory}
models = {name: make_recipe(recipe, **shared) for name, recipe in recipes.items()}
models["TF-IDF SVM"] = make_recipe("tfidf-svm")
results = Results(study, study.run(models))
results.print_scores()

f1 = {name: results.f1_by_class(name) for name in models}
columns = [[f"{score:.3f}" for score in scores] for scores in f1.values()]
print_table(["F1 of the class", *f1], zip(results.classes, *columns, strict=True))

results.beats("BiLSTM+TextCNN", "TextCNN")
results.beats("BiLSTM+TextCNN", "BiLSTM")
results.beats("TextCNN", "BiLSTM", margin=0.5)
results.beats("BiLSTM", "BPNN")
lowest = float(min(f1[name].min() for name in recipes if name != "BPNN"))
results.claim("All but BPNN pass F1 0.90 on each class", f"lowest {lowest:.3f}", lowest > 0.9)
results.print_claims()
