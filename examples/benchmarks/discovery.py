"""Finding classes with TextClusterer, beside BERTopic; and learning from an unreliable teacher.

    python examples/benchmarks/discovery.py groups FOLDER --split test --bertopic
    python examples/benchmarks/discovery.py new-classes FOLDER
    python examples/benchmarks/discovery.py scale FOLDER --rows 25000 50000 100000
    python examples/benchmarks/discovery.py teacher FOLDER --seconds 200

Set SKTEXT_CACHE, so that texts are encoded once. `--bertopic` needs that package. It is given our
encoders' vectors and the number of classes, and has the best of its settings.
"""

import argparse
import json
import logging
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _measure import describe_machine, in_new_process, peak_gigabytes, read_split
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import sktext


def matched_accuracy(truth: Any, groups: Any) -> float:
    counts = pd.crosstab(np.asarray(truth), np.asarray(groups)).to_numpy()
    return 100 * counts[linear_sum_assignment(-counts)].sum() / counts.sum()


def read_rows(options: argparse.Namespace) -> pd.DataFrame:
    rows = read_split(options.folder, options.split).query("label != 'oos'")
    return rows.sample(frac=1, random_state=0)[: options.rows[0]].reset_index(drop=True)


def fit_bertopic(texts: list[str], vectors: np.ndarray, n_classes: int) -> dict[str, Any]:
    from bertopic import BERTopic
    from umap import UMAP

    found, usual = {}, {"language": "multilingual"}
    umap = UMAP(15, 5, min_dist=0, metric="cosine", random_state=0)
    model = BERTopic(umap_model=umap, nr_topics=n_classes + 1, **usual)
    topics, _ = model.fit_transform(texts, vectors)
    if -1 in topics:
        topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=vectors)
    found["HDBSCAN"] = topics
    found["k-means"] = KMeans(n_classes, n_init=10, random_state=0).fit_predict(umap.embedding_)
    return found


def groups(options: argparse.Namespace) -> None:
    rows = read_rows(options)
    texts, truth, n_classes = rows["text"].tolist(), rows["label"], rows["label"].nunique()

    def fit(n: Any, seed: int = 0) -> Any:
        return sktext.TextClusterer(n, encoder=options.encoder, random_state=seed).fit(texts)

    given, other, chosen = fit(n_classes), fit(n_classes, 1), fit("auto")
    for name, model in [("given", given), ("auto", chosen)]:
        nmi = 100 * normalized_mutual_info_score(truth, model.labels_)
        accuracy = matched_accuracy(truth, model.labels_)
        print(f"{name}: {model.n_clusters_} groups, accuracy {accuracy:.1f}, NMI {nmi:.1f}")
    print(f"two seeds: ARI {adjusted_rand_score(given.labels_, other.labels_):.3f}")
    if options.bertopic:
        views = given._centre(given._read(texts))
        for name, vectors in [
            ("first", given.embedders_[0].embed(texts)),
            ("all", np.hstack(views)),
        ]:
            for how, found in fit_bertopic(texts, vectors, n_classes).items():
                print(f"BERTopic, {name} vectors, {how}: {matched_accuracy(truth, found):.1f}")
            if len(views) == 1:
                break


def new_classes(options: argparse.Namespace) -> None:
    """A class gets a group if it is most of a proposed one, which holds most of its rows."""
    rows = read_rows(options)
    for seed in range(3):
        classes = np.random.default_rng(seed).permutation(rows["label"].unique())
        missing = classes[: round(len(classes) / 4)]
        is_known = (rows.groupby("label").cumcount() < 10) & ~rows["label"].isin(missing)
        model = sktext.TextClusterer(encoder=options.encoder)
        model.fit(rows["text"], rows["label"].where(is_known))
        counts = pd.crosstab(rows["label"], model.labels_)
        new = counts.loc[missing, model.summary_["label"].isna()]
        is_own = (2 * new > counts.sum()[new.columns]) & (2 * new).gt(
            counts.sum(axis=1)[missing], axis=0
        )
        print(f"{is_own.any(axis=1).sum()} of {len(missing)} got one of {new.shape[1]} new groups")


def time_fit(texts: list[str], encoder: Any) -> str:
    """The time in the encoder is left out."""
    from sktext.encoders.readers import Reader

    read, spent = Reader.read, []

    def timed(self: Reader, some: list[str]) -> Any:
        started, views = time.process_time(), read(self, some)
        spent.append(time.process_time() - started)
        return views

    Reader.read = timed  # type: ignore[method-assign]
    started = time.process_time()
    summary = sktext.TextClusterer(encoder=encoder).fit(texts).summary_
    seconds, rest = time.process_time() - started - sum(spent), f"{peak_gigabytes():.2f} GB"
    return f"{len(summary)} groups in {seconds:.1f} CPU s, beside {sum(spent):.0f} encoding; {rest}"


def scale(options: argparse.Namespace) -> None:
    texts = (
        read_split(options.folder, "train")["text"].drop_duplicates().sample(frac=1, random_state=0)
    )
    for n in options.rows:
        print(f"{len(texts[:n]):,}:", in_new_process(time_fit, texts[:n].tolist(), options.encoder))


def teacher(options: argparse.Namespace) -> None:
    """A stand-in on loopback knows the labels, and gives another at random for a fifth."""
    train, test = (read_split(options.folder, split) for split in ("train", options.split))
    truth, classes = dict(train[["text", "label"]].to_numpy()), sorted(train["label"].unique())
    was_right = []

    class StandIn(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = json.loads(request["messages"][-1]["content"])["text"]
            rng, others = random.Random(text), [name for name in classes if name != truth[text]]
            label = rng.choice(others) if rng.random() < 0.2 else truth[text]
            was_right.append(label == truth[text])
            choice = {"message": {"content": json.dumps({"label": label})}, "finish_reason": "stop"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *arguments: Any) -> None:
            pass

    logging.basicConfig(format="%(message)s")
    logging.getLogger("sktext").setLevel(logging.INFO)
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        llm = sktext.LLMClassifier(classes, model="stand-in", base_url=url, cache_dir=None)
        for name in options.models:
            limit = options.seconds if name == "auto" else None
            model = sktext.train_model(
                train[["text"]], name, classes=classes, llm=llm, time_limit=limit
            ).model
            print(f"teacher {100 * np.mean(was_right):.1f}, {model.record_['model_labelled']}")
            print(f"{name}: {100 * model.score(test['text'], test['label']):.2f}", flush=True)
        server.shutdown()


def main() -> None:
    works = {"groups": groups, "new-classes": new_classes, "scale": scale, "teacher": teacher}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", choices=works)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, nargs="+", default=[None])
    parser.add_argument("--encoder", default="auto", type=lambda e: None if e == "none" else e)
    parser.add_argument("--bertopic", action="store_true")
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    print(describe_machine())
    works[options.work](options)


if __name__ == "__main__":
    main()
