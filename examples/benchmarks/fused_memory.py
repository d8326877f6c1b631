"""Peak memory of one epoch of wtl-bilstm on 200,000 made-up documents of 100 words.

python examples/benchmarks/fused_memory.py
"""

import time

import numpy as np
from _measure import describe_machine, peak_gigabytes

from sktext import make_recipe

N_DOCUMENTS, N_WORDS, VOCABULARY = 200_000, 100, 100_000

rng = np.random.default_rng(0)
words = np.array([f"w{number}" for number in range(VOCABULARY)], dtype=object)
labels = rng.integers(8, size=N_DOCUMENTS)
# Word ranks follow Zipf's law, shifted by the label so that there is something to learn.
texts = [" ".join(words[(VOCABULARY ** rng.random(N_WORDS)).astype(int) - n]) for n in labels]

# More passes of Word2Vec or of the sampler take more time, but no more memory.
model = make_recipe("wtl-bilstm", w2v__epochs=1, lda__n_iterations=5, clf__max_epochs=1)
started = time.perf_counter()
model.fit(texts, labels)
print(describe_machine())
print(f"{time.perf_counter() - started:.0f} s, peak {peak_gigabytes():.2f} GB")
