"""EncoderClassifier beside the Hugging Face Trainer, with the same settings.

    python examples/benchmarks/tuning_speed.py FOLDER [--rows 1024] [--encoder NAME] [--seeds 3]

Both go from raw text to a trained model, with the same rate and schedule. The Trainer pads each
batch to its longest row, and needs the package accelerate. `--encoder random` is a BERT-base shape
with random weights over the corpus's characters, which downloads nothing: for times on a GPU.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from _measure import describe_machine, in_new_process, peak_gigabytes, read_split

from sktext import EncoderClassifier
from sktext.system.devices import has_fast_bfloat16, resolve_device

Predict = Callable[[list[str]], np.ndarray]


def fit_ours(texts: list[str], y: np.ndarray, options: argparse.Namespace) -> Predict:
    settings = {"batch_size": options.batch_size, "max_epochs": options.epochs, "lr": options.lr}
    model = EncoderClassifier(encoder=options.encoder, random_state=options.seed, **settings)
    return model.fit(texts, y).predict


def fit_trainer(texts: list[str], y: np.ndarray, options: argparse.Namespace) -> Predict:
    transformers.logging.set_verbosity_error()
    transformers.set_seed(options.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.encoder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.encoder, num_labels=int(y.max()) + 1
    )

    def encode(texts: list[str]) -> list[dict]:
        return [{"input_ids": ids} for ids in tokenizer(texts, truncation=True)["input_ids"]]

    settings = transformers.TrainingArguments(
        options.scratch,
        per_device_train_batch_size=options.batch_size,
        num_train_epochs=options.epochs,
        learning_rate=options.lr,
        warmup_steps=round(0.1 * options.epochs * len(texts) / options.batch_size),
        weight_decay=0.01,
        seed=options.seed,
        bf16=has_fast_bfloat16(resolve_device("auto")),
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rows = [row | {"label": int(label)} for row, label in zip(encode(texts), y, strict=True)]
    trainer = transformers.Trainer(model, settings, train_dataset=rows, processing_class=tokenizer)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return lambda texts: trainer.predict(encode(texts)).predictions.argmax(axis=1)


def run_side(fit: Callable[..., Predict], options: argparse.Namespace) -> list[float]:
    train = read_split(options.folder, "train").sample(frac=1, random_state=0)[: options.rows]
    test = read_split(options.folder, "test").sample(frac=1, random_state=0)[: options.test_rows]
    classes, y = np.unique(train["label"], return_inverse=True)
    texts = train["text"].tolist()
    # Imports and the first reading of the weights are no part of training.
    fit(texts[:2], np.arange(2), argparse.Namespace(**vars(options) | {"epochs": 1}))
    clock, cpu = time.perf_counter(), time.process_time()
    predict = fit(texts, y, options)
    times = [time.perf_counter() - clock, time.process_time() - cpu]
    accuracy = np.mean(classes[predict(test["text"].tolist())] == test["label"])
    return [*times, 100 * accuracy, peak_gigabytes()]


def save_random_encoder(corpus: Path, folder: str) -> str:
    characters = sorted(set("".join(read_split(corpus, "train")["text"]).lower()))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{c}" for c in characters)]
    transformers.BertTokenizer({p: n for n, p in enumerate(pieces)}).save_pretrained(folder)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces))).save_pretrained(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rows", type=int, default=1_024, help="to train on")
    parser.add_argument("--test-rows", type=int, default=1_024)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--lr", type=float, default=1e-4)
    options = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as options.scratch:
        if options.encoder == "random":
            options.encoder = save_random_encoder(options.folder, options.scratch)
        runs = []
        for options.seed in range(options.seeds):  # noqa: B020
            runs.append([in_new_process(run_side, f, options) for f in (fit_trainer, fit_ours)])
            print(f"seed {options.seed}:", np.round(runs[-1], 2).tolist(), flush=True)
    theirs, ours = np.mean(runs, axis=0)
    print("| | Fit, s | Fit, CPU s | Accuracy % | Peak GB |\n| --- | --- | --- | --- | --- |")
    for name, figures in [("Trainer", theirs), ("EncoderClassifier", ours)]:
        print(f"| {name} |", *(f"{figure:.1f} |" for figure in figures))
    print(f"| Times as fast | {theirs[0] / ours[0]:.2f} | {theirs[1] / ours[1]:.2f} | | |")


if __name__ == "__main__":
    main()
