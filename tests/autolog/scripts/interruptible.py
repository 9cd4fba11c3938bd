"""The tutorial, which waits outside TensorFlow once there is a file `wait`.

An exception that a signal raises inside TensorFlow now and then crashes it, monitored or not.
"""

import time
from pathlib import Path

from tests.autolog.scripts import tutorial


def collect_or_wait(env, policy, buffer):
    if Path("wait").exists():
        Path("waiting").touch()
        time.sleep(600)
    tutorial.collect_step(env, policy, buffer)


def main():
    tutorial.main(10**6, collect_or_wait)


if __name__ == "__main__":
    main()
