"""The versions that sktext declares, and what the oldest Python asks of its code."""

import ast
import re
from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tests.support import run_python

ROOT = Path(__file__).parent.parent
SETUP = ConfigParser()
SETUP.read(ROOT / "setup.cfg", encoding="utf-8")


def versions(lines, operator):
    """Each requirement's version under this operator, or None."""
    requirements = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return {
        each.name: next(
            (Version(s.version) for s in each.specifier if s.operator == operator), None
        )
        for each in requirements
    }


def test_the_oldest_environment_pins_every_floor():
    extras = SETUP["options.extras_require"]
    lists = [SETUP["options"]["install_requires"]]
    lists += [extras[name] for name in extras if name not in ("test", "dev")]
    pins = (ROOT / ".ci" / "oldest.txt").read_text(encoding="utf-8")
    floors = versions("\n".join(lists).splitlines(), ">=")
    assert versions(pins.splitlines(), "==") == floors and None not in floors.values()
    assert floors.keys() <= versions((lists[0] + extras["test"]).splitlines(), ">=").keys()


def test_only_the_listed_pythons_are_accepted():
    accepted = SpecifierSet(SETUP["options"]["python_requires"])
    listed = re.findall(r"Python :: (3\.\d+)", SETUP["metadata"]["classifiers"])
    assert list(accepted.filter(f"3.{minor}" for minor in range(30))) == listed


def possessive_strings(source):
    """Strings other than docstrings that, as a pattern, would be possessive or atomic."""
    nodes = list(ast.walk(ast.parse(source)))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            text = "".join(v.value if isinstance(v, ast.Constant) else "x" for v in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            text = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
        else:
            continue
        bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^\\\]])*\]", "x", text)
        if node not in skipped and re.search(r"[*+?}]\+|\(\?>", bare):
            yield text


@pytest.mark.parametrize(
    ("source", "count"),
    [
        (r"""p = "a++", "(?:a)*+", "a{2}+", "(?>a)", f"[{x}]?+", f"{x}++" """, 6),
        (r"""p = r"\++", "[*+]", f"{x}+", "a*?" """, 0),
    ],
)
def test_possessive_patterns_are_recognised(source, count):
    assert len(list(possessive_strings(source))) == count


def test_no_pattern_is_possessive():
    """Python 3.11.0 to 3.11.4 match them wrongly."""
    for file in (ROOT / "sktext").rglob("*.py"):
        assert not list(possessive_strings(file.read_text(encoding="utf-8"))), file


def test_the_workbook_libraries_keep_markup_and_refuse_a_far_cell(tmp_path):
    """Earlier releases lose the text, and abort the process. Hence the floors of `files`."""
    code = """if True:
        import sys, pytest, xlsxwriter
        from python_calamine import CalamineError, CalamineWorkbook
        texts = ["<r>a & b</r>", "a\\r\\nb", "_x000D_"]
        with xlsxwriter.Workbook(sys.argv[1]) as book:
            book.add_worksheet("near").write_row(0, 0, texts)
            far = book.add_worksheet("far")
            far.write("A1", "a"), far.write("XFD1048576", "b")
        book = CalamineWorkbook.from_path(sys.argv[1])
        assert book.get_sheet_by_name("near", load_merged_cells=False).to_python() == [texts]
        with pytest.raises(CalamineError):
            book.get_sheet_by_name("far", load_merged_cells=False)"""
    run_python(code, tmp_path / "book.xlsx")
