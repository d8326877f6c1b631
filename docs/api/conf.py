"""Sphinx settings for the API reference."""

from sphinx.application import Sphinx

import sktext

project = "sktext"
release = sktext.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True


def skip_borrowed(app: Sphinx, what: str, name: str, member: object, *_: object) -> bool | None:
    """scikit-learn, skorch and pandas document their own methods."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if module.startswith("sktext") else True


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_borrowed)
