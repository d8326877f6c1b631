"""The saved form of an estimator: plain data, a format version and a public class name."""

import copyreg
import platform
from abc import ABCMeta
from functools import cache
from importlib.metadata import version
from typing import Any, TypeVar

import sktext
from sktext.base.record import migrate_record

FORMAT_VERSION = 3

_Class = TypeVar("_Class", bound=type)


class NewerFormatError(ValueError):
    """A model was saved by a later sktext, in a form that this one cannot read."""


class SavedByName(ABCMeta):
    """The type of a class that `public` can mark. pickle picks a reducer by an object's type."""


def public(cls: _Class) -> _Class:
    """Make pickles name the class ``sktext.X``, so that its file can move."""
    assert isinstance(cls, SavedByName), "a public class needs metaclass=SavedByName"
    cls._is_public = True  # type: ignore[attr-defined]
    return cls


def is_public(cls: type) -> bool:
    """Whether this very class is one of sktext's, and not a user's subclass of one."""
    return vars(cls).get("_is_public", False)


def _reduce_class(cls: type) -> Any:
    # Setting __module__ would do as much, but would hide the source from inspect and editors.
    return (vars(sktext)["__getattr__"], (cls.__name__,)) if is_public(cls) else cls.__qualname__


copyreg.pickle(SavedByName, _reduce_class)


@cache
def installed_versions() -> dict[str, str]:
    ours = {"sktext": sktext.__version__, "format": str(FORMAT_VERSION)}
    libraries = {name: version(name) for name in ("scikit-learn", "torch", "numpy")}
    return {**ours, **libraries, "python": platform.python_version()}


class SavedState(metaclass=SavedByName):
    """Pickles an object's attributes together with the format that they are in."""

    def _export_state(self) -> dict[str, Any]:
        """Return the attributes to save: all but those named ``_live_...``, which are rebuilt."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_live_")}

    def _import_state(self, state: dict[str, Any]) -> None:
        """Undo `_export_state`."""
        self.__dict__.update(state)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        """Bring the attributes of an earlier format up to date, in place, changing no answer."""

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
        attributes = dict(state["attributes"])
        if state["format"] < FORMAT_VERSION:
            attributes = migrate_record(attributes)
            self._migrate_state(attributes, state["format"])
        self._import_state(attributes)
