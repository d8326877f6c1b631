"""Three models on one frozen encoder. Those after the first reuse its cached states.

python examples/chunked_bert.py DATA [ENCODER]
"""

import sys
import time

from _split import read_argument

from sktext import make_recipe

X_train, X_test, y_train, y_test = read_argument()
encoder = sys.argv[2] if len(sys.argv) > 2 else "auto"
# In float32, training and prediction share one set of states.
settings = {"clf__encoder": encoder, "clf__precision": "float32"}
models = {
    "chunked BERT": make_recipe("bert-chunk", **settings),
    "without the TextCNN": make_recipe("bert-chunk", **settings, clf__conv_features=False),
    "logistic regression": make_recipe("bert-logistic", bert__encoder=encoder),
}
for name, model in models.items():
    started = time.perf_counter()
    score = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{score:.3f} on the test rows, {time.perf_counter() - started:.0f} s  {name}")
