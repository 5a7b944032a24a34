import json
import os
import socket
import subprocess
import sys
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import pytest

from bugforge_env.agents import make_agent
from bugforge_env.errors import AgentError, InputError
from bugforge_env.evaluation import evaluate, resume
from bugforge_env.patches import CUT_OFF

pytestmark = pytest.mark.skipif(not find_spec("litellm"), reason="needs the llm extra")
API_KEY, AGENT_NAME = "sk-made-up-0123456789", "llm:openai/fake-model"


class Response(NamedTuple):
    status: int
    body: dict
    headers: dict


NO_RESPONSE = None
"""Makes the server keep the connection open without responding."""


def make_completion(text, finish_reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return Response(200, {"choices": [choice]}, {})


def make_error(status, message=f"problem with {API_KEY}", **headers):
    return Response(status, {"error": {"message": message}}, headers)


class FakeProviderHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "key": self.headers["Authorization"]})
        response = self.server.responses.pop(0)
        if response is NO_RESPONSE:
            self.rfile.read()  # blocks until the client disconnects
            return
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(response.body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeProviderHandler) as server:
        server.responses, server.requests = [], []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        yield server
        server.shutdown()


def test_transient_errors_are_retried_with_backoff_or_retry_after(server, run_agent, task, retry_delays):
    server.responses = [
        make_error(429, **{"Retry-After": "30"}),
        make_error(500),
        make_error(503),
        make_completion(task.reference),
    ]
    assert run_agent(AGENT_NAME, temperature=0.5, max_new_tokens=99).solved
    assert retry_delays[0] == 30 and 1 < retry_delays[1] < retry_delays[2] < 6
    request = server.requests[-1]
    assert (request["key"], request["temperature"], request["max_tokens"]) == (f"Bearer {API_KEY}", 0.5, 99)
    assert task.program.code in request["messages"][0]["content"]


def test_request_that_times_out_is_retried(server, run_agent, retry_delays):
    server.responses = [NO_RESPONSE] * 2
    with pytest.raises(AgentError, match="after 2 attempts"):
        run_agent(AGENT_NAME, time_limit=0.2, retries=1)
    assert len(retry_delays) == 1


def test_cut_off_and_empty_replies_count_as_turns(server, run_agent):
    context_error = make_error(400, "This model's maximum context length is 8 tokens")
    server.responses = [
        make_completion("```python\ndef add(a, b):\n    a += b", "length"),
        make_completion(None),
        context_error,
    ]
    result = run_agent(AGENT_NAME, max_steps=3)
    assert result.actions[0].endswith(CUT_OFF) and result.actions[1:] == ("", CUT_OFF) and result.test_runs == 0


@pytest.mark.parametrize(
    ("status", "error_type", "request_count"),
    [(500, AgentError, 3), (400, AgentError, 1), (401, InputError, 1), (404, InputError, 1)],
)
def test_errors_never_contain_the_api_key(
    server, run_agent, retry_delays, capfd, caplog, status, error_type, request_count
):
    server.responses = [make_error(status)] * 3
    with pytest.raises(error_type) as exception_info:
        run_agent(AGENT_NAME, retries=2)
    assert len(server.requests) == request_count
    assert API_KEY not in "".join([*traceback.format_exception(exception_info.value), *capfd.readouterr(), caplog.text])


def test_missing_api_key_raises_without_retrying(server, run_agent, retry_delays, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InputError, match="key is missing"):
        run_agent(AGENT_NAME)
    assert not retry_delays


def test_resume_retries_an_episode_that_had_a_server_error(server, task, tmp_path):
    server.responses = [make_error(503), make_completion("Hmm."), make_completion(task.reference)]
    options = {"agent_options": {"retries": 0, "temperature": 0.3}, "patch_options": {"prompt": "free"}}
    assert evaluate(AGENT_NAME, [task], out=tmp_path, **options).records[AGENT_NAME, "add"].status == "error"
    assert resume(tmp_path, tasks=[task], workers=2).records[AGENT_NAME, "add"].solved
    assert server.requests[-1]["temperature"] == 0.3 and "in any way" in str(server.requests[-1])
    assert not any(API_KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_unknown_provider_is_rejected():
    with pytest.raises(InputError, match="has no provider"):
        make_agent("llm:some-model")


def test_litellm_connects_only_to_the_configured_server(server):
    server.responses = [make_completion("hello")]
    script = f"""
import os, sys
def exit_on_other_host(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect") and "127.0.0.1" not in repr(arguments[1 if "conn" in event else 0]):
        print(event, arguments, flush=True)
        os._exit(1)
sys.addaudithook(exit_on_other_host)
from bugforge_env.agents import make_agent
assert make_agent({AGENT_NAME!r}, retries=0).reply("hi", 0) == "hello"
"""
    clean_environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    subprocess.run([sys.executable, "-c", script], check=True, env=clean_environment)


@pytest.mark.skipif(not find_spec("fastapi"), reason="needs transformers[serving]")
def test_served_model_gives_the_same_reply_as_the_local_model(smollm_id, run_agent, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        smollm_id,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    command += ["--dtype", "float32"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            log = ""
            while "Uvicorn running" not in log:
                line = process.stderr.readline()
                assert line, log
                log += line
            served_replies = run_agent(f"llm:openai/{smollm_id}", max_new_tokens=6, retries=0).actions
        finally:
            process.kill()
    assert served_replies == run_agent(f"hf:{smollm_id}", max_new_tokens=6).actions and served_replies[0].endswith(
        CUT_OFF
    )
