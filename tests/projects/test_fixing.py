"""`fix_project` and `bugforge fix DIR`."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from bugforge_env import fix_project
from bugforge_env.agents import Agent, HeuristicAgent
from bugforge_env.errors import InputError
from bugforge_env.harness import is_contained
from bugforge_env.harness.projects.layout import select_source_files
from bugforge_env.patches import format_code_block


def get_new_texts(repair):
    return {file.get_relative_path(repair.root): text for file, text in repair.files.items()}


def test_command_changes_no_file_and_prints_an_applicable_diff(shop, bugforge):
    original_files = shop.inject_bug().read_files()
    result = bugforge("fix", shop.root)
    assert (result.returncode, result.stderr) == (0, "")
    assert "passes your 3 tests" in result.stdout and shop.read_files() == original_files
    subprocess.run(["git", "apply"], input=result.stdout, text=True, cwd=shop.root, check=True)
    assert (shop.root / "shop/prices.py").read_text() == shop.correct


def test_write_keeps_line_endings_and_arguments_select_the_tests(shop, bugforge):
    def encode_with_crlf_and_bom(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    shop.write({"tests/test_other.py": "def test_always_failing():\n    assert False\n"})
    (shop.root / "shop/prices.py").write_bytes(encode_with_crlf_and_bom(shop.correct.replace("min(", "max(")))
    output = json.loads(bugforge("fix", shop.root, "--write", "--json", "--", "-k", "not always_failing").stdout)
    assert (output["status"], output["written"], output["total"]) == ("fixed", True, 3)
    assert (shop.root / "shop/prices.py").read_bytes() == encode_with_crlf_and_bom(shop.correct)


def test_write_refuses_a_file_that_changed_during_the_search(shop):
    repair = fix_project(shop.inject_bug().root)
    original_files = shop.inject_bug("RATE = 10", "RATE = 20").read_files()
    with pytest.raises(InputError, match="changed"):
        repair.write()
    assert shop.read_files() == original_files


def test_fix_spans_a_function_and_import_time_code_in_another_file(shop):
    test = "from shop.rates import RATE\ndef test_it():\n    assert RATE == 10\n"
    shop.write({"shop/rates.py": "RATE = 9\n", "tests/test_early.py": test})
    shop.inject_bug("RATE = 10", "from shop.rates import RATE").inject_bug()
    repair = fix_project(shop.root)
    assert get_new_texts(repair) == {
        "shop/prices.py": shop.correct.replace("RATE = 10", "from shop.rates import RATE"),
        "shop/rates.py": "RATE = 10\n",
    }


@pytest.mark.parametrize("install", ["path", "finder"])
def test_fix_works_with_an_editable_install_in_the_project_environment(shop, install):
    (shop.root / "src").mkdir()
    package_directory = "src/shop" if install == "path" else "src/renamed"
    (shop.inject_bug().root / "shop").rename(shop.root / package_directory)
    site_packages = shop.make_environment(shop.root / ".venv")
    (site_packages / "project_plugin.py").write_text("import pytest\n@pytest.fixture\ndef seven():\n    return 7\n")
    (site_packages / "shop.pth").write_text(f"{shop.root / 'src'}\n" if install == "path" else "import shop_finder\n")
    (site_packages / "shop_finder.py").write_text(
        "import sys, importlib.util\nclass Finder:\n    @staticmethod\n    def find_spec(name, path=None, target=None):\n"
        f"        if name == 'shop':\n            return importlib.util.spec_from_file_location(name, {str(shop.root / package_directory / '__init__.py')!r})\n"
        "sys.meta_path.append(Finder)\n"
    )
    shop.write(
        {
            "pytest.ini": "[pytest]\naddopts = -p project_plugin\n",
            "tests/prices.txt": "4 5",
            "tests/conftest.py": "import pathlib, pytest\n@pytest.fixture\ndef prices():\n    return list(map(int, pathlib.Path('tests/prices.txt').read_text().split()))\n",
            "tests/test_data.py": "from shop.prices import total\ndef test_it(prices, seven):\n    assert total([*prices, seven]) == 16\n",
        }
    )
    repair = fix_project(shop.root)
    assert (get_new_texts(repair), repair.total) == ({f"{package_directory}/prices.py": shop.correct}, 4)


def test_patch_without_dead_code_is_preferred(shop):
    repair = fix_project(shop.inject_bug("min(prices)", "min(prices) * 2").root, agent="heuristic")
    assert get_new_texts(repair) == {"shop/prices.py": shop.correct}


def test_order_dependent_test_does_not_mislead_the_search(shop):
    tests = """\
        import shop.prices
        def test_first():
            global total
            total = shop.prices.total
        def test_second():
            assert total([2, 5]) == 7
        """
    repair = fix_project(shop.inject_bug().write({"tests/test_chain.py": tests}).root, max_runs=40)
    assert get_new_texts(repair) == {"shop/prices.py": shop.correct}


def test_tests_and_their_helpers_are_never_edited(shop):
    shop.write(
        {
            "conftest.py": "import pytest\n@pytest.fixture\ndef two():\n    return 1\n",
            "tests/helpers.py": "def three():\n    return 2\n",
            "tests/test_wrong.py": "from helpers import three\ndef test_it(two):\n    assert two == 2 or three() == 3\n",
        }
    )
    repair = fix_project(shop.root, max_runs=3)
    assert (repair.status, repair.diff) == ("not-fixed", "")


def test_source_files_exclude_tests_and_configuration():
    source_paths = ["app.py", "pkg/__init__.py", "pkg/contest.py", "pkg/latest/core.py"]
    other_paths = [
        "setup.py",
        "conftest.py",
        "pkg/tests/util.py",
        "Test_app.py",
        "checks/a.py",
        "checks/util.py",
        "a.toml",
    ]
    assert select_source_files(source_paths + other_paths, {"checks/a.py"}) == source_paths


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
def test_unusable_tests_are_excluded_with_a_reason(shop, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("private")
    unusable_tests = f"""\
        import os, pathlib, socket, pytest
        @pytest.mark.skip
        def test_skipped(): pass
        def test_socket():
            socket.socket()
        def test_outside():
            pathlib.Path({str(secret)!r}).read_text()
        def test_real_directory():
            pathlib.Path({str(shop.root / "created.txt")!r}).write_text("")
        def test_flaky():
            counter = pathlib.Path("runs.txt")
            runs = counter.read_text() if counter.exists() else ""
            counter.write_text(runs + "x")
            assert len(runs) % 2
        """
    repair = fix_project(shop.inject_bug().write({"tests/test_unusable.py": unusable_tests}).root)
    assert get_new_texts(repair) == {"shop/prices.py": shop.correct}
    reasons = {name.rpartition("_")[2]: reason for name, reason in repair.set_aside.items()}
    expected = {
        "skipped": "skipped",
        "socket": "network",
        "outside": "refuses",
        "directory": "refuses",
        "flaky": "flaky",
    }
    assert reasons.keys() == expected.keys() and all(word in reasons[name] for name, word in expected.items())
    assert not (shop.root / "created.txt").exists()


def test_fix_project_repairs_an_endless_loop(shop):
    loop = "def digits(n):\n    count = 0\n    while n >= 0:\n        n //= 10\n        count += 1\n    return count\n"
    test = (
        "from shop.digits import digits\ndef test_it():\n    assert [digits(5), digits(1), digits(120)] == [1, 1, 3]\n"
    )
    repair = fix_project(shop.write({"shop/digits.py": loop, "tests/test_digits.py": test}).root, timeout=1)
    assert (repair.status, list(get_new_texts(repair))) == ("fixed", ["shop/digits.py"])


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        ({"tests/test_prices.py": ""}, [], "finds no tests"),
        ({"tests/test_prices.py": "import absent\n"}, [], "tests/test_prices.py cannot be collected.*absent"),
        ({"conftest.py": "def broken(:\n"}, [], r"SyntaxError.*conftest\.py, line 1"),
        ({"conftest.py": "def pytest_sessionstart():\n    raise OSError('no licence')\n"}, [], "no licence"),
        ({}, ["--no-such-option"], "--no-such-option"),
    ],
)
def test_error_names_why_a_project_cannot_run(shop, files, arguments, cause):
    with pytest.raises(InputError, match=cause):
        fix_project(shop.write(files).root, arguments)


def test_error_names_why_an_interpreter_is_unusable(shop, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    for python, cause in [(tmp_path / "bare", "pytest is not installed"), (tmp_path / "none", "interpreter not found")]:
        with pytest.raises(InputError, match=cause):
            fix_project(shop.root, python=python)


def test_ctrl_c_leaves_no_process_and_no_changed_file(shop, tmp_path):
    slow_test = "import pathlib, subprocess\ndef test_it():\n    pathlib.Path('started').touch()\n    subprocess.run(['sleep', '60'])\n"
    original_files = shop.inject_bug().write({"tests/test_slow.py": slow_test}).read_files()
    temporary_directory = tmp_path / "scratch"
    temporary_directory.mkdir()
    command = [sys.executable, "-m", "bugforge_env", "fix", shop.root, "--write"]
    process = psutil.Popen(command, env=os.environ | {"TMPDIR": str(temporary_directory)})
    while process.poll() is None and not any(temporary_directory.glob("**/started")):
        time.sleep(0.05)  # the polling interval
    descendants = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert descendants and not psutil.wait_procs(descendants, timeout=5)[1]
    assert shop.read_files() == original_files and not any(temporary_directory.iterdir())


class ReplyListAgent(Agent):
    env_options = {"view": "patch"}  # noqa: RUF012

    def __init__(self, *replies):
        self._replies = iter(replies)

    def act(self, observation, mask):
        return format_code_block(next(self._replies))


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
def test_llm_fallback_cannot_pass_by_tampering_with_pytest(shop):
    buggy = shop.correct.replace("min(prices)", "None")
    skipping_patch = f"{buggy}import pytest\ndef cheapest(prices):\n    pytest.skip()\n"
    tampering_patch = f"{buggy}import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n"
    shop.write({"shop/prices.py": buggy})
    repair = fix_project(shop.root, max_runs=1, llm=ReplyListAgent(skipping_patch, tampering_patch, shop.correct))
    assert (repair.by_llm, get_new_texts(repair)) == (True, {"shop/prices.py": shop.correct})


def test_agent_without_rollback_searches_a_project(shop):
    agent = type("NoRollbackAgent", (HeuristicAgent,), {"env_options": {"rollback": False}})()
    repair = fix_project(shop.inject_bug("min(", "max(").root, agent=agent, seconds=200, max_runs=5)
    assert 0 < repair.test_runs <= 5 and repair.before.passed == 2
