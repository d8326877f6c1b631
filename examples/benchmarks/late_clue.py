"""A made-up task whose only clue lies past token 2,000, and the memory of a huge text.

python examples/benchmarks/late_clue.py [ENCODER]
"""

import sys
import tempfile
import warnings

import numpy as np
from _measure import describe_machine, peak_gigabytes, resident_gigabytes

from sktext import BertChunkClassifier, HANClassifier, TextCNNClassifier

WORDS = "the a old new small town river road house tree door table walks stands near under".split()  # noqa: SIM905
CLUES = ["The verdict was guilty.", "The verdict was innocent."]
rng = np.random.default_rng(0)


def filler(n_sentences: int) -> list[str]:
    """Sentences of ten tokens."""
    return [" ".join(rng.choice(WORDS, 9)).capitalize() + "." for _ in range(n_sentences)]


def make_task(n_rows: int) -> tuple[list[str], np.ndarray]:
    labels = np.arange(n_rows) % 2
    parts = ([*filler(rng.integers(201, 215)), CLUES[n], *filler(rng.integers(10))] for n in labels)
    return [" ".join(sentences) for sentences in parts], labels


train, test = make_task(300), make_task(100)
encoder = sys.argv[1] if len(sys.argv) > 1 else "google/bert_uncased_L-2_H-128_A-2"
long_text, huge_text = " ".join(filler(1_300))[:50_000], " ".join(filler(25_000))[:1_000_000]
print(describe_machine())
warnings.filterwarnings("ignore", "max_length=512 cuts off")
with tempfile.TemporaryDirectory() as cache:
    for model in [
        TextCNNClassifier(max_length=512, max_epochs=3, random_state=0),
        HANClassifier(max_epochs=12, random_state=0),
        BertChunkClassifier(encoder=encoder, cache_dir=cache, max_epochs=12, random_state=0),
    ]:
        print(f"{type(model).__name__}: accuracy {model.fit(*train).score(*test):.0%}", flush=True)
        if isinstance(model, HANClassifier):
            tops = [max(text, key=lambda s: s.weight).text for text in model.attention(test[0])]
            print(f"  the top sentence is the clue in {np.isin(tops, CLUES).mean():.0%} of texts")
        shares = model.predict_proba([f"{long_text}. {clue}" for clue in CLUES])[:, 1]
        print(f"  50,000 characters, then each clue: P(innocent) = {shares.round(4).tolist()}")
        before = resident_gigabytes()
        model.predict(["", "a", huge_text])
        # The peak may date from training, so this is an upper bound.
        print(f"  a million characters: at most {peak_gigabytes() - before:.2f} GB more")
