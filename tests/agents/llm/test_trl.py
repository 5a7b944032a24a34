import json
import runpy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from bugforge_env.agents.trl import PatchReward, environment_factory, training_rows

EXAMPLE_PATH = Path(__file__).parents[3] / "examples" / "grpo.py"


def test_reward_function_scores_text_and_chat_completions(task):
    tasks = [task, replace(task, id="invalid", program=task.program.with_code(task.reference))]
    [row] = training_rows(tasks)
    assert task.program.code in row["prompt"][0]["content"]
    completions = [task.reference, [{"role": "assistant", "content": task.reference}], "no idea"]
    reward = PatchReward(tasks, edit_size_weight=2)
    assert reward(prompts=None, completions=completions, task=["add"] * 3, seed=[0] * 3, other=1) == [9, 9, -0.5]


def test_rows_and_rewards_agree_on_which_code_is_correct(task):
    tasks = [replace(task, id=str(number)) for number in range(8)]
    rows = training_rows(tasks, seed=3, correct_share=0.5)
    rewards = PatchReward(tasks, correct_share=0.5)(None, ["NO CHANGES"] * 8, [row["task"] for row in rows], [3] * 8)
    assert rewards == [10 if task.reference in row["prompt"][0]["content"] else -0.5 for row in rows]
    assert len(set(rewards)) == 2


def test_environment_sums_rewards_and_penalizes_stopping_only_before_a_submission(task):
    environment, [row] = environment_factory([task], edit_size_weight=2)(), training_rows([task], multi_turn=True)
    wrong_patch = task.program.code.replace("-", "*")
    assert {name for name in dir(environment) if name[0] != "_"} == {"reset", "submit_patch", "get_reward"}
    assert "submit_patch" in environment.reset(**row)
    assert "expected 3, got 2" in environment.submit_patch(wrong_patch)
    assert "over" in environment.submit_patch(task.reference) and "over" in environment.submit_patch(wrong_patch)
    assert environment.get_reward() == environment.get_reward() == -0.5 + 10 - 1
    environment.reset(**row)
    assert environment.get_reward() == -0.5
    environment.reset(**row)
    environment.submit_patch(wrong_patch)
    assert environment.get_reward() == -0.5 - 1


def build_sequence_bias(tokenizer, replies):
    """Return generation options under which a model outputs one of `replies` at random."""
    prefix_ids = tokenizer.encode("<|im_start|>assistant\n")
    sequences = {
        (*prefix_ids, *ids[:length])
        for ids in (tokenizer.encode(reply + "<|im_end|>") for reply in replies)
        for length in range(1, len(ids) + 1)
    }
    return {"sequence_bias": [[list(ids), 50.0] for ids in sorted(sequences)]}


@pytest.mark.skipif(not find_spec("trl"), reason="needs the trl extra")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("multi_turn", [False, True])
def test_grpo_example_updates_the_model(tiny_model_path, task, multi_turn, tmp_path, monkeypatch):
    from transformers import AutoTokenizer

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("bugforge_env.load_dataset", lambda *_, **__: [task])
    example = runpy.run_path(str(EXAMPLE_PATH))
    example["REWARD_OPTIONS"]["correct_share"] = 0
    tool_call = json.dumps({"name": "submit_patch", "arguments": {"patch": task.reference}})
    replies = [f"<tool_call>\n{tool_call}\n</tool_call>" if multi_turn else task.reference, "Pass."]
    biases = build_sequence_bias(AutoTokenizer.from_pretrained(tiny_model_path), replies)
    config = example["make_config"](str(tmp_path), 1, 4, 200, generation_kwargs=biases, use_cpu=True)
    trainer = example["make_trainer"](tiny_model_path, multi_turn, 1, config)
    initial_weights = [weights.detach().clone() for weights in trainer.model.parameters()]
    trainer.train()
    step_metrics, _final_metrics = trainer.state.log_history
    assert step_metrics["reward"] > 0 and step_metrics["grad_norm"] > 0
    assert not all(old.equal(new) for old, new in zip(initial_weights, trainer.model.parameters(), strict=True))
