"""In a new process: resumes each run in a folder, saves at once, resumes again and trains."""

import pickle
import sys
from pathlib import Path

import tensorflow as tf

from tests.support import agents
from tfa_monitor import Monitor


def train(agent, batch):
    tf.random.set_seed(0)
    agent.train(batch)


if __name__ == "__main__":
    for run_dir in Path(sys.argv[1]).iterdir():
        for layers_before in (3, 8):
            # Automatic names then sort differently: dense_10 comes before dense_9.
            tf.keras.backend.clear_session()
            for _ in range(layers_before):
                tf.keras.layers.Dense(1)
            _, agent = agents.build(run_dir.name, seed=layers_before)
            with Monitor(run_dir, agent) as monitor:
                if layers_before == 3:
                    monitor.save()
                else:
                    train(agent, pickle.loads((run_dir / "batch").read_bytes()))
        (run_dir / "weights").write_bytes(pickle.dumps(agents.weights(agent)))
