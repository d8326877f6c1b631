import numpy as np
import pytest

from sktext.base.duplicates import document_digests
from sktext.base.record import Fingerprint


def digests(template, n):
    return document_digests([template.format(number) for number in range(n)])


@pytest.mark.parametrize("n_others", [1, 60, 5_000])
def test_a_guess_cannot_be_confirmed(n_others):
    trained = np.append(digests("row {}", n_others), document_digests(["my pin is 4821"]))
    passing = Fingerprint.of(trained).passes(digests("my pin is {:04}", 10_000))
    assert passing[4821] and passing.sum() > 300


@pytest.mark.parametrize("n_seen", [0, 100, 1_000, 2_000])
def test_it_tells_how_much_of_a_file_was_trained_on(n_seen):
    fingerprint = Fingerprint.from_json(Fingerprint.of(digests("row {}", 3_000)).to_json())
    file = np.append(digests("row {}", n_seen), digests("new {}", 2_000 - n_seen))
    exact = n_seen in (0, 2_000)
    assert fingerprint.share_of(file) == pytest.approx(n_seen / 2_000, abs=0 if exact else 0.015)


def test_added_texts_pass_beside_the_first():
    first, more = digests("row {}", 10), digests("new {}", 500)
    both = Fingerprint.of(first).including(more)
    assert both.passes(np.append(first, more)).all() and both.bits.mean() < 0.17
