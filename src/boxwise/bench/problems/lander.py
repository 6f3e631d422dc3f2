"""Lunar Lander: twelve weights of a controller. A trial's cost is how long its episodes last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boxwise.bench.problems.base import Problem, cube
from boxwise.errors import require
from boxwise.history.trials import Result
from boxwise.options import ValidatedOptions, between
from boxwise.values import Params


def _action(w: Sequence[float], state: Sequence[float]) -> int:
    x, y, x_speed, y_speed, angle, spin, *legs = state
    target = min(max(w[0] * x + w[1] * x_speed, -w[2]), w[2])
    turn, lift = w[4] * (target - angle) - w[5] * spin, w[6] * (w[3] * abs(x) - y) - w[7] * y_speed
    if any(legs):
        turn, lift = w[8], -w[9] * y_speed
    return 2 if lift > max(abs(turn), w[10]) else 3 if turn < -w[11] else 1 if turn > w[11] else 0


@dataclass(frozen=True)
class LunarLander(ValidatedOptions):
    episodes: int = between(1, 1000, 50)
    longest: int = between(1, 100_000, 5000)  # steps in an episode

    def problem(self, seed: int) -> Problem:
        for module in ("gymnasium", "Box2D", "pygame"):
            require(module, "Lunar Lander", extra="lander")
        return Problem(space=cube(12), evaluate=self._fly, known_cost=None, budget=3200, trials=200, regret=None)

    def _fly(self, params: Params) -> Result:
        from gymnasium.envs.box2d.lunar_lander import LunarLander as Simulator

        simulator: Any = Simulator()
        weights, reward, steps = list(params.values()), 0.0, 0
        for episode in range(self.episodes):
            state, _ = simulator.reset(seed=episode)
            for _ in range(self.longest):
                state, gain, landed, _, _ = simulator.step(_action(weights, state.tolist()))
                reward, steps = reward + float(gain), steps + 1
                if landed:
                    break
        return Result(reward / self.episodes, cost=steps / self.episodes / 16)
