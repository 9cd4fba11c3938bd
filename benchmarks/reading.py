"""Times the report and `status` on the op-amp example, a very long run, 64 workers and a sweep.

python -m benchmarks.reading [--out DIR] [--repeats 3] [--only-pages]

The example is trained once, and needs ngspice. The other tables are generated, in the monitor's
format and with CartPole's columns. They take 4.5 GB. The reports are timed beside those of an
earlier release, which is taken from git.
"""

import argparse
import io
import multiprocessing
import os
import select
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np

from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.store import layout, schema
from tfa_monitor.store.manifest import Manifest, Start
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Field
from tfa_monitor.store.status import WriterStatus

RELEASE = "d45f67f"
REPOSITORY = Path(__file__).resolve().parents[1]
LENGTH = 10
EPISODES = 1_000_000
WORKERS = 64
WORKER_EPISODES = 5000
SWEEP_RUNS = 100
SWEEP_EPISODES = 10_000
BLOCK_EPISODES = 25_000
BEGAN = 1.8e9
SECONDS_PER_EPISODE = 0.01
SPIKE = 1000.0
SPIKE_STEP = 6_543_211

SHAPES = schema.Shapes(
    observations=[Field("observation", "float32", (4,))],
    actions=[Field("action", "int64")],
    rewards=[Field("reward", "float32")],
    discount=Field("discount", "float32"),
    probabilities=[Field("probability", "float32", (2,))],
    q_values=[],
    discrete=True,
)
TABLES = schema.step_tables(SHAPES, 256) | {layout.LOSSES: schema.loss_fields([])}


def block(ids, total, began, rng):
    """Returns the arrays of some episodes by table: their steps, their rows, and a loss each."""
    count = len(ids) * LENGTH

    def noise(*shape):
        return rng.random((count, *shape), np.float32)

    env_steps = ids[0] * LENGTH + 1 + np.arange(count)
    episode_ids, places = np.divmod(env_steps - 1, LENGTH)
    rewards = (noise() + episode_ids / total).astype(np.float32)
    rewards[env_steps == SPIKE_STEP] = SPIKE
    sums = rewards.reshape(-1, LENGTH).cumsum(axis=1, dtype=np.float64)
    chances = 0.1 + 0.8 * noise()
    both = np.stack([chances, 1 - chances], axis=1)
    steps = {
        "env_steps": env_steps,
        "episode_id": episode_ids,
        "env_index": np.zeros(count, int),
        "episode_step": places,
        "train_steps": episode_ids,
        "reward": rewards,
        "cumulative_reward": sums.ravel(),
        "discount": (places < LENGTH - 1).astype(np.float32),
        "action": (noise() < chances).astype(int),
        "probability": chances,
        "log_probability": np.log(chances),
        "probability[]": both,
        "entropy": -(both * np.log(both)).sum(axis=1),
        "value": ((LENGTH - places) * (noise() + episode_ids / total)).astype(np.float32),
        "value_scale": np.ones(count, np.float32),
        "observation[]": noise(4),
    }
    last = {name: arrays[LENGTH - 1 :: LENGTH] for name, arrays in steps.items()}
    seconds = (ids + 1) * SECONDS_PER_EPISODE
    episodes = last | {
        "episodes": ids + 1,
        "seconds": seconds,
        "wall_time": began + seconds,
        "policy": np.full(len(ids), "PPOPolicy", object),
        "episode_return": sums[:, -1],
        "episode_length": np.full(len(ids), LENGTH),
        "end": np.full(len(ids), "terminated", object),
        "mean_entropy": steps["entropy"].reshape(-1, LENGTH).mean(axis=1, dtype=np.float64),
        "mean_value": steps["value"].reshape(-1, LENGTH).mean(axis=1, dtype=np.float64),
        "final_observation[]": last["observation[]"],
    }
    actor = rng.normal(size=len(ids))
    critic = rng.exponential(size=len(ids))
    losses = episodes | {"loss": actor + critic, "actor_loss": actor, "critic_loss": critic}
    return {layout.STEPS: steps, layout.EPISODES: episodes, layout.LOSSES: losses}


def generate(folder, episodes, tables, seed, config=None):
    if (folder / layout.STATUS).exists():
        return
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    began = BEGAN + seed / 1000
    action = schema.ActionField(**vars(SHAPES.actions[0]), minimum=[0], maximum=[1])
    manifest = Manifest(
        agent="PPOAgent",
        discount_factor=0.99,
        value_kind="V",
        config=config or {},
        specs={"action": [action]},
        starts=[Start(began, None, *schema.Counters())],
    )
    writer = CsvSink(folder, manifest)
    for first in range(0, episodes, BLOCK_EPISODES):
        ids = np.arange(first, min(episodes, first + BLOCK_EPISODES))
        arrays = block(ids, episodes, began, rng)
        for table in tables:
            writer.write(Rows(table, "train", TABLES[table], arrays[table]))
    seconds = episodes * SECONDS_PER_EPISODE
    counters = schema.Counters(episodes, episodes * LENGTH, episodes, seconds)._asdict()
    ended = {"state": "finished", "wall_time": began + seconds, "lengths": writer.lengths}
    WriterStatus(**ended, **counters).write(folder)


def generate_many(many, sweep):
    for worker in range(WORKERS):
        folder = layout.worker_folder(many, f"actor-{worker}")
        generate(folder, WORKER_EPISODES, (layout.STEPS, layout.EPISODES), worker)
    for seed, folder in enumerate(sweep):
        config = {"learning_rate": 10.0 ** -(seed % 10), "seed": seed}
        generate(folder, SWEEP_EPISODES, TABLES, seed, config)


def timed(label, code):
    """Returns the seconds, CPU seconds and peak MiB in a new process, imports included."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.DEVNULL)
    _, failed, usage = os.wait4(process.pid, 0)
    if failed:
        raise SystemExit(f"{label} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(commands, repeats):
    """Times the commands in turns, so that a slow minute affects all alike."""
    rounds = [
        {label: timed(label, code) for label, code in commands.items()} for _ in range(repeats)
    ]
    for label in commands:
        walls, cpus, peaks = zip(*(each[label] for each in rounds), strict=True)
        print(
            f"{label:<34} {statistics.median(walls):5.1f} s ({min(walls):.1f}–{max(walls):.1f}), "
            f"CPU {statistics.median(cpus):5.1f} s, peak {max(peaks):4.0f} MiB"
        )


def command(*arguments):
    return f"from tfa_monitor.cli import main; raise SystemExit(main({list(map(str, arguments))}))"


def released_code(folder):
    archive = ["git", "archive", RELEASE, "tfa_monitor"]
    packed = subprocess.run(archive, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def timed_report(code_folder, run_dir, out):
    """Returns the seconds to the page and to the end, the CPU seconds, the peak MiB and the MB.

    The CPU seconds are of both processes, and the peak is that of the larger.
    """
    shutil.rmtree(out, ignore_errors=True)
    page = out / "index.html"
    code = command("report", run_dir, "--out", out)
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=code_folder,
        env=os.environ | {"TQDM_DISABLE": "1"},
        stdout=subprocess.PIPE,
    )
    while not page.exists() and not select.select([process.stdout], [], [], 0.02)[0]:
        pass
    to_page = time.perf_counter() - began
    _, failed, usage = os.wait4(process.pid, 0)
    if failed:
        raise SystemExit(f"the report on {run_dir} failed")
    to_end = time.perf_counter() - began
    cpu = usage.ru_utime + usage.ru_stime
    return to_page, to_end, cpu, usage.ru_maxrss / 1024, page.stat().st_size / 1e6


def measure_pages(runs, out, repeats):
    """Times each run's report by the released code and by this code, in turns."""
    codes = {RELEASE: released_code(out / "released"), "now": REPOSITORY}
    for label, run_dir in runs.items():
        rounds = [
            [timed_report(folder, run_dir, out / "report") for folder in codes.values()]
            for _ in range(repeats)
        ]
        for name, figures in zip(codes, np.median(rounds, axis=0), strict=True):
            to_page, to_end, cpu, peak, size = figures
            print(
                f"{label:<16} {name:<7} page after {to_page:4.1f} s, all after {to_end:4.1f} s, "
                f"CPU {cpu:4.1f} s, peak {peak:4.0f} MiB, page {size:4.1f} MB"
            )
        shares = [now[0] / released[0] for released, now in rounds]
        print(
            f"{label}: the page takes {statistics.median(shares):.2f} of the time "
            f"({min(shares):.2f}–{max(shares):.2f})"
        )


def check_spike(run_dir):
    from matplotlib.figure import Figure

    from tfa_monitor import Run, plots

    run = Run(run_dir)
    for plot in (plots.reward, plots.episode_return):
        top = plot(run, Figure().add_subplot()).dataLim.ymax
        print(f"One step paid {SPIKE:g}; the highest point of plots.{plot.__name__} is {top:g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="runs/reading")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only-pages", action="store_true", help="time only the two reports")
    options = parser.parse_args()
    options.out = options.out.resolve()
    long = options.out / "long"
    many = options.out / "many"
    sweep = [options.out / "sweep" / f"{seed:03d}" for seed in range(SWEEP_RUNS)]
    # Elsewhere, because a child's peak memory is reported as at least its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(generate, (long, EPISODES, TABLES, 0))
        if not options.only_pages:
            pool.apply(generate_many, (many, sweep))
    small = options.out / "opamp"
    if not small.exists():
        train = [sys.executable, "-m", "examples.opamp.train", "--run-dir", small]
        subprocess.run(train, check=True, capture_output=True)
    measure_pages({"op-amp example": small, "10 million steps": long}, options.out, options.repeats)
    if options.only_pages:
        return
    frame = f"from tfa_monitor import Run; Run({str(many)!r})"
    commands = {
        "10 million steps: status": command("status", long),
        "64 workers: Run.episodes": f"{frame}.episodes",
        "64 workers: Run.steps": f"{frame}.steps",
        "64 workers: report": command("report", many),
        "64 workers: status": command("status", many),
        "100 runs: compare": command("compare", *sweep, "--out", options.out / "comparison"),
        "100 runs: status": command("status", *sweep),
    }
    measure(commands, options.repeats)
    check_spike(long)


if __name__ == "__main__":
    main()
