"""Imports of optional and of noisy dependencies."""

import importlib
import importlib.util
import warnings
from pathlib import Path
from types import ModuleType


def package_folder(package: str) -> Path:
    """Find an installed package's data files without paying for its import."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent


def require_extra(package: str, extra: str, feature: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise ImportError(
            f"{feature} needs the package {package}. Install it with `pip install {package}`, "
            f'or with `pip install ".[{extra}]"` in a clone of sktext.'
        )


def import_quietly(module: str) -> ModuleType:
    """Import a module that warns about its own source code, which no user can act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(module)
