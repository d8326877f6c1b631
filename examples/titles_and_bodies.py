"""TSOHHAN: how often each side wins, and which sentence the body's HAN attends to.

python examples/titles_and_bodies.py DATA
"""

from collections import Counter

from _split import read_argument

from sktext import TSOHHANClassifier

X_train, X_test, y_train, y_test = read_argument()
model = TSOHHANClassifier(random_state=0).fit(X_train, y_train)
print(f"On the test rows: {model.score(X_test, y_test):.3f}")
print(f"Rows won: {dict(Counter(model.winners(X_test)))}")
for sentences in filter(None, model.body_model_.attention(X_test["text"][:3])):
    top = max(sentences, key=lambda sentence: sentence.weight)
    print(f"{top.weight:.2f}  {top.text!r}")
