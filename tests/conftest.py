import os
import runpy
import signal
from pathlib import Path

import pytest

TORCH_DEPENDENT_MODULES = {"torch", "transformers", "tokenizers", "stable_baselines3", "sb3_contrib", "trl"}

# The hub's client raises OverflowError on a timeout of over 24 days, which some machines set to disable it.
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10)), 600))

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """Skip a test if it or its fixtures import one of `TORCH_DEPENDENT_MODULES` that is not installed."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in TORCH_DEPENDENT_MODULES:
            pytest.skip(f"needs {error.name}")
        raise


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def chromium():
    from bugforge_env.discovery.runtime import find_chromium

    pytest.importorskip("playwright")
    return find_chromium() or pytest.skip("no Chromium: put it on PATH, or name it in BUGFORGE_CHROMIUM")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    namespace = runpy.run_path(str(Path(__file__).parents[1] / "checks/small_encoder.py"))
    namespace["save_small_encoder"](output_directory := tmp_path_factory.mktemp("encoder"))
    return str(output_directory)
