import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_group

import sktext
from sktext.cli import app
from sktext.recipes import classes_by_path
from tests.support import IS_STRICT, make_corpus, run_python

PACKAGE = Path(sktext.__file__).parent
# Packages on one line import nothing from each other.
LAYERS = """
    cli
    web
    workflow
    auto export
    evaluation
    meta cluster
    recipes classifiers
    training
    features
    encoders
    nn
    preprocessing
    compose datasets
    runtime
    base
    system
"""


def test_import_and_help_load_no_heavy_library():
    code = """if True:
        import sys, sktext
        from sktext.cli import main
        assert main(["--help"]) == main(["models"]) == 0
        assert not {"torch", "sklearn", "gensim", "pandas"} & set(sys.modules)"""
    assert "tfidf-svm" in run_python(code).stdout


def test_a_linear_recipe_never_imports_torch():
    code = """if True:
        import sys, sktext
        sktext.make_recipe("tfidf-svm").fit(["好", "差"], [1, 0]).predict(["好"])
        assert "torch" not in sys.modules"""
    run_python(code)


def test_noisy_libraries_stay_silent_even_when_warnings_are_errors(tmp_path):
    code = """if True:
        import logging, sktext
        sktext.JiebaTokenizer(engine="jieba", drop_pos=["d"]).fit_transform(["我很喜欢"])
        sktext.LDATopics(2).fit(["a b", "c d"])
        assert not logging.getLogger().handlers"""
    result = run_python(
        code, flags=["-W", "error" if IS_STRICT else "ignore"], TMPDIR=str(tmp_path)
    )
    assert (result.stdout, result.stderr, list(tmp_path.iterdir())) == ("", "", [])


def modules_used(file):
    """What a file imports, with each ``sktext.X`` traced to its module."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module != "sktext":
            yield node.module
        elif isinstance(node, ast.ImportFrom):
            yield from (f"sktext.{sktext._MODULES.get(a.name, a.name)}" for a in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "sktext":
            yield f"sktext.{sktext._MODULES.get(node.attr, 'base')}"


def test_imports_only_go_down():
    floors = {name: n for n, line in enumerate(LAYERS.splitlines()) for name in line.split()}
    for file in set(PACKAGE.glob("**/*.py")) - set(PACKAGE.glob("__*.py")):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in modules_used(file):
            if module.startswith("sktext.") and (used := module.split(".")[1]) != own:
                assert floors[used] > floors[own], (file, module)
            if own == "nn":
                assert not module.startswith(("sklearn", "skorch")), file


def test_no_error_or_warning_of_the_library_spells_a_flag():
    flags = {
        flag for each in get_group(app).commands.values() for p in each.params for flag in p.opts
    }
    for file in set(PACKAGE.glob("**/*.py")) - set(PACKAGE.glob("cli/*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            is_warning = isinstance(node, ast.Call) and ast.unparse(node.func) == "warn"
            if is_warning or isinstance(node, ast.Raise):
                assert not flags & set(re.findall(r"--[a-z-]+", ast.unparse(node))), file


def test_type_checkers_see_every_public_name():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text(encoding="utf-8"))
    names = [a.asname for node in stub.body if isinstance(node, ast.ImportFrom) for a in node.names]
    assert len(names) == len(set(names)) > 60
    assert sorted({*names, *classes_by_path()}) == sorted(sktext.__all__)


@pytest.mark.parametrize("name", sktext.__all__)
def test_the_source_of_a_public_name_can_be_found(name):
    source = inspect.getsource(getattr(sktext, name))
    assert f"class {name}" in source or f"def {name}" in source


@pytest.mark.parametrize("name", sktext.__all__)
def test_docstring_example(name, encoder_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"encoder_folder": encoder_folder}
    example = doctest.DocTestParser().get_doctest(getattr(sktext, name).__doc__, given, name, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_a_warning_names_the_line_of_its_caller():
    model = sktext.make_recipe("bpnn", clf__max_length=1, clf__max_epochs=1)
    with pytest.warns(sktext.SktextWarning) as caught:
        model.fit(*make_corpus())
    assert any("max_length" in str(each.message) for each in caught)
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.slow
@pytest.mark.parametrize(("strict", "outcome"), [("", "1 failed, 3 passed"), ("1", "4 failed")])
def test_only_ci_fails_on_another_librarys_warning(strict, outcome, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import warnings, pytest, sktext\n"
        "kinds = [DeprecationWarning, FutureWarning, UserWarning, sktext.SktextWarning]\n"
        "@pytest.mark.parametrize('kind', kinds)\n"
        "def test(kind): warnings.warn('changing', kind)"
    )
    code = "import pytest, sys; pytest.main(['-p', 'tests.conftest', '-c', *sys.argv[1:]])"
    settings, root = PACKAGE.parent / "pyproject.toml", str(PACKAGE.parent)
    result = run_python(code, settings, tmp_path, SKTEXT_STRICT_WARNINGS=strict, PYTHONPATH=root)
    assert outcome in result.stdout
