"""Comparing an export's answers with its model's."""

from typing import Any

import numpy as np

from sktext.reporting.answers import answer
from sktext.runtime.model import ExportedModel
from sktext.system.warning import warn

_TOLERANCE = 1e-4
# For int8: the mean of each text's largest difference, and the share of labels that may change.
_INT8_TOLERANCE, _INT8_CHANGES = 0.1, 0.02
_SENTENCES = [
    "I would like to know why it has not arrived yet, and what you can do about that.",
    "这个问题我们已经说了很多次，为什么到现在还是没有人来解决？",
    "ＮＢＡ 2024年 iPhone café Привет 😀\t[PAD] [SEP]\n",
]


def make_up_texts(tokenizer: Any, classes: list[Any]) -> list[str]:
    """Odd texts, and some of the model's own tokens, whatever its language."""
    rng, size = np.random.default_rng(0), tokenizer.get_vocab_size()
    drawn = [tokenizer.decode(rng.integers(size, size=n).tolist()) for n in range(2, 40, 3)]
    names = [str(label) for label in classes[:20]]
    return ["", " ", "\ud800\x00", *_SENTENCES, *names, *drawn, " ".join(drawn + _SENTENCES) * 3]


def compare_answers(
    model: Any, exported: ExportedModel, made_up: list[str], given: list[str]
) -> dict[str, Any]:
    """Refuse an export that answers differently, in a batch or alone. Return the figures."""
    texts = made_up + given
    expected, actual = answer(model, texts), answer(exported, texts)
    alone = np.vstack([exported.predict_proba([text]) for text in made_up])
    wanted = np.asarray(expected.probabilities)
    gaps = [actual.probabilities - wanted, alone - wanted[: len(alone)]]
    differences = abs(np.vstack(gaps)).max(axis=1)
    int8 = exported.config["int8"]
    worst = differences.mean() if int8 else differences.max()
    if not worst <= (_INT8_TOLERANCE if int8 else _TOLERANCE):
        remedy = "Export without int8." if int8 else "Upgrade onnxruntime, or deploy with joblib."
        raise ValueError(
            f"The export's probabilities differ from the model's by {worst:.2g}, so nothing was "
            f"written. {remedy}"
        )
    figures = {"texts": len(texts), "largest_difference": float(f"{differences.max():.2g}")}
    if given:
        same = (actual.chosen == expected.chosen).all(axis=1)[len(made_up) :].mean()
        figures["same_labels"] = round(float(same), 4)
        if int8 and same < 1 - _INT8_CHANGES:
            message = f"int8 changed {1 - same:.1%} of the labels. Consider exporting without it."
            warn(message)
    return figures
