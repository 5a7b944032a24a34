"""Train a language model on Patch-v0 with TRL's GRPOTrainer. Needs `pip install '.[trl]'`.

    python examples/grpo.py                 # one reply per task, scored by a reward function
    python examples/grpo.py --multi-turn    # the model calls a tool, and sees the test results

The default sizes suit a laptop's CPU. They demonstrate the integration, and are too small for the model to learn.
"""

import argparse
from typing import Any

from datasets import Dataset
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template, supports_tool_calling

from bugforge_env import load_dataset
from bugforge_env.agents.trl import PatchReward, environment_factory, training_rows

# A reward for passing tests alone teaches a model to rewrite the whole program.
REWARD_OPTIONS: dict[str, Any] = {"edit_size_weight": 2.0, "f1_weight": 2.0, "correct_share": 0.1}


def make_trainer(model: str, multi_turn: bool, task_count: int, config: GRPOConfig) -> GRPOTrainer:
    tasks = load_dataset("builtin", split="train")[:task_count]
    rows = Dataset.from_list(training_rows(tasks, multi_turn=multi_turn, **REWARD_OPTIONS))
    if not multi_turn:
        return GRPOTrainer(model, reward_funcs=PatchReward(tasks, **REWARD_OPTIONS), args=config, train_dataset=rows)
    tokenizer = AutoTokenizer.from_pretrained(model, padding_side="left")
    if not supports_tool_calling(tokenizer):
        tokenizer.chat_template = qwen2_5_chat_template  # SmolLM2's template has the same markers, but no tools
    return GRPOTrainer(
        model,
        args=config,
        train_dataset=rows,
        processing_class=tokenizer,
        environment_factory=environment_factory(tasks, max_steps=3, **REWARD_OPTIONS),
    )


def make_config(
    output_directory: str, steps: int, generations: int, max_new_tokens: int, **config_options: Any
) -> GRPOConfig:
    return GRPOConfig(
        output_directory,
        max_steps=steps,
        num_generations=generations,
        per_device_train_batch_size=generations,
        max_completion_length=max_new_tokens,
        bf16=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        **config_options,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--multi-turn", action="store_true")
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--generations", type=int, default=4)
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--out", default="runs/grpo", help="the directory for the trained model")
    arguments = parser.parse_args()
    config = make_config(arguments.out, arguments.steps, arguments.generations, arguments.max_new_tokens)
    trainer = make_trainer(arguments.model, arguments.multi_turn, arguments.tasks, config)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
