import pytest

from bugforge_env.harness import Harness


@pytest.fixture(scope="session")
def harness():
    """A harness that the tests share, since starting a worker takes longer than most of them."""
    with Harness() as shared_harness:
        yield shared_harness


@pytest.fixture(scope="session")
def second_harness():
    """For fresh runs that must not end the reused process of `harness`."""
    with Harness() as shared_harness:
        yield shared_harness
