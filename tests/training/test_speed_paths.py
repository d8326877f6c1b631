"""The fast paths give what the plain ones do."""

import pytest
import torch
from skorch import callbacks
from torch.nn import functional as F
from torch.optim.lr_scheduler import OneCycleLR

import sktext
from sktext.nn.randomness import seed_dropout
from sktext.system import devices
from sktext.training import loop, sequences, token_network
from sktext.training.optimizer import RowwiseAdamW
from tests.support import assert_same, inputs_for, make_corpus, make_small

TEXTS, LABELS = make_corpus(200)
NETWORKS = [
    sktext.TextCNNClassifier,
    sktext.BiLSTMCNNClassifier,
    sktext.BiGRUClassifier,
    sktext.LeNetClassifier,
]


def train(cls=sktext.TextCNNClassifier, **params):
    net = make_small(cls, precision="float32", batch_size=8, max_epochs=2, class_weight={"food": 2})
    net.set_params(**params).fit(inputs_for(net, TEXTS), LABELS)
    return net.predict_proba(inputs_for(net, TEXTS))


def schedule():
    return [callbacks.LRScheduler("ExponentialLR", gamma=0.97, step_every="batch")]


class ImitationRecorder:
    """Like a graph, its replay knows only the tensors and settings of the moment of capture."""

    device = torch.device("cpu")

    def __init__(self, net_optimizers, fails=False):
        self.optimizers, self.fails, self.n_replays = net_optimizers, fails, 0

    def warm_up(self, step):
        return step()

    def record(self, step):
        if self.fails:
            raise RuntimeError("operation not permitted when stream is capturing")
        (group,) = self.optimizers[-1].param_groups
        frozen = {name: group[name] for name in ("lr", "betas")}

        def replay():
            self.n_replays += 1
            current = {name: group[name] for name in frozen}
            group.update(frozen)
            try:
                return step()
            finally:
                group.update(current)

        return replay

    def recover(self):
        pass


@pytest.fixture
def recorder(monkeypatch):
    optimizers, make = [], loop.GraphedSteps
    imitation = ImitationRecorder(optimizers)
    monkeypatch.setattr(loop, "find_recorder", lambda *_: imitation)
    monkeypatch.setattr(loop, "GraphedSteps", lambda *a: optimizers.append(a[1]) or make(*a))
    return imitation


def test_replays_follow_the_batch_the_schedule_and_clipping(recorder):
    settings = {"callbacks": schedule(), "max_grad_norm": 0.5}
    assert_same(train(**settings), train(**settings, cuda_graphs=False))
    assert recorder.n_replays > 20


def test_a_failed_capture_warns_and_trains_eagerly(recorder):
    recorder.fails = True
    with pytest.warns(UserWarning, match="could not be captured") as caught:
        assert_same(train(), train(cuda_graphs=False))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "callback",
    [
        callbacks.GradientNormClipping(0.5),
        callbacks.LRScheduler(OneCycleLR, max_lr=0.02, total_steps=99, step_every="batch"),
    ],
)
def test_what_a_graph_would_freeze_runs_eagerly(callback, recorder):
    assert_same(train(callbacks=[callback]), train(callbacks=[callback], cuda_graphs=False))
    assert recorder.n_replays <= 1


@pytest.mark.parametrize("cls", [*NETWORKS, sktext.HANClassifier])
def test_no_step_reads_a_value_back_from_its_device(cls):
    """The meta device holds no values, so anything that would wait for a GPU raises."""
    net = make_small(cls, max_epochs=1)
    X, meta = inputs_for(net, TEXTS[:20]), torch.device("meta")
    net.fit(X, LABELS[:20])
    inputs, rows = net._encode(net._read(X, fitting=False), meta), torch.arange(8)
    seed_dropout(net.module_.to(meta).train(), None)
    logits = net.module_(**inputs.batch(rows.to(meta) if inputs.is_resident else rows, 16))
    net.criterion_.to(meta)(logits, rows.to(meta)).sum().backward()
    assert all(parameter.grad.is_meta for parameter in net.module_.parameters())


def test_a_corpus_too_large_for_the_device_is_sent_a_batch_at_a_time(monkeypatch):
    net = make_small(sktext.TextCNNClassifier, max_epochs=1).fit(TEXTS, LABELS)
    monkeypatch.setattr(sequences, "has_room_for", lambda *_: False)
    inputs = net._encode(net._read(TEXTS, fitting=False), torch.device("meta"))
    assert inputs.words.is_cpu and not inputs.is_resident
    assert all(tensor.is_meta for tensor in inputs.batch(torch.arange(4), 16).values())


def test_running_out_of_memory_names_the_remedy(monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(loop.TrainingLoop, "_step", exhaust)
    with pytest.raises(MemoryError, match="Lower batch_size"):
        train()


def test_workers_take_the_gpus_in_turn(monkeypatch):
    for name, value in [("is_available", True), ("current_device", 0), ("device_count", 2)]:
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    chosen = []
    for name in ["MainProcess", "LokyProcess-1", "LokyProcess-2", "LokyProcess-3"]:
        monkeypatch.setattr(devices.multiprocessing.current_process(), "name", name)
        chosen.append(devices.resolve_device("auto").index)
    assert chosen == [0, 1, 0, 1]


def test_updating_rows_ends_near_where_adamw_does():
    generator = torch.Generator().manual_seed(0)
    steps = [
        (torch.randint(300, (8,), generator=generator), torch.randn(8, 4, generator=generator))
        for _ in range(640)
    ]
    # The last steps have no gradient, and let AdamW's momentum run out.
    steps += [(steps[0][0], torch.zeros(8, 4))] * 64
    tables = []
    for is_sparse in (False, True):
        table = torch.ones(300, 4, requires_grad=True)
        optimizer = RowwiseAdamW([table], lr=0.002, weight_decay=0.05)
        for ids, pull in steps:
            optimizer.zero_grad()
            (F.embedding(ids, table, sparse=is_sparse) * pull).sum().backward()
            optimizer.step()
        tables.append(table.detach() - 1)
    assert (tables[0] - tables[1]).norm() < 0.1 * tables[0].norm()


def test_a_large_table_is_updated_by_rows_unless_gradients_are_watched(monkeypatch):
    monkeypatch.setattr(token_network, "_LARGE_TABLE", 0)
    texts = [text + "".join(f" w{row}x{n}" for n in range(3)) for row, text in enumerate(TEXTS)]
    net = make_small(sktext.BPNNClassifier, batch_size=4)
    assert net.fit(texts, LABELS).module_.embedding.sparse
    assert net.score(*make_corpus(30, seed=1)) > 0.9
    assert not net.set_params(max_grad_norm=1.0).partial_fit(texts, LABELS).module_.embedding.sparse


@pytest.mark.parametrize("cls", NETWORKS[:3])
def test_bfloat16_gives_the_same_gradients_within_its_precision(cls):
    net = make_small(cls, max_epochs=1).fit(TEXTS, LABELS)
    batch = net._encode(net._read(TEXTS, fitting=False), torch.device("cpu")).batch(
        torch.arange(64), 16
    )
    if not devices.has_fast_bfloat16(torch.device("cpu")):
        pytest.skip("this processor trains in float32")
    gradients = []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            loss = net.module_(**batch).float().square().sum()
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, net.module_.parameters())])
        )
    assert F.cosine_similarity(*gradients, dim=0) > 0.995
