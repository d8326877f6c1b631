"""The saved form of an estimator: plain data, a format version and a public class name."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar

import sktext

FORMAT_VERSION = 1

_Class = TypeVar("_Class", bound=type)


class NewerFormatError(ValueError):
    """A model was saved by a later sktext, in a form that this one cannot read."""


def public(cls: _Class) -> _Class:
    """Make pickles name the class ``sktext.X``, so that its file can move."""
    cls.__module__ = "sktext"
    return cls


@cache
def installed_versions() -> dict[str, str]:
    ours = {"sktext": sktext.__version__, "format": str(FORMAT_VERSION)}
    libraries = {name: version(name) for name in ("scikit-learn", "torch", "numpy")}
    return {**ours, **libraries, "python": platform.python_version()}


class SavedState:
    """Pickles an object's attributes together with the format that they are in."""

    def _export_state(self) -> dict[str, Any]:
        """Return the attributes to save: all but those named ``_live_...``, which are rebuilt."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_live_")}

    def _import_state(self, state: dict[str, Any]) -> None:
        """Undo `_export_state`."""
        self.__dict__.update(state)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "sktext": sktext.__version__,
            "attributes": self._export_state(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT_VERSION:
            raise NewerFormatError(
                f"This model was saved by sktext {state['sktext']} in format {state['format']}, "
                f"but sktext {sktext.__version__} reads formats up to {FORMAT_VERSION}. "
                "Upgrade sktext to open it."
            )
        self._import_state(dict(state["attributes"]))
