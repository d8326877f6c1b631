"""The accelerators give what the plain ways do, and step aside for the user's hooks."""

import gc
import weakref
from collections import Counter
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
import transformers
from sklearn.base import clone
from skorch import callbacks
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import OneCycleLR

import sktext
from sktext.classifiers import han
from sktext.encoders.loading import load_encoder
from sktext.nn.fast import VARIANTS
from sktext.nn.poolers import MeanPooler
from sktext.nn.randomness import seed_dropout
from sktext.system import devices
from sktext.training import accelerators
from sktext.training.accelerators import RowwiseAdamW
from sktext.training.batching import Sequences, plan_batches, plan_inference
from sktext.training.network import network
from tests.support import assert_same, inputs_for, make_corpus, make_small
from tests.training.stand_ins import PortableOperations

TEXTS, LABELS = make_corpus(200)
NETWORKS = [
    sktext.TextCNNClassifier,
    sktext.BiLSTMCNNClassifier,
    sktext.BiGRUClassifier,
    sktext.LeNetClassifier,
]


LONG_NETWORKS = [sktext.HANClassifier, sktext.BertChunkClassifier, sktext.EncoderClassifier]
META = torch.device("meta")


def long_texts(n_rows, most_sentences=30):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, most_sentences, n_rows)
    return ["".join(rng.choice(TEXTS[row % 3 :: 3], n)) for row, n in enumerate(counts)]


def without_dropout(cls):
    return {name: 0.0 for name in cls().get_params() if name.endswith("dropout")}


def train(cls=sktext.TextCNNClassifier, **params):
    net = make_small(cls, precision="float32", batch_size=8, max_epochs=2, class_weight={"food": 2})
    net.set_params(**params).fit(inputs_for(net, TEXTS), LABELS)
    return net.predict_proba(inputs_for(net, TEXTS))


def schedule():
    return [callbacks.LRScheduler("ExponentialLR", gamma=0.97, step_every="batch")]


@pytest.mark.parametrize("cls", [*NETWORKS[:3], sktext.CNNLSTMClassifier, *LONG_NETWORKS])
def test_one_switch_turns_off_every_accelerator_and_changes_no_model(
    cls, encoder_folder, recorder, blocks, monkeypatch
):
    settings = {"encoder": encoder_folder} if "encoder" in cls().get_params() else {}
    # With its padding skipped, a tuned encoder draws other masks.
    settings |= without_dropout(cls) if cls is sktext.EncoderClassifier else {}
    fast = train(cls, **settings, lr=0.002)
    assert recorder.n_replays > 20
    recorder.n_replays = 0
    monkeypatch.setattr("sktext.nn.fast.VARIANTS", dict.fromkeys(VARIANTS, pytest.fail))
    np.testing.assert_allclose(train(cls, **settings, lr=0.002, accelerate=False), fast, atol=1e-3)
    assert recorder.n_replays == 0


def test_replays_follow_the_batch_the_schedule_and_clipping(recorder):
    settings = {"callbacks": schedule(), "max_grad_norm": 0.5, "warmup_fraction": 0.5}
    assert_same(train(**settings), train(**settings, cuda_graphs=False))
    assert recorder.n_replays > 20


@pytest.mark.parametrize("error", [RuntimeError, AttributeError])
def test_a_failed_capture_warns_and_trains_eagerly(error, recorder, monkeypatch):
    monkeypatch.setattr(recorder, "record", MagicMock(side_effect=error))
    with pytest.warns(UserWarning, match="could not be captured") as caught:
        np.testing.assert_array_equal(train(), train(cuda_graphs=False))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "fault", ["_fused_adamw_", "embedding_dense_backward", "rand", "_foreach_add_", "nan", "raises"]
)
def test_a_wrong_replay_is_noticed_and_harms_nothing(fault, recorder, monkeypatch):
    """The replay leaves out an operation, or spoils the weights."""
    net = make_small(sktext.TextCNNClassifier, precision="float32", batch_size=8, max_epochs=2)
    eager = clone(net).set_params(cuda_graphs=False).fit(TEXTS, LABELS)

    def run(operation, args, kwargs):
        name = operation.overloadpacket.__name__
        if name == "_fused_adamw_" and fault in ("nan", "raises"):
            args[0][0].fill_(torch.nan)
            if fault == "raises":
                raise RuntimeError("an illegal instruction was encountered")
        return None if name == fault else operation(*args, **kwargs)

    monkeypatch.setattr(recorder, "run", run)
    with pytest.warns(UserWarning, match="goes on without graphs") as caught:
        net.fit(TEXTS, LABELS)
    assert len(caught) == recorder.n_captures == 1
    for part in (lambda n: n.module_.state_dict(), lambda n: n.optimizer_.state_dict()["state"]):
        torch.testing.assert_close(part(net), part(eager), atol=0, rtol=0)


def test_a_replay_that_keeps_its_first_rows_is_noticed(recorder, monkeypatch):
    batch = Sequences.batch

    def from_host(self, rows):
        return batch(self, rows._replace(indices=torch.from_numpy(rows.on_host)))

    monkeypatch.setattr(Sequences, "batch", from_host)
    with pytest.warns(UserWarning, match="other results"):
        np.testing.assert_array_equal(train(), train(cuda_graphs=False))


def test_nothing_is_captured_without_room_to_check_it(recorder, monkeypatch):
    monkeypatch.setattr(accelerators, "has_room_for", lambda *_: False)
    np.testing.assert_array_equal(train(), train(cuda_graphs=False))
    assert recorder.n_captures == 0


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


@pytest.mark.parametrize("hook", ["get_loss", "infer", "train_step", "train_step_single"])
def test_an_overridden_step_is_never_replayed(hook, recorder):
    def passed_on(self, *args, **kwargs):
        return getattr(sktext.TextCNNClassifier, hook)(self, *args, **kwargs)

    found = train(network(type("Own", (sktext.TextCNNClassifier,), {hook: passed_on})))
    assert recorder.n_replays == 0
    assert_same(found, train())


def test_nor_is_a_step_with_a_torch_hook_an_own_layer_or_loss_or_accumulation(recorder):
    class Hook(callbacks.Callback):
        def on_epoch_begin(self, net, **_):
            net.module_.head.register_forward_hook(lambda *_: None)

    class OwnLoss(nn.CrossEntropyLoss):
        pass

    class OwnPooler(MeanPooler):
        pass

    class OwnLayer(sktext.BPNNClassifier):
        def build_layers(self, input_size):
            return [OwnPooler(input_size)]

    train(OwnLayer)
    train(callbacks=[Hook])
    train(criterion=OwnLoss)
    train(gradient_accumulation_steps=2)
    train(optimizer=torch.optim.SGD)
    assert recorder.n_replays == 0
    train(criterion=nn.CrossEntropyLoss, optimizer=torch.optim.Adam)
    assert recorder.n_replays > 20


@pytest.mark.parametrize(("kind", "is_replayed"), [("Roberta", True), ("MPNet", False)])
def test_only_an_encoder_that_we_run_ourselves_is_captured(
    kind, is_replayed, encoder_folder, tmp_path, recorder, blocks
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder_folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(tokenizer), num_hidden_layers=1, **sizes
    )
    with torch.random.fork_rng(devices=[]):
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    train(sktext.EncoderClassifier, encoder=str(tmp_path), max_epochs=1)
    assert bool(recorder.n_captures) == bool(recorder.n_replays) == is_replayed


def test_the_graphs_are_few(recorder, monkeypatch):
    monkeypatch.setattr(accelerators, "_MOST_GRAPHS", 2)
    assert_same(train(), train(cuda_graphs=False))
    assert recorder.n_captures == 2


def test_graphs_outlast_epochs_and_validations_but_a_restless_setting_makes_few(recorder):
    class Restless(callbacks.Callback):
        def on_batch_end(self, net, training, **_):
            if training and len(net.history[-1]["batches"]) % 8 == 0:
                net.module_.embedding.dropout.rate *= 0.9

    settings = {"max_epochs": 5, "validations_per_epoch": 2, "patience": 99, "batch_size": 4}
    train(**settings, callbacks=schedule())
    assert recorder.n_captures <= 5 and recorder.n_replays > 200
    recorder.n_captures = 0
    train(**settings, callbacks=[Restless])
    assert recorder.n_captures <= 5


@pytest.mark.parametrize(("version", "registers"), [("2.10.0", True), ("2.14.0+cu130", False)])
def test_recovery_finishes_a_capture_while_it_holds_the_lock(version, registers, monkeypatch):
    """Only a finished capture takes CUDA's generators out of capture mode."""
    fake, held = MagicMock(__version__=type(torch.__version__)(version)), []
    cuda = fake.cuda
    cuda.graph_pool_handle.side_effect = ["broken", "new"]
    cuda.graph.return_value.__exit__.side_effect = lambda *_: held.append(
        accelerators._CAPTURING.locked()
    )
    monkeypatch.setattr(accelerators, "torch", fake)
    monkeypatch.setattr(accelerators, "_STREAMS", type(accelerators._STREAMS)())
    accelerators.CudaRecorder(torch.device("cuda:1"), "a generator").recover()
    fake._C._cuda_endAllocateToPool.assert_called_once_with(1, "broken")
    assert cuda.CUDAGraph.return_value.register_generator_state.called == registers
    assert held == [True] and cuda.graph.call_args.args[1] == "new"


@pytest.mark.parametrize("cls", [*NETWORKS, sktext.BPNNClassifier, *LONG_NETWORKS])
def test_no_step_waits_for_the_host_or_needs_what_mps_lacks(cls, encoder_folder, blocks):
    """The meta device holds no values, so anything that would wait for a GPU raises."""
    net = make_small(cls, encoder_folder, max_epochs=1, max_grad_norm=1.0, early_stopping=False)
    X = inputs_for(net, TEXTS[:20])
    net.fit(X, LABELS[:20]).set_params(optimizer=torch.optim.SGD).initialize_optimizer()
    inputs = net._encode_for_training(net._read(X, fitting=False), META)
    net._all_modules().to(META)
    seed_dropout(net.initialize_optimizer().module_, None)
    rows = next(plan_batches(inputs.lengths, 8).rows(inputs))
    assert rows.shape.on_device
    # A replay has no other rows than those on the device.
    with PortableOperations():
        batch = inputs.batch(rows._replace(on_host=None))
        net.train_step(({**batch, "sample_weight": rows.indices.float()}, rows.indices))
    tuned = [parameter for parameter in net.module_.parameters() if parameter.requires_grad]
    assert all(parameter.grad.is_meta for parameter in tuned)


def test_the_trainer_reads_no_loss_within_an_epoch(monkeypatch):
    reads = Counter()

    def counted(name, read):
        return lambda *args, **kwargs: reads.update([name]) or read(*args, **kwargs)

    for name in ("item", "tolist", "__bool__", "__float__"):
        monkeypatch.setattr(torch.Tensor, name, counted(name, getattr(torch.Tensor, name)))
    totals = []
    for batch_size in (4, 64):
        reads.clear()
        train(batch_size=batch_size, callbacks=[callbacks.EarlyStopping()])
        totals.append(reads.total())
    assert 0 < totals[0] == totals[1]


@pytest.mark.parametrize("cls", LONG_NETWORKS)
def test_a_block_gives_the_gradients_of_groups(cls, encoder_folder, request):
    net = make_small(cls, encoder_folder, max_epochs=1, **without_dropout(cls)).fit(TEXTS, LABELS)
    texts, results = long_texts(9), []
    for in_blocks in (False, True):
        if in_blocks:
            request.getfixturevalue("blocks")
        inputs = net._encode_for_training(net._read(texts, fitting=False), torch.device("cpu"))
        (rows,) = plan_batches(inputs.lengths, 9).rows(inputs)
        assert rows.shape.on_device == in_blocks
        logits = net.module_(**inputs.batch(rows))
        tuned = [p for p in net.module_.parameters() if p.requires_grad]
        results.append([logits, *torch.autograd.grad(logits.square().sum(), tuned)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("cls", [sktext.TextCNNClassifier, *LONG_NETWORKS])
def test_shapes_repeat(cls, encoder_folder, blocks):
    net = make_small(cls, encoder_folder, max_epochs=1).fit(TEXTS, LABELS)
    texts = long_texts(400)
    inputs = net._encode_for_training(net._read(texts, fitting=False), torch.device("cpu"))
    plans = [plan_batches(inputs.lengths, 8, np.random.default_rng(seed)) for seed in range(6)]
    shapes = Counter((len(r.on_host), r.shape) for plan in plans for r in plan.rows(inputs))
    assert all(shape.on_device for _, shape in shapes)
    assert len(shapes) < shapes.total() / 10


def test_a_huge_document_is_never_embedded_at_every_position(blocks, monkeypatch):
    net = make_small(sktext.HANClassifier, max_epochs=1).fit(TEXTS, LABELS)
    monkeypatch.setattr(han, "_LARGEST_BLOCK", 1_000)
    inputs = net.get_dataset(["".join(TEXTS * 5), TEXTS[0]]).X
    huge, small = plan_batches(inputs.lengths, 1).rows(inputs)
    assert small.shape.on_device and not huge.shape.on_device
    # On the meta device, asking for the distinct words shows as a read.
    on_gpu = net._encode(net._read(["".join(TEXTS * 5)], fitting=False), META)
    with pytest.raises(NotImplementedError, match="unique"):
        on_gpu.as_groups(np.array([0]))
    assert len(inputs.batch(huge)["ids"]) < 100


def test_a_gpu_shares_a_words_dropout_as_a_cpu_does():
    net = make_small(sktext.BPNNClassifier, max_epochs=1).fit(TEXTS, LABELS)
    inputs = net.get_dataset(TEXTS).X
    words = torch.randint(len(inputs.word_ids), (9, 12), generator=torch.Generator().manual_seed(0))
    for listed, slots in (inputs._distinct_words(words), inputs._first_occurrences(words)):
        assert listed[slots].equal(words)
        assert len(slots.unique()) == len(words.unique())


def test_a_gpu_predicts_in_few_batches_of_bounded_size():
    class OnGpu:
        device, lengths = torch.device("cuda"), np.random.default_rng(0).integers(1, 33, 25_000)

    spans = plan_inference(OnGpu, 128).spans
    assert len(spans) <= 13
    OnGpu.lengths = OnGpu.lengths * 16
    assert max((b - a) * w for a, b, w in plan_inference(OnGpu, 128).spans) <= 2**17


def test_a_shared_encoder_stays_on_the_cpu_and_its_copy_goes_with_its_user(encoder_folder):
    encoder = load_encoder(encoder_folder)
    moved = weakref.ref(encoder._model_on(META))
    assert moved().device == META and encoder._model_on(META) is moved()
    assert load_encoder(encoder_folder).model.device.type == "cpu"
    del encoder
    gc.collect()
    assert moved() is None


def test_a_corpus_too_large_for_the_device_is_sent_a_batch_at_a_time(monkeypatch):
    net = make_small(sktext.TextCNNClassifier, max_epochs=1).fit(TEXTS, LABELS)
    monkeypatch.setattr("sktext.training.batching.has_room_for", lambda *_: False)
    inputs = net._encode(net._read(TEXTS, fitting=False), META)
    rows = next(plan_batches(inputs.lengths, 4).rows(inputs))
    assert inputs.words.is_cpu and not rows.shape.on_device
    assert all(tensor.is_meta for tensor in inputs.batch(rows).values())


def test_running_out_of_memory_names_the_remedy(monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(sktext.TextCNNClassifier, "train_step", exhaust)
    with pytest.raises(MemoryError, match="Lower batch_size"):
        train()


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


@pytest.fixture
def rich_texts(monkeypatch):
    monkeypatch.setattr(accelerators, "_LARGE_TABLE", 0)
    # Each word is in two texts, or it would not be stored.
    return [
        text + "".join(f" w{row // 2}x{n}" for n in range(12)) for row, text in enumerate(TEXTS)
    ]


def test_a_large_table_is_updated_by_rows_unless_gradients_are_watched(rich_texts):
    net = make_small(sktext.BPNNClassifier, batch_size=4).fit(rich_texts, LABELS)
    assert net.module_.embedding.sparse
    assert net.score(*make_corpus(30, seed=1)) > 0.9
    clipping = [callbacks.GradientNormClipping(1.0)]
    for name, value in [("max_grad_norm", 1.0), ("callbacks", clipping), ("accelerate", False)]:
        usual = getattr(net, name)
        for setting, is_sparse in [(value, False), (usual, True)]:
            net.set_params(**{name: setting}).partial_fit(rich_texts, LABELS)
            assert net.module_.embedding.sparse == is_sparse
    # The table's moments carried over each change.
    steps = {int(state["step"]) for state in net.optimizer_.state.values()}
    assert steps == {sum(net.history[:, "train_batch_count"])}


def test_a_callback_does_not_change_how_a_large_table_is_optimised(rich_texts, tmp_path):
    net = make_small(sktext.BPNNClassifier, batch_size=4)
    expected = net.fit(rich_texts, LABELS).predict_proba(TEXTS)
    given = [callbacks.EpochScoring("accuracy"), callbacks.Checkpoint(dirname=tmp_path)]
    found = net.set_params(callbacks=given).fit(rich_texts, LABELS).predict_proba(TEXTS)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("cls", NETWORKS[:3])
def test_bfloat16_gives_the_same_gradients_within_its_precision(cls):
    net = make_small(cls, max_epochs=1).fit(TEXTS, LABELS)
    batch, _ = next(net.set_params(batch_size=64).get_iterator(net.get_dataset(TEXTS)))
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
