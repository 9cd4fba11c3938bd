"""Starts a Reverb server, two actors and a learner: python -m examples.distributed"""

import argparse
import os
import signal
import subprocess
import sys
import time

# Reverb cannot be told to listen on loopback alone, so it gets a network with nothing else in it.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
THIS = [sys.executable, "-m", "examples.distributed", *sys.argv[1:]]
ACTORS = ["actor-1", "actor-2"]


def supervise(server, run_dir):
    def start(role, **environment):
        command = [*THIS, "--role", role, "--address", f"localhost:{server.port}"]
        # A session of its own, so that Ctrl-C reaches only this process, which passes it on.
        return subprocess.Popen(command, env={**os.environ, **environment}, start_new_session=True)

    stop = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.append(True))
    processes = [start("learner"), *(start(name, TQDM_DISABLE="1") for name in ACTORS)]
    while not stop and all(process.poll() is None for process in processes):
        time.sleep(0.2)
    for process in processes:  # the learner first, while its actors still feed it
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:  # waiting on a peer that has died
            process.kill()
    server.stop()
    print(f"Draw the run with: tfa-monitor report {run_dir}")
    return processes[0].wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-dir", default="runs/distributed")
    parser.add_argument("--train-steps", type=int, default=4000, help="in all, across resumes")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    parser.add_argument("--address", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role is None:
        os.execvp(ISOLATED[0], [*ISOLATED, *THIS, "--role", "server"])

    from examples.distributed import roles

    if options.role == "server":
        return supervise(roles.serve(), options.run_dir)
    if options.role == "learner":
        return roles.learn(options.run_dir, options.address, options.train_steps)
    return roles.collect(options.run_dir, options.address, options.role)


if __name__ == "__main__":
    sys.exit(main())
