"""Characters that would act on a terminal or a page, instead of showing."""

import re

# Controls, line separators, marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: object, keep: str = "") -> str:
    """Write such characters as Python's escapes, except those in `keep`."""
    return _ACTIVE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], str(text))
