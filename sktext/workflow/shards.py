"""Working through a table's files on a Dask cluster, so that a job that was killed resumes."""

import hashlib
import io
import json
import logging
import os
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib

import sktext
from sktext.base.params import is_count
from sktext.datasets.formats import find_shards, join_files
from sktext.datasets.reading import DocumentReader
from sktext.datasets.tables import ReadOptions
from sktext.system.extras import require_extra
from sktext.system.files import write_atomically
from sktext.system.messages import SktextWarning, inform, warn
from sktext.workflow.models import open_model

# From the model, a shard's reader and a path that it may write to, a result that JSON can hold.
Work = Callable[[Any, DocumentReader, Path | None], Any]


@dataclass(frozen=True)
class Cluster:
    """That many new processes on this machine, or the workers of a running scheduler."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and not is_count(self.workers):
            raise ValueError(f"`workers=` is a number of processes from 1; got {self.workers!r}.")
        if self.workers and self.scheduler:
            raise ValueError("A `scheduler=` has workers of its own. Leave out `workers=`.")
        if self:
            require_extra("distributed", "dask", "Working on shards")

    def __bool__(self) -> bool:
        return bool(self.workers or self.scheduler)

    @contextmanager
    def connect(self, n_shards: int) -> Iterator[Any]:
        from distributed import Client

        with ExitStack() as stack:
            address = self.scheduler or stack.enter_context(
                _start(min(self.workers or 1, n_shards))
            )
            try:
                client = stack.enter_context(Client(address, set_as_default=False, timeout=15))
            except OSError:
                raise ValueError(
                    f"No Dask scheduler answers at {self.scheduler}. Check the address, or give "
                    "`workers=` to work on this machine."
                ) from None
            if not client.nthreads():
                inform("The scheduler has no workers yet. Waiting for one ...")
            yield client


@contextmanager
def _start(n_workers: int) -> Iterator[Any]:
    import dask
    from distributed import LocalCluster

    # Watching itself a hundred times a second would cost a cluster a part of each core.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    settings: dict[str, Any] = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "scheduler_port": 0,
        # Even with no dashboard it serves HTTP, by default on port 8787.
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
        # A worker holds only the model and a chunk, so pausing it would free nothing.
        "memory_limit": 0,
        "env": {"TOKENIZERS_PARALLELISM": "false"},
    }
    # Dask passes its workers their thread counts through this process's own environment.
    with (
        patch.dict(os.environ),
        dask.config.set(quiet),
        LocalCluster(n_workers=n_workers, **settings) as cluster,
    ):
        yield cluster


class Parcel:
    """A model as it travels. Each worker that is sent it opens it once."""

    def __init__(self, content: bytes) -> None:
        self.content, self._model, self.lock = content, None, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.content,)

    def __sizeof__(self) -> int:
        return len(self.content)

    def open(self) -> Any:
        with self.lock:
            if self._model is None:
                self._model = joblib.load(io.BytesIO(self.content))
        return self._model


@dataclass(frozen=True)
class Shard:
    source: str
    name: str
    path: Path
    options: ReadOptions
    # Where its result is kept, which is written last; and any file that its work writes.
    mark: Path | None = None
    part: Path | None = None

    @property
    def is_done(self) -> bool:
        return self.mark is not None and self.mark.exists() and (self.part or self.mark).exists()

    def run(self, parcel: Parcel, work: Work) -> dict[str, Any]:
        for path in filter(None, (self.path, self.mark and self.mark.parent)):
            if not path.exists():
                raise ValueError(
                    f"A worker finds no {path}. Put the input and the output on a file system "
                    "that every worker has at the same path."
                )
        with warnings.catch_warnings(record=True, action="always", category=SktextWarning) as said:
            table, result = join_files({self.name: self.path}, self.options), None
            if table.columns:
                reader = DocumentReader(table, self.options, self.source)
                result = work(parcel.open(), reader, self.part)
        ours = [str(each.message) for each in said if each.category is SktextWarning]
        done = {"name": self.name, "result": result, "warnings": ours}
        if self.mark:
            with write_atomically(self.mark) as file:
                file.write(json.dumps(done).encode())
        return done


class Job:
    """`work` on each file of `data`, whose columns `reader` has found, with `model` or its file.

    Work with a `suffix` writes a file of that kind for each shard, and `parts` lists those.

    With an `out`, finished shards are kept in a private folder beside it until `finish`. The same
    job finds them there, unless the model, the options, the repr of `work` or that shard changed.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        reader: DocumentReader,
        options: ReadOptions,
        work: Work,
        out: Any,
        suffix: str | None = None,
    ) -> None:
        import cloudpickle

        files, options = _list_files(data, options)
        is_file = isinstance(model, str | PathLike) and Path(model).is_file()
        self._content = (
            Path(model).read_bytes() if is_file else cloudpickle.dumps(open_model(model))
        )
        self._work = work
        self.folder: Any = None
        if out is not None:
            self.folder = Path(out).resolve().with_name(f".{Path(out).name}.shards")
        # Alone, a shard might be taken to have its texts in another column.
        remembered = {role: of for role, of in options.remembered.items() if role != "all"}
        options = replace(
            options, text_column=reader.taken["text"], remembered=remembered | reader.taken
        )
        job = sktext.__version__, hashlib.sha256(self._content).hexdigest(), options, work
        self._shards, self._filled = [], set[str]()
        for name, path in files.items():
            stamp = job, name, path.stat().st_size, path.stat().st_mtime_ns
            digest = hashlib.sha256(ascii(stamp).encode()).hexdigest()[:32]
            mark = self.folder and self.folder / f"{digest}.done"
            part = mark.with_suffix(suffix) if mark and suffix else None
            self._shards.append(Shard(reader.name, name, path.resolve(), options, mark, part))

    @property
    def parts(self) -> list[Path]:
        return [shard.part for shard in self._shards if shard.part and shard.name in self._filled]

    def run(self, cluster: Cluster) -> Iterator[Any]:
        """Yield each shard's result once, in any order, unless it has no rows."""
        if self.folder is not None:
            self.folder.mkdir(0o700, exist_ok=True)
        try:
            yield from self._run(cluster)
        except BaseException:
            # The folder is hidden, so nobody would know that it holds their texts.
            if self.folder is not None:
                inform(f"Finished shards are kept in {self.folder}. If you give up, delete it.")
            raise

    def _run(self, cluster: Cluster) -> Iterator[Any]:
        marks = {shard.name: shard.mark for shard in self._shards if shard.mark and shard.is_done}
        waiting = [shard for shard in self._shards if shard.name not in marks]
        if marks:
            inform(f"Resuming: {len(marks):,} of {len(self._shards):,} shards are done already.")
        elif len(waiting) < (cluster.workers or 2):
            warn("A worker takes one file at a time. To use more, split the rows into more files.")
        kept, said = (json.loads(mark.read_bytes()) for mark in marks.values()), set[str]()
        for done in chain(kept, self._compute(waiting, cluster)):
            for message in sorted(set(done["warnings"]) - said):
                warn(message)
            said.update(done["warnings"])
            if done["result"] is not None:
                self._filled.add(done["name"])
                yield done["result"]

    def finish(self) -> None:
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _compute(self, shards: list[Shard], cluster: Cluster) -> Iterator[dict[str, Any]]:
        if not shards:
            return
        from distributed import KilledWorker, as_completed

        with cluster.connect(len(shards)) as client:
            # As a task, unlike scattered data, the model outlives any worker that is killed.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                parcel = client.submit(Parcel, self._content, pure=False)
            tasks = (client.submit(shard.run, parcel, self._work, pure=False) for shard in shards)
            for future in as_completed(list(tasks), loop=client.loop):
                try:
                    done = future.result()
                except KilledWorker:
                    raise ValueError(
                        "Workers died again and again on one shard, perhaps for lack of memory. "
                        "Give them more, or use fewer, and run this again."
                    ) from None
                future.release()
                yield done


def _list_files(data: Any, options: ReadOptions) -> tuple[dict[str, Path], ReadOptions]:
    if isinstance(data, list | tuple) and all(isinstance(path, str | PathLike) for path in data):
        return {str(path): Path(path) for path in data}, options
    if isinstance(data, str | PathLike):
        if (path := Path(data)).is_file():
            return {path.name: path}, options
        if path.is_dir() and (found := find_shards(path, options)):
            return found
    raise ValueError(
        "`workers=` and `scheduler=` take a folder of shards, such as CSV or Parquet files. Save "
        "the rows so, or leave them out."
    )
