"""sb3-contrib's MaskablePPO on Debugger-v0. The algorithm calls the environment's `action_masks` method.

pip install sb3-contrib
python examples/maskable_ppo.py [STEPS]
"""

import sys

import gymnasium
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import bugforge_env  # noqa: F401 - registers the environments

step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
env = gymnasium.make("BugForge/Debugger-v0", split="train", slots=32, max_steps=15)
model = MaskablePPO("MultiInputPolicy", env, n_steps=256, seed=0).learn(step_count)

test_env = Monitor(gymnasium.make("BugForge/Debugger-v0", split="test", slots=32, max_steps=15))
print(f"mean reward on functions outside training: {evaluate_policy(model, test_env, 20)[0]:.1f}")
