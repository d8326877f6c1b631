import pytest

from sktext import export_model, make_recipe
from tests.support import make_corpus


@pytest.fixture(scope="session")
def fast():
    return make_recipe("fast").fit(*make_corpus())


@pytest.fixture
def folder(fast, tmp_path):
    return export_model(fast, tmp_path / "model")
