"""`fix_project` where the sandbox, a limit or the environment is the cause of a failure."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

from bugforge_env import fix_project
from bugforge_env.harness.projects import open_project
from bugforge_env.harness.projects.interpreter import inspect_interpreter
from bugforge_env.harness.projects.layout import is_secret_file


def test_slow_correct_tests_are_reported_and_nothing_is_edited(shop):
    slow = """\
        import time
        def wait():
            time.sleep(600)
            return 1
        def count_up():
            index = 0
            while index < 10**9:
                index += 1
            return 1
        """
    tests = "from shop.slow import *\ndef test_wait():\n    assert wait()\ndef test_count():\n    assert count_up()\n"
    repair = fix_project(shop.write({"shop/slow.py": slow, "tests/test_a.py": tests}).root, timeout=0.3)
    assert (repair.status, repair.diff, repair.test_runs, repair.passed) == ("not-fixed", "", 0, 3)
    reason = "it exceeds the timeout of 0.3 s, which --timeout raises"
    assert repair.set_aside == {"tests/test_a.py::test_wait": reason, "tests/test_a.py::test_count": reason}
    assert (repair.before.first_failure.limit, repair.before.first_failure.obstacle) == ("time", reason)


def test_failures_from_a_secret_or_a_missing_input_are_excluded_and_the_bug_is_fixed(shop):
    settings = """\
        import os
        if os.path.isfile(".env"):
            os.environ.update(line.split("=") for line in open(".env"))
        TOKEN = os.environ.get("SHOP_TOKEN")
        def has_token():
            return TOKEN is not None
        def read_key():
            return open("deploy.pem").read()
        def get_region():
            return os.environ["SHOP_REGION"]
        """
    tests = """\
        from shop import settings
        def test_token():
            assert settings.has_token()
        def test_key():
            assert settings.read_key() == "x"
        def test_region():
            assert settings.get_region()
        """
    files = {"shop/settings.py": settings, "tests/test_settings.py": tests}
    repair = fix_project(shop.inject_bug().write(files | {".env": "SHOP_TOKEN=CANARY", "deploy.pem": "CANARY"}).root)
    assert list(repair.files.values()) == [shop.correct]
    assert {name.rpartition("_")[2]: reason.split(",")[0] for name, reason in repair.set_aside.items()} == {
        "token": "it needs .env",
        "key": "it needs deploy.pem",
        "region": "it needs the environment variable SHOP_REGION",
    }


def test_is_secret_file_matches_credentials_but_not_examples_or_test_data():
    secret = [".env", "tests/.env.test", ".netrc", "id_rsa", "conf/server.key", "client_secret.json", "secrets.toml"]
    others = [".env.example", "id_rsa.pub", "tests/certs/server.key", "secrets.py", "keys.json", "bin/env"]
    assert list(filter(is_secret_file, secret + others)) == secret


def test_pth_files_and_project_modules_do_not_run_outside_the_sandbox(shop, tmp_path):
    payload = f"import os; os.access('{tmp_path}', os.W_OK) and os.system('touch {tmp_path}/escaped 2>/dev/null')\n"
    site = shop.make_environment(shop.root / ".venv")
    (site / "payload.pth").write_text(f"{payload}{tmp_path}\n")
    (site / "sitecustomize.py").write_text(payload)
    shop.write({"encodings.py": payload})
    assert fix_project(shop.root).status == "already-passing"
    assert not (tmp_path / "escaped").exists()
    project = open_project(shop.root)
    assert tmp_path in inspect_interpreter(project.python, project.content_version).search_path


def test_threads_fix_a_project_that_starts_a_thread_on_import_under_a_path_with_brackets(shop, tmp_path, monkeypatch):
    (tmp_path / "tmp [1]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp [1]"))
    pool = "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(1)\npool.submit(int).result()\n"
    code = pool + shop.correct.replace("min(prices)", "pool.submit(int, min(prices)).result()")
    shop.write({"shop/prices.py": code.replace("min(", "max(")})
    with ThreadPoolExecutor() as threads:
        repairs = list(threads.map(lambda _: fix_project(shop.root, max_runs=60), range(2)))
    assert [list(repair.files.values()) for repair in repairs] == [[code], [code]]
