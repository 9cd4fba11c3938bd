"""Counts planted faults that the findings catch, and their false alarms on healthy runs.

python -m benchmarks.findings [--out DIR] [--seeds 0 1 2]

Every run is one of the examples, really trained. A run that is already in DIR is only read again.
"""

import argparse
import importlib
import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from tfa_monitor import Run
from tfa_monitor.analysis import findings


def nan_reward(env):
    step, count = env._step, iter(range(10**9))
    env._step = lambda action: (
        step(action)._replace(reward=np.float32("nan")) if next(count) == 1500 else step(action)
    )


def controls_cut(env):
    step, count = env._step, iter(range(10**9))
    env._step = lambda action: step(action if next(count) < 15_000 else np.zeros_like(action))


def no_time_limit(env):
    env._duration = env.gym._max_episode_steps = 10**9  # TF-Agents' limit, and gym's own


def critic_not_trained(agent):
    agent._value_pred_loss_coef = 0.0


def inflated_targets(agent):
    next_values = agent._compute_next_q_values
    agent._compute_next_q_values = lambda *arguments: 1.5 * next_values(*arguments)


def saturated_actor(agent):
    agent._actor_network.variables[-1].assign([8.0, -2.0])  # the bias of the mean and log spread
    agent._actor_loss_weight = 1e-12  # so little gradient that Adam's epsilon swamps it


def action_masked(agent):
    agent.actor_net.variables[-1].assign([0.0, -50.0])  # the logits' bias


@dataclass(frozen=True)
class Case:
    """`kind` is the finding that it must get; a healthy run must get none."""

    name: str
    example: str
    options: tuple[str, ...] = ()
    kind: str | None = None
    spoil_env: Callable = lambda env: None
    spoil_agent: Callable = lambda agent: None


PPO, DQN, SAC = "ppo_cartpole", "dqn_cartpole", "sac_pendulum"
SHORT, FEW = ("--iterations", "2500"), ("--episodes", "150")
CASES = [
    Case("healthy-ppo", PPO),
    Case("healthy-dqn", DQN),
    Case("healthy-sac", SAC),
    Case("nan-reward", DQN, SHORT, "non_finite", nan_reward),
    Case("controls-cut", PPO, (), "return_fell", controls_cut),
    Case("huge-learning-rate", PPO, (*FEW, "--learning-rate", "0.5"), "entropy_collapsed"),
    Case("critic-not-trained", PPO, FEW, "critic_explains_nothing", spoil_agent=critic_not_trained),
    Case("inflated-targets", DQN, SHORT, "values_ran_away", spoil_agent=inflated_targets),
    Case("saturated-actor", SAC, SHORT, "actions_at_bounds", spoil_agent=saturated_actor),
    Case("action-masked", PPO, FEW, "action_never_taken", spoil_agent=action_masked),
    Case("no-time-limit", SAC, SHORT, "episodes_never_end", no_time_limit),
]


def train(index, seed, folder):
    import tensorflow as tf

    case = CASES[index]
    example = importlib.import_module(f"examples.{case.example}")
    load, make_agent, spoilers = example.suite_gym.load, example.make_agent, [case.spoil_env]

    def load_spoiled(*arguments, **options):
        env = load(*arguments, **options)
        if spoilers:  # the first env is training's; evaluation's stays sound
            spoilers.pop()(env)
        return env

    def make_spoiled(*arguments, **options):
        agent = make_agent(*arguments, **options)
        case.spoil_agent(agent)
        return agent

    with (
        mock.patch.object(example.suite_gym, "load", load_spoiled),
        mock.patch.object(example, "make_agent", make_spoiled),
        suppress(*[tf.errors.InvalidArgumentError] * bool(case.kind)),  # agents stop at a NaN loss
    ):
        example.main(["--run-dir", str(folder), "--seed", str(seed), *case.options])


def kinds_found(index, seed, out):
    folder = out / f"{CASES[index].name}-{seed}"
    if not folder.exists():
        process = multiprocessing.get_context("spawn").Process(
            target=train, args=(index, seed, folder)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"training {folder} failed")
    return [finding.kind for finding in findings.find(Run(folder))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/findings")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    caught, alarmed = [], []
    for seed in options.seeds:
        for index, case in enumerate(CASES):
            kinds = kinds_found(index, seed, options.out)
            if case.kind:
                caught.append(case.kind in kinds)
            else:
                alarmed.append(bool(kinds))
            verdict = "right" if (case.kind in kinds if case.kind else not kinds) else "WRONG"
            print(f"{verdict}  {case.name:<22} seed {seed}  {', '.join(kinds)}", flush=True)
    print(f"Planted faults caught: {sum(caught)} of {len(caught)}")
    print(f"Healthy runs with a false alarm: {sum(alarmed)} of {len(alarmed)}")


if __name__ == "__main__":
    main()
