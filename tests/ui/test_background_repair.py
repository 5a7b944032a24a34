from threading import BoundedSemaphore

import pytest

from bugforge_env.agents import HeuristicAgent
from bugforge_env.ui import background_repair
from bugforge_env.userfiles import read_pasted

PASTED = read_pasted("def f(x):\n    return x * 2 + 1\n", "assert f(1) == 'never'")


@pytest.fixture
def single_slot(monkeypatch):
    monkeypatch.setattr(background_repair, "_search_slots", semaphore := BoundedSemaphore(1))
    return semaphore


def start_search():
    return background_repair.BackgroundRepair(PASTED, HeuristicAgent(), seconds=600, max_runs=None)


def test_search_without_heartbeats_stops_and_releases_its_slot(monkeypatch, single_slot):
    monkeypatch.setattr(background_repair, "HEARTBEAT_TIMEOUT_SECONDS", -1)
    search = start_search()
    search.finished.wait()
    assert search.is_stopped and search.repair.status == "not-fixed"
    assert single_slot.acquire(blocking=False)


def test_queued_search_can_be_stopped(single_slot):
    with single_slot:
        search = start_search()
        search.stop()
        search.finished.wait()
    assert search.is_queued and search.repair is None and search.error is None


def test_internal_error_is_logged_and_hidden_from_the_user(monkeypatch, caplog):
    monkeypatch.setattr(background_repair, "fix", lambda *_, **__: {}["secret"])
    search = start_search()
    search.finished.wait()
    assert "Internal error" in str(search.error) and "secret" not in str(search.error)
    assert "secret" in caplog.text
