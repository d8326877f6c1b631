"""Messages for users: warnings, progress, commands to run, and their text made safe to print.

A message names an option as `sheet=` or `header=False`, which the command line spells as a flag.
"""

import logging
import re
import shlex
import sys
import warnings
from collections.abc import Mapping
from typing import Any

# Frames of these stand between a user's call and the code that warns.
_LIBRARIES = {"sktext", "sklearn", "skorch", "joblib", "torch", *sys.stdlib_module_names}
# Controls, line separators, marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class SktextWarning(UserWarning):
    """The category of sktext's warnings, by which they can be silenced or made errors.

    Examples
    --------
    >>> import warnings
    >>> from sktext import SktextWarning, TextChunker
    >>> with warnings.catch_warnings(action="ignore", category=SktextWarning):
    ...     chunks = TextChunker(2, 1, 1).fit_transform(["A text that is cut short."])
    """


def warn(message: str, category: type[Warning] = SktextWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def escape_controls(text: object, keep: str = "") -> str:
    """Write such characters as Python's escapes, except those in `keep`."""
    return _ACTIVE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(text))


def inform(message: str) -> None:
    """Say what is being done, to whoever listens to the logger "sktext"."""
    logging.getLogger("sktext").info(message)


def spell_options(options: Mapping[str, Any]) -> str:
    """As flags, each after a space. One that is None is left out, and a list is repeated."""
    words = list[str]()
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{flag}", str(each)]
    return "".join(f" {shlex.quote(word)}" for word in words)
