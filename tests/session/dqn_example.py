"""TF-Agents' own DQN example with a monitor added. It never closes its envs."""

import tfa_monitor

# isort: split
import inspect
import sys

from tf_agents.agents.dqn.examples.v2 import train_eval as example

EDITS = {
    "@gin.configurable\n": "",
    "    time_step = None\n": (
        "    time_step = None\n"
        "    monitor = Monitor(root_dir + '/run', tf_agent, metrics=train_metrics)\n"
        "    monitor.attach(collect_driver)\n"
    ),
    "range(num_iterations)": "monitor.iterations(count=num_iterations)",
    "    return train_loss": "    monitor.close()",
}

if __name__ == "__main__":
    source = inspect.getsource(example.train_eval)
    for old, new in EDITS.items():
        source = source.replace(old, new)
    example.Monitor = tfa_monitor.Monitor
    exec(source, vars(example))
    example.train_eval(
        sys.argv[1], num_iterations=20, initial_collect_steps=20, num_eval_episodes=1
    )
