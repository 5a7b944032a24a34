"""Fixtures for a small sample project and a virtual environment to run its tests in."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from textwrap import dedent

import pytest

PRICES = """\
RATE = 10


def total(prices):
    result = 0
    for price in prices:
        result += price
    return result


def taxed(amount):
    return amount + amount * RATE // 100


def cheapest(prices):
    return min(prices)
"""
TESTS = """\
from shop.prices import cheapest, taxed, total


def test_total():
    assert [total([1, 2]), total([5, 5, 7]), total([])] == [3, 17, 0]


def test_taxed():
    assert [taxed(100), taxed(250), taxed(1000)] == [110, 275, 1100]


def test_cheapest():
    assert [cheapest([3, 1, 2]), cheapest([4, 9])] == [1, 4]
"""


class Shop:
    """The sample project, written to the directory `root`."""

    correct, tests = PRICES, TESTS

    def __init__(self, root):
        self.root = root
        self.write({"shop/__init__.py": "", "shop/prices.py": PRICES, "tests/test_prices.py": TESTS})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text))
        return self

    def inject_bug(self, old="+=", new="-=", path="shop/prices.py"):
        return self.write({path: (self.root / path).read_text().replace(old, new)})

    def read_files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file() and not path.is_symlink()}

    def make_environment(self, directory):
        """Create a virtual environment with pytest, without BugForge or plugins. Return its site-packages."""
        venv.create(directory, symlinks=True)
        site = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
        for name in ("pytest", "_pytest", "py.py", "pluggy*", "iniconfig", "packaging", "pygments"):
            subprocess.run(["cp", "-r", *Path(sysconfig.get_path("purelib")).glob(name), site], check=True)
        return site


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("python")
    Shop(directory / "unused").make_environment(directory / "venv")
    return str(directory / "venv/bin/python")


@pytest.fixture
def shop(tmp_path, python, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(Path(python).parents[1]))
    return Shop(tmp_path / "shop-1.0")


@pytest.fixture
def bugforge():
    def run_cli(*arguments, **options):
        command = [sys.executable, "-m", "bugforge_env", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run_cli
