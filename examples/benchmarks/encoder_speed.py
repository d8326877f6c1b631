"""An encoder's time from raw text to answer, in each of its forms, beside its quickest peers.

    python examples/benchmarks/encoder_speed.py FOLDER MODEL [--student MODEL] [--vectors 10000]

MODEL is a saved EncoderClassifier. The plain export is that of `accelerate=False`: torch's trace.
Its peer is the same encoder through ONNX Runtime's own optimiser and quantiser. `--vectors` needs
sentence-transformers. Set OMP_NUM_THREADS=1 and TOKENIZERS_PARALLELISM=false.
"""

import argparse
import copy
import logging
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import onnxruntime
import torch
from _measure import describe_machine, race, read_split
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from sktext import BertEmbedder, export_model, load_exported


class Peer:
    """It is spared long texts' windows, and its batches are sorted by length, as ours are."""

    def __init__(self, model: Any, folder: Path) -> None:
        module = copy.deepcopy(model.module_).eval()
        bert, self.model, file = module.encoder.model, model, str(folder / "peer.onnx")

        class Plain(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.bert = bert

            def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
                # The optimiser fuses attention only if it is written as BERT's first was.
                x, added = bert.embeddings(ids), (1.0 - mask[:, None, None].float()) * -10_000.0
                for layer in bert.encoder.layer:
                    own, shape = layer.attention.self, x.size()[:-1]
                    heads, size = own.num_attention_heads, own.attention_head_size
                    parts = (
                        part(x).view(*shape, heads, size)
                        for part in (own.query, own.key, own.value)
                    )
                    query, key, value = (part.permute(0, 2, 1, 3) for part in parts)
                    weights = (query @ key.transpose(-1, -2) / size**0.5 + added).softmax(-1)
                    context = (weights @ value).permute(0, 2, 1, 3).reshape(*shape, heads * size)
                    x = layer.attention.output(context, x)
                    x = layer.output(layer.intermediate(x), x)
                return x

        mask, axes = torch.ones(3, 5).tril(2).long(), {0: "texts", 1: "tokens"}
        how: Any = {"input_names": ["ids", "mask"], "dynamic_axes": {"ids": axes, "mask": axes}}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Plain().eval(), (mask, mask), file, opset_version=17, dynamo=False, **how
            )
        heads = bert.config.num_attention_heads
        optimized = optimize_model(file, "bert", heads, bert.config.hidden_size)
        print(
            "The peer's fusions:",
            {k: n for k, n in optimized.get_fused_operator_statistics().items() if n},
        )
        optimized.save_model_to_file(file)
        logging.disable(logging.WARNING)
        quantize_dynamic(file, file, per_channel=True, extra_options={"DefaultTensorType": 1})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file, options)
        self.head = [module.head.scale * p.detach().numpy() for p in module.head.parameters()]
        self.centre = module.centre.numpy()

    def predict(self, texts: list[str]) -> np.ndarray:
        windows = [each[0] for each in self.model.reader_.read(texts)]
        order, vectors = (
            np.argsort([len(w) for w in windows]),
            np.empty((len(texts), len(self.centre))),
        )
        for rows in np.array_split(order, -(-len(texts) // 8)):
            lengths = np.array([len(windows[row]) for row in rows])
            mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
            ids = mask.copy()
            ids[mask > 0] = np.concatenate([windows[row] for row in rows])
            states = self.session.run(None, {"ids": ids, "mask": mask})[0]
            vectors[rows] = np.matmul(mask[:, None].astype("f4"), states)[:, 0] / lengths[:, None]
        vectors -= self.centre
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return self.model.classes_[(vectors @ self.head[0].T + self.head[1]).argmax(axis=1)]


def race_vectors(source: str, texts: list[str]) -> None:
    from sentence_transformers import SentenceTransformer

    theirs, ours = SentenceTransformer(source, device="cpu"), BertEmbedder(source, cache_size=0)
    encoders, seconds = [theirs.encode, ours.fit(texts).embed], []
    for encode in encoders:
        encode(texts[:50])
        started = time.process_time()
        encode(texts)
        seconds.append(time.process_time() - started)
    print(
        f"{len(texts):,} vectors: sentence-transformers {seconds[0]:.1f} s, ours {seconds[1]:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--student", type=Path, help="a saved middle student")
    parser.add_argument("--timed", type=int, default=500, help="how many texts to time")
    parser.add_argument("--test-rows", type=int, help="score on a sample of this many")
    parser.add_argument("--vectors", type=int, help="time so many frozen vectors too")
    options = parser.parse_args()
    test = read_split(options.folder, "test").sample(frac=1, random_state=0)[: options.test_rows]
    texts, model = test["text"].tolist(), joblib.load(options.model)
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:

        def export(model: Any, int8: bool = False) -> Any:
            return load_exported(export_model(model, Path(folder, "a"), int8=int8), n_threads=1)

        models = {"plain export": export(model.set_params(accelerate=False))}
        models |= {"joblib": model.set_params(accelerate=True), "export": export(model)}
        models |= {"int8": export(model, True), "peer": Peer(model, Path(folder))}
        if options.student:
            models["student, int8"] = export(joblib.load(options.student), True)
    predictors = {name: each.predict for name, each in models.items()}
    alone, batched = (race(predictors, texts[: options.timed], n, 50) for n in (1, 50))
    print("| Form | One text, µs | In batches of 50, µs | Accuracy |\n| --- | --- | --- | --- |")
    for name, predict in predictors.items():
        # Those in float32 all give the model's answers.
        accuracy = (
            "" if "export" in name else f"{100 * np.mean(predict(texts) == test['label']):.2f}"
        )
        print(f"| {name} | {alone[name]:,.0f} | {batched[name]:,.0f} | {accuracy} |", flush=True)
    if options.vectors:
        many = read_split(options.folder, "train")["text"].tolist()[: options.vectors]
        race_vectors(model.encoder_source_, many)


if __name__ == "__main__":
    main()
