"""A minimal standard-library app that starts quickly. Its bug appears after two clicks."""

import os

import pytest

from bugforge_env.discovery import AppRuntime, load_tasks

APP_SOURCE = '''\
import os
import sqlite3
from socketserver import ThreadingMixIn
from urllib.parse import parse_qs
from wsgiref.simple_server import WSGIServer, make_server

FORM = """<form method=post><input name=n aria-label=Amount value=1>
<select name=unit aria-label=Unit><option value=1>ones<option value=10>tens</select><button>Add</button></form>"""
db = sqlite3.connect("tally.db", check_same_thread=False)
db.execute("create table if not exists added (n)")


def app(request, respond):
    form = parse_qs(request["wsgi.input"].read(int(request["CONTENT_LENGTH"] or 0)).decode())
    if form:
        db.execute("insert into added values (?)", [int(form["n"][0]) * int(form["unit"][0])])
    total = db.execute("select sum(distinct n) from added").fetchone()[0] or 0
    respond("200 OK", [("Content-Type", "text/html")])
    return [f"<h1>Total {total}</h1>{FORM}".encode()]


make_server("127.0.0.1", int(os.environ["PORT"]), app, type("Server", (ThreadingMixIn, WSGIServer), {})).serve_forever()
'''
REFERENCE_DIFF = "--- a/app.py\n+++ b/app.py\n@@\n-{0}sum(distinct n){1}\n+{0}sum(n){1}\n".format(
    '    total = db.execute("select ', ' from added").fetchone()[0] or 0'
)
CLICK_TEST_TEMPLATE = """\
def test(page):
    page.goto("/")
    for _ in range({0}):
        page.get_by_role("button", name="Add").click()
    assert page.get_by_role("heading").inner_text() == "Total {0}", "HIDDEN WORDS"
"""
TASK_TOML = """\
format = 1
app = "app"
start = "python app.py"
reference = "fix.diff"
area = "the tally"
description = "An amount that is added twice counts once."
target = "target.py"
preservation = "preservation.py"
"""


def write_task(directory):
    (directory / "app").mkdir(parents=True)
    files = {"app/app.py": APP_SOURCE, "fix.diff": REFERENCE_DIFF, "task.toml": TASK_TOML}
    for name, text in (
        files | {"target.py": CLICK_TEST_TEMPLATE.format(2), "preservation.py": CLICK_TEST_TEMPLATE.format(1)}
    ).items():
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def task_directory(tmp_path):
    return write_task(tmp_path / "tasks/tally")


@pytest.fixture
def tally_task(task_directory):
    return load_tasks(task_directory)[0]


@pytest.fixture(scope="session")
def app_runtime(chromium):
    with AppRuntime() as runtime:
        yield runtime


@pytest.fixture
def long_tests_enabled():
    """Skip the test unless BUGFORGE_LONG_TESTS is set, since each browser context costs over a second."""
    if not os.environ.get("BUGFORGE_LONG_TESTS"):
        pytest.skip("set BUGFORGE_LONG_TESTS=1")
