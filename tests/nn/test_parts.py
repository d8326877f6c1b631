"""Each masked part against an obvious reference that sees one unpadded row at a time."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from sktext.nn.fast import VARIANTS, MaskedModule
from sktext.nn.layers import (
    Convolutions,
    Lookup,
    RecurrentEncoder,
    TokenEmbedding,
    TokenStates,
    length_mask,
)
from sktext.nn.loss import CrossEntropy
from sktext.nn.models import LeNet
from sktext.nn.poolers import (
    AttentionPooler,
    ConvolutionPooler,
    FinalStatePooler,
    MaxPooler,
    MeanPooler,
)
from sktext.nn.randomness import Dropout, SeededInit, seed_dropout

LENGTHS = torch.tensor([7, 1, 4, 2])
MASK = length_mask(LENGTHS, 8)


@pytest.fixture(autouse=True)
def _seeded():
    with SeededInit(torch.Generator().manual_seed(0)):
        yield


def check(part, reference):
    """Outputs and gradients agree, with loud noise in the padding."""
    x = torch.randn(4, 8, 6).requires_grad_()
    output = part(torch.where(MASK[..., None], x, x * 100), MASK)
    actual = [output[row, :n] if output.ndim == 3 else output[row] for row, n in enumerate(LENGTHS)]
    expected = [reference(x[row, :n]) for row, n in enumerate(LENGTHS)]
    torch.testing.assert_close(actual, expected)
    gradients = [
        torch.autograd.grad(torch.cat(rows).square().sum(), x) for rows in (actual, expected)
    ]
    torch.testing.assert_close(*gradients)


def convolve(convolutions, x):
    outputs = [layer(F.pad(x.T, (0, layer.kernel_size[0] - 1))) for layer in convolutions.filters]
    return torch.cat(outputs).T.relu()


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_recurrent_encoder_and_final_states_are_torchs(cell, bidirectional):
    encoder = RecurrentEncoder(6, 5, cell=cell, bidirectional=bidirectional, n_layers=2)
    reference = cell(6, 5, num_layers=2, bidirectional=bidirectional)
    directions = {"": encoder.forwards, "_reverse": encoder.backwards or []}
    reference.load_state_dict(
        {
            name.replace("l0", f"l{depth}") + suffix: weights
            for suffix, layers in directions.items()
            for depth, layer in enumerate(layers)
            for name, weights in layer.state_dict().items()
        }
    )
    check(encoder, lambda x: reference(x)[0])

    def final_states(x):
        hidden = reference(x)[1][0] if cell is nn.LSTM else reference(x)[1]
        return hidden[-1 - bidirectional :].flatten()

    pooler = FinalStatePooler(encoder.output_size, bidirectional)
    check(lambda x, mask: pooler(encoder(x, mask), mask), final_states)


def test_convolutions():
    convolutions = Convolutions(6, (1, 3, 5), 4)
    check(convolutions, lambda x: convolve(convolutions, x))


def test_poolers():
    check(MeanPooler(6), lambda x: x.mean(0))
    check(MaxPooler(6), lambda x: x.amax(0))
    cnn = ConvolutionPooler(6, (2, 5), 4)
    check(cnn, lambda x: convolve(cnn.convolutions, x).amax(0))
    attention = AttentionPooler(6)
    context = attention.context.weight[0]
    check(attention, lambda x: (attention.project(x).tanh() @ context).softmax(0) @ x)


LAYERS = {
    "lstm": lambda: RecurrentEncoder(6, 5, n_layers=2),
    "one-way lstm": lambda: RecurrentEncoder(6, 5, bidirectional=False),
    "gru": lambda: RecurrentEncoder(6, 5, cell=nn.GRU, n_layers=2),
    "one-way gru": lambda: RecurrentEncoder(6, 5, cell=nn.GRU, bidirectional=False),
    "convolutions": lambda: Convolutions(6, (1, 3, 5), 4),
    "textcnn": lambda: ConvolutionPooler(6, (1, 2, 11), 9),
    "max": lambda: MaxPooler(6),
}


def test_every_fast_variant_is_tested():
    # That one reads ids, and is tested with EncoderClassifier.
    assert {type(make()) for make in LAYERS.values()} == set(VARIANTS) - {TokenStates}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize(("n_tokens", "copies"), [(5, 1), (5, 16), (32, 16)])
def test_a_fast_variant_has_its_layers_outputs_and_gradients(name, is_dense, n_tokens, copies):
    layer, mask = LAYERS[name](), MASK.repeat(copies, 1)
    table = torch.randn(n_tokens, 6).requires_grad_()
    lookup = Lookup(table, torch.randint(n_tokens, mask.shape), torch.rand(mask.shape) * mask, mask)

    def both():
        fast = VARIANTS[type(layer)](layer, lookup.dense() if is_dense else lookup, mask)
        outputs = fast, layer(lookup.dense(), mask)
        return [output[mask] if output.ndim == 3 else output for output in outputs]

    with torch.no_grad():
        torch.testing.assert_close(*both())
    outputs, wanted = both(), [table, *layer.parameters()]
    torch.testing.assert_close(*outputs)
    gradients = [torch.autograd.grad(output.square().sum(), wanted) for output in outputs]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_subclass_or_a_hook_runs_the_plain_layer():
    class Doubled(MaxPooler):
        def forward(self, x, mask):
            return 2 * super().forward(x, mask)

    x, seen = torch.randn(4, 8, 6), []
    torch.testing.assert_close(MaskedModule().run(Doubled(6), x, MASK), 2 * MaxPooler(6)(x, MASK))
    pooler = ConvolutionPooler(6, (2,), 3)
    pooler.convolutions.filters[0].register_forward_hook(lambda *call: seen.append(call[2].shape))
    MaskedModule().run(pooler, x, MASK)
    assert seen == [(4, 3, 8)]


@pytest.mark.parametrize("fusion", ["row", "columns"])
def test_embedding_weighs_tokens_and_fuses_the_document(fusion):
    vectors, document, weights = torch.randn(3, 2), torch.randn(2, 2), torch.rand(2, 2)
    slots, lengths = torch.tensor([[2, 0], [1, 1]]), torch.tensor([2, 1])
    embedding = TokenEmbedding(0, 2, document_size=2, fusion=fusion)
    lookup = embedding(torch.zeros(3), slots, lengths, vectors, weights, document)
    for row, n in enumerate(lengths):
        tokens = vectors[slots[row, :n]] * weights[row, :n, None]
        expected = torch.cat([tokens, document[row : row + 1]])
        if fusion == "columns":
            expected = torch.cat([tokens, document[row].expand(n, -1)], dim=1)
        torch.testing.assert_close(lookup.dense()[row][lookup.mask[row]], expected)


def test_lenet_lays_the_vector_out_row_by_row():
    lenet, vectors = LeNet(7, 2, (6, 16), 5, dropout=0), torch.randn(1, 7)
    grid = torch.tensor([*vectors[0], 0, 0]).view(1, 1, 3, 3)
    torch.testing.assert_close(lenet(vectors), lenet.head(lenet.features(grid)))
    assert LeNet(1, 2, (6, 16), 5, dropout=0)(vectors[:, :1]).shape == (1, 2)


def test_lenet_follows_the_vector_with_shuffled_copies():
    lenet, grids = LeNet(20, 2, (6, 16), 5, dropout=0, n_copies=3), []
    lenet.features.register_forward_pre_hook(lambda _, inputs: grids.append(inputs[0]))
    lenet(torch.arange(1.0, 21)[None])
    *copies, padding = (part.tolist() for part in grids[0].flatten().split(20))
    assert copies[0] == sorted(copies[1]) == sorted(copies[2]) == list(range(1, 21))
    assert len(set(map(tuple, copies))) == 3 and padding == [0] * 4


def test_loss():
    logits, weight = torch.randn(1, 2), [1.0, 3.0]
    loss, log_p = CrossEntropy(False, weight), logits[0].log_softmax(0)
    torch.testing.assert_close(loss(logits, torch.tensor([1])), -3 * log_p[1])
    soft = torch.tensor([[0.25, 0.75]])
    torch.testing.assert_close(loss(logits, soft), -0.25 * log_p[0] - 3 * 0.75 * log_p[1])
    p = logits[0].sigmoid()
    expected = -(1 - p[0]).log() - 3 * p[1].log()
    torch.testing.assert_close(
        CrossEntropy(True, weight)(logits, torch.tensor([[0, 1.0]])), expected
    )


def test_dropout_keeps_the_mean_and_only_acts_in_training():
    dropout, x = Dropout(0.25, shared=1), torch.ones(4_000, 2)
    seed_dropout(dropout, torch.Generator().manual_seed(0))
    dropped = dropout(x)
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert dropped[:, 0].equal(dropped[:, 1])
    assert dropout.eval()(x) is x
