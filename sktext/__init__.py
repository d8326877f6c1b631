"""Chinese and English text classification, as scikit-learn transformers and skorch networks."""

import re
from importlib import import_module
from importlib.resources import files
from typing import Any

from sktext.recipes import classes_by_path

__version__ = "0.2.0"

# The stub lists the public names, for type checkers too. Each loads on first use, so that importing
# sktext doesn't import torch.
_STUB = files(__name__).joinpath("__init__.pyi").read_text(encoding="utf-8")
_MODULES = {name: module for module, name in re.findall(r"from sktext\.(\S+) import (\w+)", _STUB)}
_MODULES |= classes_by_path()

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sktext' has no attribute {name!r}")
    return getattr(import_module(f"sktext.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
