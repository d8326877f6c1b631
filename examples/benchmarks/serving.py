"""The requests a second of `sktext serve` under 32 clients, with its errors and memory.

    python examples/benchmarks/serving.py EXPORT DATA [--seconds 60] [--peer app.py]

Each client sends one of the file's texts at a time, on a connection that it keeps. A peer is a file
whose `create_app` serves the folder in $MODEL, with the same route.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from _measure import describe_machine

from sktext import load_corpus

N_CLIENTS = 32


async def client(port: int, requests: Iterator[bytes], end: float) -> list[tuple[float, bool]]:
    """On a bare socket, since an HTTP library would take more of the machine than the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answers = []
    while (started := time.perf_counter()) < end:
        writer.write(next(requests))
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
        is_good = head.startswith(b"HTTP/1.1 200") and b"prediction" in body
        answers.append((time.perf_counter() - started, is_good))
    writer.close()
    return answers


async def load(server: psutil.Process, port: int, bodies: list[bytes], seconds: float) -> str:
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests, end = (
        itertools.cycle(head % len(b) + b for b in bodies),
        time.perf_counter() + seconds,
    )
    clients = asyncio.gather(*(client(port, requests, end) for _ in range(N_CLIENTS)))
    megabytes = []
    for share in (1 / 6, 2 / 6, 3 / 6):
        await asyncio.sleep(share * seconds)
        megabytes.append(f"{server.memory_info().rss / 1e6:.0f}")
    waits, are_good = np.concatenate(await clients).T
    rate, n_errors, slow = len(waits) / seconds, int((1 - are_good).sum()), np.quantile(waits, 0.99)
    return f"{rate:,.0f} | {1000 * slow:.0f} | {n_errors} | {', '.join(megabytes)}"


def measure(command: list[str], folder: Path, bodies: list[bytes], seconds: float) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"MODEL": str(folder), "ORT_DISABLE_TELEMETRY": "1"}
    server = psutil.Popen([sys.executable, "-m", *command, "--port", str(port)], env=environment)
    try:
        while server.poll() is None and not any(
            c.status == "LISTEN" for c in server.net_connections()
        ):
            time.sleep(0.2)
        return asyncio.run(load(server, port, bodies, seconds))
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("export", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()
    texts = load_corpus(arguments.data, labelled=False)["text"]
    bodies = [json.dumps({"texts": [text]}).encode() for text in texts]
    servers = {"sktext serve": ["sktext", "serve", str(arguments.export)]}
    if peer := arguments.peer:
        quietly = ["--no-access-log", "--log-level", "warning"]
        app = ["--app-dir", str(peer.parent), "--factory", f"{peer.stem}:create_app"]
        servers[peer.name] = ["uvicorn", *app, *quietly]
    print(describe_machine())
    print("| Server | Requests a second | 99th percentile, ms | Errors | MB at 1/6, 1/2, the end |")
    print("| --- | --- | --- | --- | --- |")
    for name, command in servers.items():
        print(f"| {name} | {measure(command, arguments.export, bodies, arguments.seconds)} |")


if __name__ == "__main__":
    main()
