"""A training script that runs until it is stopped."""

import sys
import time

from tests.support import envs
from tests.support.runs import episode_driver
from tfa_monitor import Monitor

if __name__ == "__main__":
    with Monitor(sys.argv[1]) as monitor:
        stuck = sys.argv[2:] == ["stuck"]
        driver = episode_driver(envs.tf_env(2))
        monitor.attach(driver)
        for _ in monitor.iterations():
            driver.run()
            print("running", flush=True)
            time.sleep(600 if stuck else 0.05)
