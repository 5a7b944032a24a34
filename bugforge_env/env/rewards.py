"""The reward of a step."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rewards:
    solved: float = 10.0
    new_best: float = 1.0
    """Only a new best pass count is rewarded, so breaking a test and repairing it earns nothing."""
    no_gain: float = -0.5
    timeout: float = -1.0

    def compute_reward(self, *, is_solved: bool = False, is_improving: bool = False, timed_out: bool = False) -> float:
        if is_solved:
            return float(self.solved)
        if is_improving:
            return float(self.new_best)
        return float(self.timeout if timed_out else self.no_gain)


class PotentialRewards:
    """The rewards of one text episode, in which an agent can split a fix into any number of steps.

    An improving step earns the increase of a potential: 0 at the start, `new_best` after any improvement, and `solved`
    once solved. The improving steps of an episode therefore sum to what a single step to the same result earns.
    """

    def __init__(self, rewards: Rewards) -> None:
        self._rewards = rewards
        self._potential = 0.0

    def compute_reward(self, *, is_solved: bool = False, is_improving: bool = False, timed_out: bool = False) -> float:
        reward = self._rewards.compute_reward(is_solved=is_solved, is_improving=is_improving, timed_out=timed_out)
        if is_solved or is_improving:
            reward, self._potential = reward - self._potential, reward
        return reward
