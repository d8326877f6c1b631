"""The API reference and the list of licences keep up with the package."""

import configparser
import inspect
import re
from pathlib import Path

import pytest

import sktext
from docs import write_api
from sktext.encoders import choice as encoder_choice
from tests.support import public_estimators

ROOT = Path(__file__).parent.parent


def names_under(title, item):
    entries = write_api.split_entries(write_api.split_sections(item.__doc__).get(title, ""))
    heads = (re.split(" : |\n", entry)[0] for entry in entries if entry)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


def test_the_api_reference_is_current():
    is_current = write_api.PAGE.read_text(encoding="utf-8") == write_api.render()
    assert is_current, "Run python docs/write_api.py"


@pytest.mark.parametrize("name", sktext.__all__)
def test_a_docstring_names_what_goes_in_and_comes_out(name):
    item = getattr(sktext, name)
    assert names_under("See Also", item) <= set(sktext.__all__) - {name}
    if inspect.isfunction(item) or item in public_estimators():
        assert names_under("Parameters", item) == set(inspect.signature(item).parameters)
    if inspect.isfunction(item) and inspect.signature(item).return_annotation is not None:
        assert names_under("Returns", item)
    if item in public_estimators() and item is not sktext.TextCleaner:
        assert names_under("Attributes", item)


def test_every_dependency_and_default_encoder_has_its_licence_listed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    extras = setup["options.extras_require"]
    lists = [extras[name] for name in extras if name not in ("test", "dev")]
    packages = re.findall(r"(?m)^[\w-]+", "".join([setup["options"]["install_requires"], *lists]))
    words = re.findall(r"[\w/-]+", (ROOT / "docs" / "licences.md").read_text(encoding="utf-8"))
    assert "gensim" in packages and {*packages, *encoder_choice._MEGABYTES} <= set(words)
