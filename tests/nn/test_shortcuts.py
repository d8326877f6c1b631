"""The shortcuts of tuning on a CPU, against the plain layers of transformers."""

import pickle

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch.nn.functional import normalize

from sktext import EncoderClassifier
from sktext.nn.fast import encode_bert
from sktext.nn.layers import TokenStates
from sktext.nn.randomness import seed_dropout
from sktext.nn.shortcuts import Shortcuts
from tests.encoders.test_loading import SMALL, build, byte_tokenizer
from tests.support import make_corpus

NEARLY_NONE = 1e-12
GENERATOR = torch.Generator().manual_seed(0)
MASK = torch.arange(9) < torch.randint(1, 10, (24, 1), generator=GENERATOR)
IDS = torch.randint(5, 99, MASK.shape, generator=GENERATOR) * MASK
# As in a batch whose rows are mostly learnt.
PULL = normalize(torch.randn(24, 1, SMALL["hidden_size"], generator=GENERATOR), dim=2)
PULL = PULL * (0.8 ** torch.arange(24)[:, None] * MASK / MASK.sum(1, keepdim=True))[..., None]


def make_layer(folder, n_frozen, dropout=0.0):
    sizes = SMALL | {"num_hidden_layers": 3, "intermediate_size": 16, "initializer_range": 0.3}
    layer = TokenStates(build(folder, "bert", byte_tokenizer("$A"), **sizes), dropout).train()
    layer.requires_grad_(False).model.encoder.layer[n_frozen:].requires_grad_(True)
    seed_dropout(layer, torch.Generator().manual_seed(0))
    return layer


def gradient(layer, run=encode_bert, pull=PULL):
    weights = [p for p in layer.parameters() if p.requires_grad]
    found = torch.autograd.grad((run(layer, IDS, MASK) * pull).sum(), weights)
    return torch.cat([each.flatten() for each in found])


def in_bfloat16(*inputs):
    with torch.autocast("cpu", torch.bfloat16):
        return encode_bert(*inputs)


@pytest.mark.parametrize("n_frozen", [0, 2])
def test_selective_backprop_gives_the_plain_gradient_on_average(n_frozen, tmp_path):
    layer = make_layer(tmp_path, n_frozen)
    plain = gradient(layer, TokenStates.forward)
    for variance in (0.0, NEARLY_NONE):
        layer.shortcuts = Shortcuts(variance, {})
        torch.testing.assert_close(gradient(layer), plain, atol=1e-4, rtol=1e-3)
    assert (gradient(layer, in_bfloat16) - plain).norm() < 0.1 * plain.norm()
    layer.shortcuts = Shortcuts(0.25, None)
    errors = torch.stack([gradient(layer) - plain for _ in range(100)]) / plain.norm()
    assert 0.1 < errors.square().sum(1).mean() < 0.4
    assert errors.mean(0).norm() < 0.1
    assert not gradient(layer, pull=0 * PULL).any()
    assert gradient(layer, pull=torch.cat([PULL[:-1], PULL[-1:] * torch.nan])).isnan().any()


def test_selective_backprop_repeats_the_dropout_of_its_forward_pass(tmp_path):
    layer = make_layer(tmp_path, n_frozen=1, dropout=0.3)
    layer.shortcuts = Shortcuts(NEARLY_NONE, None)

    def loss(seed=1):
        seed_dropout(layer, torch.Generator().manual_seed(seed))
        return (encode_bert(layer, IDS, MASK) * PULL).sum()

    bias = layer.model.encoder.layer[1].attention.self.value.bias
    [slope], before = torch.autograd.grad(loss(), bias), loss().item()
    assert loss(seed=2).item() != before
    bias.data += 1e-3 * slope / slope.norm()
    assert (loss().item() - before) / 1e-3 == pytest.approx(slope.norm().item(), rel=0.05)


def test_kept_states_follow_the_layers_as_they_freeze_and_thaw(tmp_path):
    layer = make_layer(tmp_path, n_frozen=0)
    layer.shortcuts, blocks = Shortcuts(0.0, {}), layer.model.encoder.layer
    for n_frozen, rows in [(1, slice(8)), (2, slice(4, 12)), (2, slice(24)), (1, slice(6, 18))]:
        blocks.requires_grad_(True)[:n_frozen].requires_grad_(False)
        ids, mask = IDS[rows], MASK[rows]
        expected = layer(ids, mask)[mask]
        torch.testing.assert_close(encode_bert(layer, ids, mask)[mask], expected, atol=1e-4, rtol=0)
    # These rows no longer pass through the lowest layer.
    blocks[0].output.dense.weight.mul_(5)
    torch.testing.assert_close(encode_bert(layer, ids, mask)[mask], expected, atol=1e-4, rtol=0)
    assert pickle.loads(pickle.dumps(layer.shortcuts)).kept is None
    for is_thawed in (True, False):
        blocks[0].requires_grad_(is_thawed)
        states = encode_bert(layer, ids, mask)[mask]
    torch.testing.assert_close(states, layer(ids, mask)[mask], atol=1e-4, rtol=0)


def test_a_fit_with_shortcuts_resumes_to_the_same_model(tmp_path, monkeypatch):
    class Killer(Callback):
        def on_epoch_begin(self, net, **_):
            if len(net.history) == 3 and kills:
                raise kills.pop()

    monkeypatch.setattr("sktext.classifiers.encoder._FEWEST_TO_HASTEN", 1)
    make_layer(tmp_path, n_frozen=0)
    (texts, labels), kills = make_corpus(40), []
    how = {"n_tuned_layers": 1, "checkpoint": tmp_path / "fit", "callbacks": [Killer]}
    model = EncoderClassifier(encoder=tmp_path, precision="float32", random_state=0, **how)
    unbroken = model.fit(texts, labels).predict_proba(texts)
    kills.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        model.fit(texts, labels)
    assert model.fit(texts, labels).resumed_from_step_
    assert (model.predict_proba(texts) == unbroken).all()


def test_only_a_long_fit_samples_its_gradients(encoder_folder, monkeypatch):
    texts, labels = make_corpus(60)

    def answers(**params):
        model = EncoderClassifier(encoder=encoder_folder, dropout=0, random_state=0, **params)
        return model.fit(texts, labels).predict_proba(texts)

    exact = answers()
    monkeypatch.setattr("sktext.classifiers.encoder._FEWEST_TO_HASTEN", 1)
    assert (answers(selective_backprop=False) == exact).all()
    sampled = answers()
    assert (sampled == answers()).all() and (sampled != exact).any()
    np.testing.assert_allclose(sampled, exact, atol=0.05)
    exact_steps = {"optimizer": torch.optim.LBFGS, "optimizer__param_groups": [("*", {})]}
    exact_steps |= {"optimizer__max_iter": 2, "max_epochs": 1}
    assert (answers(**exact_steps) == answers(**exact_steps, selective_backprop=False)).all()
