"""Write api.md from the public docstrings: python docs/write_api.py"""

import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import sktext
from sktext.training.network import NetworkClassifier

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

<!-- write_api.py writes this page from the docstrings. Edit those. -->

Import every name from `sktext`. Estimators also have scikit-learn's usual methods, such as
`get_params` and `set_params`. In the examples, `encoder_folder` is an encoder's name or folder.
"""
LISTS = ("Parameters", "Returns", "Attributes", "See Also")
# What all the networks share is written once, under "Every network".
SHARED = {
    "Parameters": inspect.cleandoc(NetworkClassifier._parameter_docs),
    "Attributes": inspect.cleandoc(NetworkClassifier._attribute_docs),
}


def split_sections(docstring: str) -> dict[str, str]:
    """A NumPy docstring's text under each heading. The opening text is under ""."""
    parts = ["", *re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring))]
    return {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def split_entries(section: str) -> list[str]:
    return re.split(r"\n(?=\S)", section.strip())


def link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})" if name in sktext.__all__ else f"`{name}`"


def prose(text: str) -> str:
    text = re.sub(r":(class|func|meth):", "", text).replace("::\n", ":\n")
    return re.sub(r"``(.+?)``|`(.+?)`", lambda m: f"`{m[1]}`" if m[1] else link(m[2]), text)


def bullet(title: str, entry: str) -> str:
    head, _, text = entry.partition("\n")
    names, _, kind = head.partition(" : ")
    if title == "See Also":
        head, text = link(names), f"{kind} {text}"
    elif title != "Returns":
        head = f"`{names}`" + (f" ({prose(kind)})" if kind else "")
    return f"- {head}" + (f": {prose(' '.join(text.split()))}" if text else "")


def describe(docstring: str, is_network: bool = False) -> Iterator[str]:
    for title, text in split_sections(docstring).items():
        if title:
            yield f"**{title}**"
        if title in LISTS:
            entries = split_entries(text)
            shared = split_entries(SHARED[title]) if is_network and title in SHARED else []
            bullets = [bullet(title, entry) for entry in entries if entry not in shared]
            yield "\n".join(
                bullets + ["- Those of [every network](#every-network)."] * bool(shared)
            )
        elif text:
            yield f"```pycon\n{text}\n```" if title == "Examples" else prose(text)


def arguments(function: Any) -> list[str]:
    """Without annotations, which the docstring gives in words."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    found = list(map(str, bare))
    kinds = [p.kind.name for p in bare]
    if "KEYWORD_ONLY" in kinds and "VAR_POSITIONAL" not in kinds:
        found.insert(kinds.index("KEYWORD_ONLY"), "*")
    return found


def signature(name: str, function: Any) -> str:
    lines = [f"{name}("]
    for argument in arguments(function):
        if len(lines[-1] + argument) > 96:
            lines.append("    ")
        lines[-1] += f"{argument}, "
    text = "\n".join(map(str.rstrip, lines)).removesuffix(",")
    return f"```text\n{text})\n```"


def is_ours(member: Any) -> bool:
    return inspect.isfunction(member) and member.__module__.startswith("sktext.")


def methods(cls: type, base: type = object) -> Iterator[str]:
    """The documented ones that sktext defines, other than those of `base`."""
    for name, method in inspect.getmembers(cls, is_ours):
        is_usual = name.startswith(("_", "set_params", "get_params"))
        if method.__doc__ and not is_usual and method is not getattr(base, name, None):
            opening, *rest = describe(method.__doc__)
            text = "\n\n".join([f"`{name}({', '.join(arguments(method))})`: {opening}", *rest])
            yield "- " + re.sub(r"\n(?=.)", "\n  ", text)


def document(name: str) -> Iterator[str]:
    item = getattr(sktext, name)
    is_class = isinstance(item, type)
    is_network = is_class and issubclass(item, NetworkClassifier)
    yield f"### {name}"
    # Another library's signature would change with its version.
    if is_ours(function := item.__init__ if is_class else item):
        yield signature(name, function)
    yield from describe(item.__doc__, is_network)
    if is_class and (found := list(methods(item, NetworkClassifier if is_network else object))):
        yield from ("**Methods**", "\n".join(found))


def document_networks() -> Iterator[str]:
    yield "## Every network"
    yield "A network's own signature has its defaults, a few of which differ from these."
    for title, text in SHARED.items():
        yield from describe(f"\n{title}\n---\n{text}")
    yield from ("**Methods**", "\n".join(methods(NetworkClassifier)))


def area_of(name: str) -> str:
    return sktext._MODULES[name].partition(".")[0].capitalize()


def render() -> str:
    names = sorted(sktext.__all__, key=lambda name: (area_of(name), name.lower()))
    index, body = ["| Area | Names |", "| --- | --- |"], []
    for area, members in ((area, list(group)) for area, group in groupby(names, area_of)):
        index.append(f"| {area} | {', '.join(map(link, members))} |")
        body += [f"## {area}", *(block for name in members for block in document(name))]
    blocks = [INTRODUCTION.rstrip(), "\n".join(index), *body, *document_networks()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
