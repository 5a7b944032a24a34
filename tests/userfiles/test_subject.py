from pathlib import Path

import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InputError
from bugforge_env.userfiles import load_subject

BUGGY_CODE = "def add(a, b):\n    return a - b\n"
ASSERTION = "assert add(1, 2) == 3\n"


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret.py").write_text("KEY = 1\n")


def write_and_load(files, include=()):
    """Write `files` and load them. The first is the code, and the second contains the tests."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    code_path, tests_path, *_ = map(Path, files)
    return load_subject(code_path, tests_path, map(Path, include))


def assert_tests_fail_then_pass(subject):
    program = subject.program
    buggy_report = run_tests(program, subject.tests)
    assert buggy_report.loaded and not buggy_report.all_passed, buggy_report
    fixed_report = run_tests(program.with_code(program.code.replace("a - b", "a + b")), subject.tests)
    assert fixed_report.all_passed, fixed_report


LAYOUTS = {
    "sibling modules": {"calc.py": "import one\n" + BUGGY_CODE, "t.py": "from calc import add\n" + ASSERTION, "one.py": "from two import x", "two.py": "import one\nx = 1"},
    "helper imports the file": {"calc.py": BUGGY_CODE, "tests/t.py": "from helper import add\n" + ASSERTION, "tests/helper.py": "from calc import add"},
    "package": {"src/p/q/calc.py": "from ..base import x\nfrom . import sibling\n" + BUGGY_CODE, "tests/t.py": "from p import add\n" + ASSERTION, "src/p/__init__.py": "from .q.calc import add", "src/p/q/__init__.py": "", "src/p/base.py": "x = 1", "src/p/q/sibling.py": ""},
    "namespace package": {"src/calc.py": BUGGY_CODE, "tests/t.py": "from src.calc import add\n" + ASSERTION},
    "relative tests": {"p/calc.py": BUGGY_CODE, "p/tests/t.py": "from ..calc import add\nfrom . import data\n" + ASSERTION, "p/__init__.py": "", "p/tests/__init__.py": "", "p/tests/data.py": ""},
    "bare name in a package": {"p/calc.py": "import sibling\n" + BUGGY_CODE, "p/t.py": "from calc import add\n" + ASSERTION, "p/__init__.py": "", "p/sibling.py": ""},
    "__init__": {"p/__init__.py": "from .sibling import x\n" + BUGGY_CODE, "t.py": "from p import add\n" + ASSERTION, "p/sibling.py": "x = 1"},
    "helpers as a package": {"calc.py": BUGGY_CODE, "tests/t.py": "from tests.data import x\n" + ASSERTION, "tests/data.py": "x = 1"},
    "examples": {"calc.py": BUGGY_CODE, "t.txt": ">>> import calc, sibling\n>>> calc.add(1, 2)\n3\n", "sibling.py": ""},
    "conftest": {"calc.py": BUGGY_CODE, "t.py": "def test_add(expected):\n    assert add(1, 2) == expected\n", "conftest.py": "import pytest\n@pytest.fixture\ndef expected():\n    return 3\n"},
}  # fmt: skip


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_only_imported_modules_are_copied(files):
    subject = write_and_load(files)
    assert_tests_fail_then_pass(subject)
    assert not any(b"KEY" in data or b"add(1, 2)" in data for _, data in subject.program.files)


@pytest.mark.parametrize(
    "name, import_lines",
    [
        ("my-script.py", ""),
        ("my-script.py", "from my_script import add\n"),
        ("my-script.py", "import importlib\nadd = importlib.import_module('my-script').add\n"),
        ("a.b.py", ""),
        ("calc", "from calc import add\n"),
        ("CALC.PY", "from CALC import add\n"),
        ("1 st.py", "from solution import add\n"),
        ("__main__.py", ""),
        ("random.py", "from random import add\n"),
        ("test.py", "from test import add\n"),
    ],
)
def test_file_with_an_unusual_name_is_importable(name, import_lines):
    assert_tests_fail_then_pass(write_and_load({name: BUGGY_CODE, "t.py": import_lines + ASSERTION}))


def test_tests_of_another_file_are_rejected():
    with pytest.raises(InputError, match=r"t\.py: the tests import add from calc\.py"):
        write_and_load(
            {"copy_of_calc.py": BUGGY_CODE, "t.py": "from calc import add\n" + ASSERTION, "calc.py": BUGGY_CODE}
        )


def test_test_file_is_not_copied_even_if_imported_or_included():
    subject = write_and_load(
        {"calc.py": BUGGY_CODE + "def later():\n    import t\n", "t.py": ASSERTION, ".env": "", "d/x.txt": ""}, ["."]
    )
    assert sorted(dict(subject.program.files)) == ["d/x.txt", "secret.py"]


def test_included_file_resolves_from_test_and_working_directories():
    tests = "from pathlib import Path\nassert add(1, 2) == int((Path(__file__).parent / 'n.txt').read_text()) == int(open('tests/n.txt').read())\n"
    assert_tests_fail_then_pass(
        write_and_load({"calc.py": BUGGY_CODE, "tests/t.py": tests, "tests/n.txt": "3"}, ["tests/n.txt"])
    )


def test_included_files_over_the_size_limit_are_rejected():
    with pytest.raises(InputError, match=r"big\.txt: .* limit of 10 MB"):
        write_and_load({"calc.py": BUGGY_CODE, "t.py": ASSERTION, "big.txt": "x" * 10_000_001}, ["big.txt"])


def test_included_directory_is_copied_without_secrets():
    secrets = [".env", "data/.env", "data/prod.env", "data/.git/config", "data/id_rsa", "data/secrets.toml", ".aws/key"]
    files = {"calc.py": BUGGY_CODE, "t.py": ASSERTION, "data/n.txt": "3", **dict.fromkeys(secrets, "KEY=1")}
    write_and_load(files)
    for name, target in (("settings.txt", "../.env"), ("key.txt", "../.aws/key"), ("alias.txt", "n.txt")):
        Path("data", name).symlink_to(target)
    assert list(dict(write_and_load(files, ["."]).program.files)) == ["data/alias.txt", "data/n.txt", "secret.py"]
    assert list(dict(write_and_load(files, [".env"]).program.files)) == [".env"]


@pytest.mark.parametrize(
    ("code", "tests", "expected_message"),
    [
        ("f = lambda: 1; assert f() == 2\n", ASSERTION, r"^calc\.py: line 1 contains both"),
        (BUGGY_CODE, "assert " + "-" * 200 + "1\n", r"^t\.py: nested more than"),
    ],
    ids=["code", "tests"],
)
def test_error_names_the_file_that_causes_it(code, tests, expected_message):
    with pytest.raises(InputError, match=expected_message):
        write_and_load({"calc.py": code, "t.py": tests})
