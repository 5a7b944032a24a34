from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import nan

import pytest

from bugforge_env.agents import make_agent
from bugforge_env.agents.llm.batching import RequestBatcher
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate
from bugforge_env.patches import CUT_OFF


@pytest.fixture
def wait_for_full_batch(monkeypatch):
    monkeypatch.setattr("bugforge_env.agents.llm.batching._MAX_BATCH_WAIT_SECONDS", None)


@pytest.fixture
def batch_sizes(wait_for_full_batch, monkeypatch):
    """The number of prompts in each call to `generate`."""
    from transformers import GenerationMixin

    sizes, generate = [], GenerationMixin.generate

    def record_batch_size(model, input_ids, **options):
        sizes.append(len(input_ids))
        return generate(model, input_ids, **options)

    monkeypatch.setattr(GenerationMixin, "generate", record_batch_size)
    return sizes


def test_reply_is_the_same_with_and_without_batching(smollm_id, batch_sizes):
    agent = make_agent(f"hf:{smollm_id}", max_new_tokens=12)
    prompts = ["What is the capital of France?", "Write a Python function that sorts a list of long words by length."]
    unbatched_replies = [agent.reply(prompt, 0) for prompt in prompts]
    assert (
        "Paris" in unbatched_replies[0]
        and not unbatched_replies[0].endswith(CUT_OFF)
        and unbatched_replies[1].endswith(CUT_OFF)
    )
    batching_agent = make_agent(f"hf:{smollm_id}", max_new_tokens=12, batch_size=2)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(batching_agent.reply, prompts, [1, 2])) == unbatched_replies
    assert batch_sizes == [1, 1, 2]


def test_evaluation_batches_prompts_and_samples_by_seed(tiny_model_path, task, batch_sizes, tmp_path):
    tasks = [replace(task, id=str(number), description="Add. " * number) for number in range(3)]

    def collect_replies(name, **options):
        sampling_options = {"temperature": 1.0, "max_new_tokens": 4}
        run = evaluate(
            f"hf:{tiny_model_path}", tasks, agent_options=sampling_options, max_runs=2, out=tmp_path / name, **options
        )
        return [action for record in run.records.values() for action in record.actions]

    batched_replies = collect_replies("batched", workers=3)
    assert batch_sizes == [3, 3] and len(set(batched_replies)) == 6
    assert collect_replies("unbatched") == batched_replies != collect_replies("other", seed=1)


def test_prompt_longer_than_the_context_gives_a_cut_off_reply(tiny_model_path):
    assert make_agent(f"hf:{tiny_model_path}").reply("word " * 3000, 0) == CUT_OFF


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "abacus"}, "device abacus"), ({"dtype": "int3"}, "dtype"), ({"temperature": nan}, "temperature")],
)
def test_invalid_model_option_is_rejected(tiny_model_path, options, message):
    with pytest.raises(InputError, match=message):
        make_agent(f"hf:{tiny_model_path}", **options)


def test_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        make_agent(f"hf:{tmp_path}")


def test_model_option_is_rejected_for_other_agents():
    with pytest.raises(InputError, match="temperature"):
        make_agent("random", temperature=1)


@pytest.mark.usefixtures("wait_for_full_batch")
def test_failed_batch_raises_in_every_caller():
    batcher = RequestBatcher(lambda numbers: [1 / number for number in numbers])
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(batcher.process_request, number, batch_size=2) for number in (0, 1)]
    assert all(isinstance(future.exception(), ZeroDivisionError) for future in futures)
    assert batcher.process_request(2) == 0.5
