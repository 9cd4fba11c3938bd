"""Never closes its envs, as TF-Agents' examples do not, and their pools outlive their pipes."""

import atexit
import sys


@atexit.register  # first, so that it runs last
def collect_in_the_unlucky_order():
    for env in (watched, other):
        pool = env.pyenv._pool
        pool._change_notifier.close()
        del env.pyenv._pool, pool


if __name__ == "__main__":
    import tfa_monitor

    # isort: split
    from tf_agents.environments import TFPyEnvironment

    from tests.support import envs, runs

    watched, other = (TFPyEnvironment(envs.Env(3)) for _ in range(2))
    with tfa_monitor.Monitor(sys.argv[1]) as monitor:
        runs.play(monitor, watched, episodes=1)
