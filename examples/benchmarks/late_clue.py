"""A made-up task whose only clue lies past token 2,000, and the memory of a huge text.

    python examples/benchmarks/late_clue.py [--encoder NAME]

Two classes have a clue, and a third has none. Without that third, a model needs to find only one of
the clues, and its attention ignores the other.
"""

import argparse
import tempfile
import warnings

import numpy as np
from _measure import describe_machine, peak_gigabytes, resident_gigabytes

from sktext import BertChunkClassifier, HANClassifier, TextCNNClassifier

WORDS = "the a old new small town river road house tree door table walks stands near under".split()  # noqa: SIM905
CLUES = ["Jurors found both thieves guilty of murder.", "Our striker scored two early goals."]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--encoder", default="google/bert_uncased_L-2_H-128_A-2")
options = parser.parse_args()
rng = np.random.default_rng(0)


def filler(n_sentences: int) -> list[str]:
    """Sentences of ten tokens."""
    return [" ".join(rng.choice(WORDS, 9)).capitalize() + "." for _ in range(n_sentences)]


def make_task(n_rows: int) -> tuple[list[str], np.ndarray]:
    labels = np.arange(n_rows) % 3
    middles = ([*CLUES, *filler(1)][n] for n in labels)
    parts = ([*filler(rng.integers(201, 215)), m, *filler(rng.integers(10))] for m in middles)
    return [" ".join(sentences) for sentences in parts], labels


train, test = make_task(300), make_task(99)
long_text, huge_text = " ".join(filler(1_300))[:50_000], " ".join(filler(25_000))[:1_000_000]
print(describe_machine())
warnings.filterwarnings("ignore", "max_length=512 cuts off")
with tempfile.TemporaryDirectory() as cache:
    for model in [
        TextCNNClassifier(max_length=512, max_epochs=3, random_state=0),
        HANClassifier(max_epochs=12, random_state=0),
        BertChunkClassifier(
            encoder=options.encoder, cache_dir=cache, n_filters=32, max_epochs=30, random_state=0
        ),
    ]:
        print(f"{type(model).__name__}: accuracy {model.fit(*train).score(*test):.0%}", flush=True)
        if isinstance(model, HANClassifier):
            tops = [max(text, key=lambda s: s.weight).text for text in model.attention(test[0])]
            share = np.isin(tops, CLUES)[test[1] < 2].mean()
            print(f"  the top sentence is the clue in {share:.0%} of the texts that have one")
        shares = model.predict_proba([f"{long_text}. {clue}" for clue in CLUES])[:, 1]
        print(f"  50,000 characters, then each clue: P(second class) = {shares.round(4).tolist()}")
        before = resident_gigabytes()
        model.predict(["", "a", huge_text])
        # The peak may date from training, so this is an upper bound.
        print(f"  a million characters: at most {peak_gigabytes() - before:.2f} GB more")
