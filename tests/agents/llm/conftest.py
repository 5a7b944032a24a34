import pytest

from bugforge_env import Program, Task
from bugforge_env.agents import make_agent, make_env, run_episode

SMOLLM_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def task():
    code = "def add(a, b):\n    return a - b\n"
    return Task(
        "add", Program(code), "assert add(1, 2) == 3\n", "assert add(4321, 1) == 4322\n", code.replace("-", "+")
    )


@pytest.fixture
def run_agent(task):
    """A function that runs one episode of the named agent on `task`."""

    def run_named_agent(agent_name, max_steps=1, feedback="errors", **agent_options):
        agent = make_agent(agent_name, **agent_options)
        with make_env(agent, [task], max_steps=max_steps, feedback=feedback) as env:
            return run_episode(env, agent)

    return run_named_agent


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays between retries, in seconds. They are recorded instead of slept."""
    delays = []
    monkeypatch.setattr("bugforge_env.agents.llm.retries.sleep", delays.append)
    return delays


@pytest.fixture(scope="session")
def smollm_id():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(SMOLLM_ID, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{SMOLLM_ID} cannot be downloaded: {error}")
    return SMOLLM_ID


@pytest.fixture(scope="session")
def tiny_model_path(smollm_id, tmp_path_factory):
    """A randomly initialized model of minimal size, with SmolLM2's tokenizer."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    set_seed(0)
    directory = tmp_path_factory.mktemp("tiny")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    config = AutoConfig.from_pretrained(smollm_id, num_attention_heads=2, num_key_value_heads=2, **sizes)
    config.max_position_embeddings = 2048
    AutoModelForCausalLM.from_config(config, dtype="float32").save_pretrained(directory)
    AutoTokenizer.from_pretrained(smollm_id).save_pretrained(directory)
    return str(directory)
