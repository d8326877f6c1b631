import os

# The models are tiny, and test processes that each take every core only slow one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.pop("SKTEXT_CACHE", None)

import pytest
from hypothesis import settings

from tests.support import IS_STRICT, build_encoder

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_STRICT_FILTERS = [
    "error",
    # skorch imports torch_geometric wherever it is installed.
    "ignore:`torch.jit.script` is deprecated:DeprecationWarning",
    # The oldest matplotlib calls pyparsing by its earlier names.
    "ignore:.* deprecated.* use '[a-z_]+':DeprecationWarning:(matplotlib|pyparsing)",
    # With psutil, joblib takes a worker's import of torch for a leak, and replaces the worker. As
    # an error, this would kill the thread that does so, and the search would wait for ever.
    "ignore:A worker stopped while some jobs were given:UserWarning",
]


def pytest_configure(config):
    for line in _STRICT_FILTERS if IS_STRICT else ():
        config.addinivalue_line("filterwarnings", line)


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return str(build_encoder(tmp_path_factory.mktemp("encoder")))
