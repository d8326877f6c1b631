"""The report's sentences, in the reader's language."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "zh")


class Wording:
    """Called with a key of phrases.toml, such as "next.heading", and the values for its braces."""

    def __init__(self, language: str = "en") -> None:
        if language not in LANGUAGES:
            raise ValueError(f"The language must be {' or '.join(LANGUAGES)}; got {language!r}.")
        self._language = language

    def __call__(self, key: str, **values: Any) -> str:
        section, _, name = key.partition(".")
        return read_phrases()[section][name][self._language].format(**values)

    def get(self, key: str, default: str, **values: Any) -> str:
        """For words that come from elsewhere, and stay as they are unless there is a phrase."""
        section, _, name = key.partition(".")
        is_known = self._language in read_phrases()[section].get(name, {})
        return self(key, **values) if is_known else default

    def join(self, names: Iterable[object]) -> str:
        return self("page.comma").join(map(str, names)) or self("page.none")


ENGLISH = Wording()


@cache
def read_phrases() -> dict[str, dict[str, dict[str, str]]]:
    return tomllib.loads(files("sktext.reporting").joinpath("phrases.toml").read_text("utf-8"))
