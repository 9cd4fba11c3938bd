"""Each figure's frame has the numbers that pandas finds in the raw tables."""

import io
import json
import math
import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from tests.support.design_folders import axes, summarised_run
from tests.support.folders import logged, make_run
from tfa_monitor import Run
from tfa_monitor.errors import NoData
from tfa_monitor.plots.action_distribution import action_distribution_chart
from tfa_monitor.plots.action_trend import action_trend_chart
from tfa_monitor.plots.chart import as_csv, plot
from tfa_monitor.plots.cumulative_reward import cumulative_reward_chart
from tfa_monitor.plots.entropy import entropy_chart
from tfa_monitor.plots.episode_length import episode_length_chart
from tfa_monitor.plots.episode_return import episode_return_chart
from tfa_monitor.plots.episode_steps import episode_steps_chart
from tfa_monitor.plots.health import health_chart
from tfa_monitor.plots.loss import loss_chart
from tfa_monitor.plots.metric import metric_chart
from tfa_monitor.plots.reward import reward_chart
from tfa_monitor.plots.reward_parts import reward_parts_chart
from tfa_monitor.plots.reward_terms import reward_terms_chart
from tfa_monitor.plots.time_spent import time_spent_chart
from tfa_monitor.plots.value_fit import value_fit_chart
from tfa_monitor.plots.value_trend import value_trend_chart
from tfa_monitor.report.sections.training_figures import training_figures
from tfa_monitor.store.schema import Field

ACTIVITIES = ["collecting", "training", "evaluating", "saving", "monitor", "other"]
NAMES = ["increase width of M1", "=increase width of M2"]


def random_run(folder, **options):
    random = np.random.default_rng(0)

    def noise(*columns):
        return lambda row: {column: float(np.float32(random.random())) for column in columns}

    def step(row):
        actions = {"action": int(random.random() < row["episode_id"] / 120)}
        actions["action_1"] = float(np.float32(random.normal(0, 1.2)))
        return noise("reward", "entropy", "value", "observation_0")(row) | actions

    make_run(
        folder,
        random.integers(3, 30, 120).tolist(),
        step=lambda row: step(row) | {"value_scale": 2.0},
        loss=noise("loss", "actor_loss", "critic_loss"),
        health=noise("weight_norm/actor", *(f"{name}_seconds" for name in ACTIVITIES)),
        metrics=[logged("power", random.random(), 10 * n) for n in range(1, 40)],
        evaluations=[(at, random.random()) for at in (10, 10, 10, 90, 90)],
        labels={"actions": NAMES, "metrics": {"power": {"unit": "mW"}}},
        discount_factor=0.9,
        **options,
    )
    return Run(folder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return random_run(tmp_path_factory.mktemp("discrete"))


@pytest.fixture(scope="module")
def continuous_run(tmp_path_factory):
    return random_run(tmp_path_factory.mktemp("continuous"), continuous=True)


def raw(run, table):
    return pd.read_csv(run.path / f"{table}.csv")


def rows_of(chart, series):
    """Returns one series, as a user reads it from the figure's CSV."""
    rows = pd.read_csv(io.BytesIO(as_csv([chart])))
    rows = rows[rows.series == series]
    assert len(rows)
    return rows


def assert_same(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-5)


def described(rows):
    (pair,) = rows[["quantity", "unit"]].fillna("").drop_duplicates().values.tolist()
    return tuple(pair)


@pytest.mark.parametrize("x", ["env_steps", "episodes", "train_steps", "seconds"])
@pytest.mark.parametrize(
    ("chart_of", "column", "unit"),
    [
        (episode_return_chart, "episode_return", "reward"),
        (episode_length_chart, "episode_length", "steps"),
    ],
)
def test_episodes_and_their_trailing_mean(run, chart_of, column, unit, x):
    episodes = raw(run, "episodes")
    chart = chart_of(run, x, 7)
    assert_same(rows_of(chart, "episode")[[x, "value"]], episodes[[x, column]])
    means = rows_of(chart, "trailing mean")
    assert_same(means.value, episodes[column].rolling(7, min_periods=1).mean())
    assert (described(means), set(means.window)) == ((column, unit), {7})


def test_evaluations(run):
    means = raw(run, "eval/episodes").groupby("env_steps").episode_return.mean().reset_index()
    rows = rows_of(episode_return_chart(run.eval, "env_steps"), "evaluation mean")
    assert_same(rows[["env_steps", "value"]], means)


def test_losses_and_metrics(run):
    for chart, expected, description in (
        (loss_chart(run, "actor_loss", "env_steps", 4), raw(run, "losses"), ("actor_loss", "")),
        (metric_chart(run, "power", "env_steps", 4), raw(run, "metrics"), ("power", "mW")),
    ):
        expected = expected.rename(columns={"actor_loss": "value"})[["env_steps", "value"]]
        records = rows_of(chart, "record")
        assert described(records) == description
        assert_same(records[["env_steps", "value"]], expected)
        means = expected.value.rolling(4, min_periods=1).mean()
        assert_same(rows_of(chart, "trailing mean").value, means)


def test_marks_are_rows_and_an_infinity_is_kept(run_dir):
    make_run(
        run_dir,
        episode=lambda row: {1: {"policy": "Random"}, 2: {"episode_return": math.inf}}.get(
            row["episodes"], {}
        ),
    )
    manifest = json.loads((run_dir / "run.json").read_text())
    manifest["starts"].append(manifest["starts"][0] | {"episodes": 2, "env_steps": 3})
    (run_dir / "run.json").write_text(json.dumps(manifest))
    chart = episode_return_chart(Run(run_dir), "env_steps")
    assert rows_of(chart, "episode").value.tolist() == [1, math.inf, 3]
    assert rows_of(chart, "not finite").env_steps.tolist() == [3]
    assert rows_of(chart, "resume").env_steps.tolist() == [3]
    warm_up = rows_of(chart, "warm-up")[["name", "env_steps", "env_steps_end"]]
    assert warm_up.values.tolist() == [["Random", 0, 1]]


@pytest.mark.parametrize(
    ("chart_of", "column", "unit"),
    [(reward_chart, "reward", "reward"), (entropy_chart, "entropy", "nats")],
)
def test_bins_of_steps(run, chart_of, column, unit):
    steps = raw(run, "steps")
    bins = rows_of(chart_of(run, "env_steps"), "bin")
    groups = steps[column].groupby(pd.cut(steps.env_steps, [0, *bins.last_env_step]), observed=True)
    expected = groups.agg(["mean", "min", "max", "size"])
    assert_same(bins[["value", "low", "high", "steps"]], expected)
    assert_same(bins.env_steps, (bins.first_env_step + bins.last_env_step) / 2)
    assert (described(bins), bins.steps.sum()) == ((column, unit), len(steps))


def test_uniform_entropy(run):
    assert_same(rows_of(entropy_chart(run, "env_steps"), "uniform").value, [math.log(2)])


@pytest.mark.parametrize(("series", "ids"), [("early", range(20)), ("late", range(100, 120))])
def test_cumulative_reward(run, series, ids):
    steps = raw(run, "steps")
    steps["value"] = steps.groupby("episode_id").reward.cumsum()
    columns = ["episode_id", "episode_step", "value"]
    rows = rows_of(cumulative_reward_chart(run), f"{series} episode")
    assert_same(rows[columns], steps[steps.episode_id.isin(ids)][columns])


def test_reward_parts(run_dir):
    make_run(run_dir, [1, 2, 3, 4])
    episodes = pd.read_csv(run_dir / "episodes.csv")
    episodes["episode_return_speed"] = [1.0, 5.0, 2.0, 8.0]
    episodes["episode_return_fuel"] = episodes.episode_return - episodes.episode_return_speed
    episodes.to_csv(run_dir / "episodes.csv", index=False)
    manifest = json.loads((run_dir / "run.json").read_text())
    fields = manifest["tables"]["episodes.csv"]
    (of_return,) = (field for field in fields if field["name"] == "episode_return")
    fields += [of_return | {"name": name} for name in episodes.columns[-2:]]
    (run_dir / "run.json").write_text(json.dumps(manifest))
    rows = rows_of(reward_parts_chart(Run(run_dir), "episodes", 2), "trailing mean")
    for part in ("speed", "fuel"):
        expected = episodes[f"episode_return_{part}"].rolling(2, min_periods=1).mean()
        assert_same(rows[rows.name == f"reward_{part}"].value, expected)


def test_reward_terms(run_dir):
    random = np.random.default_rng(0)
    infos = [[{"speed": random.random(), "fuel": -random.random()}] * 3 for _ in range(50)]
    run = summarised_run(run_dir, infos, reward_terms=["speed", "fuel", "typo"])
    sums = raw(run, "metrics").groupby(["episode_id", "name"]).value.sum().unstack()
    sums["unexplained"] = 3 - sums.speed - sums.fuel
    chart = reward_terms_chart(run, "episodes")
    terms = rows_of(chart, "term")
    rest = rows_of(chart, "unexplained").assign(name="unexplained")
    for row in pd.concat([terms, rest]).itertuples():
        inside = sums[
            (sums.index + 1 >= row.episodes) & (sums.index + 1 <= row.episodes_end + 1e-9)
        ]
        assert_same([row.value, row.episodes_in_bin], [inside[row.name].mean(), len(inside)])
    assert (len(terms), rest.unexplained_episodes.sum()) == (10, 50)
    assert rows_of(chart, "never reported").name.tolist() == ["typo"]


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("whole run", 0, 1), ("first fifth", 0, 0.2), ("last fifth", 0.8, 1)],
)
def test_discrete_actions_under_their_own_numbers_and_whole_names(run, period, start, end):
    steps = raw(run, "steps")
    rows = rows_of(action_distribution_chart(run, 0), period)
    first, last = rows[["first_env_step", "last_env_step"]].iloc[0]
    assert [first / len(steps), last / len(steps)] == pytest.approx([start, end], abs=0.04)
    shares = steps[steps.env_steps.between(first, last)].action.value_counts(normalize=True)
    assert_same(rows[["action", "value"]], shares.sort_index().reset_index())
    assert (rows.name.tolist(), described(rows)) == (
        [NAMES[0], f"'{NAMES[1]}"],
        ("action", "share"),
    )


def test_discrete_actions_over_training(run):
    steps = raw(run, "steps")
    rows = rows_of(action_trend_chart(run, 0, "env_steps"), "bin")
    bins = pd.cut(steps.env_steps, [0, *rows.env_steps_end.unique()])
    assert_same(rows.value, pd.crosstab(bins, steps.action, normalize="index").values.ravel())
    assert rows.action.tolist()[:4] == [0, 1, 0, 1]


def test_continuous_actions(continuous_run):
    steps = raw(continuous_run, "steps").astype({"action_1": "float32"})
    chart = action_distribution_chart(continuous_run, 1)
    rows = rows_of(chart, "whole run")
    edges = [-math.inf, *rows.action_end[:-1], math.inf]
    ranges = pd.cut(steps.action_1, edges, right=False)
    assert_same(rows.value, ranges.value_counts(normalize=True, sort=False))
    assert_same([rows.action.min(), rows.action_end.max()], steps.action_1.agg(["min", "max"]))
    assert rows_of(chart, "bound").action.tolist() == [-2, 2]
    at_bounds = (steps.action_1.abs() >= 1.98).mean()
    assert_same(rows_of(chart, "at or beyond a bound").value, [at_bounds])

    trend = rows_of(action_trend_chart(continuous_run, 1, "env_steps"), "bin")
    bins = pd.cut(steps.env_steps, [0, *trend.env_steps_end.unique()])
    shares = pd.crosstab(bins, ranges, normalize="index", dropna=False)
    assert_same(trend.value, shares.values.ravel())


def with_returns(steps):
    def discounted(rewards):
        return [
            sum(0.9**n * each for n, each in enumerate(rewards[step:]))
            for step in range(len(rewards))
        ]

    realised = steps.groupby("episode_id").reward.transform(lambda each: discounted(each.tolist()))
    return steps.assign(realised_return=realised, estimate=2 * steps.value)


def test_value_fit(run):
    steps = with_returns(raw(run, "steps"))
    chart = value_fit_chart(run)
    columns = ["env_steps", "estimate", "realised_return"]
    assert_same(rows_of(chart, "step").sort_values("env_steps")[columns], steps[columns])
    late = steps.tail(len(steps) // 5)
    explained = 1 - (late.realised_return - late.estimate).var() / late.realised_return.var()
    assert_same(rows_of(chart, "last fifth").explained_variance, [explained])


@pytest.mark.parametrize("series", ["estimate", "realised return"])
def test_value_trend(run, series):
    steps = with_returns(raw(run, "steps"))
    rows = rows_of(value_trend_chart(run, "env_steps"), series)
    bins = steps.groupby(np.repeat(np.arange(len(rows)), rows.steps))
    values = bins[series.replace(" ", "_")]
    assert_same(rows.env_steps, bins.env_steps.mean())
    assert_same(rows.value, values.mean())
    for end, share in ((rows.low, 0.1), (rows.high, 0.9)):
        assert (end.values >= values.quantile(share, interpolation="lower").values - 1e-5).all()
        assert (end.values <= values.quantile(share, interpolation="higher").values + 1e-5).all()


def test_health(run):
    rows = rows_of(health_chart(run, "weight_norm", "train_steps"), "measurement")
    expected = raw(run, "health")[["train_steps", "weight_norm/actor"]]
    assert_same(rows[["train_steps", "value"]], expected)
    assert (described(rows), set(rows.name)) == (("weight_norm", ""), {"actor"})


def test_the_time_adds_up_to_the_running_time(run):
    rows = rows_of(time_spent_chart(run), "activity")
    assert (rows.name.tolist(), described(rows)[1]) == ([*ACTIVITIES, "not measured"], "s")
    assert_same(rows.value[:-1], raw(run, "health").filter(like="_seconds").sum())
    assert_same(rows.value.sum(), raw(run, "episodes").seconds.max())


@pytest.mark.parametrize(("in_status", "expected"), [(6.0, [7, 13]), (0.0, [3, 17])])
def test_the_time_after_the_last_row_comes_from_the_status(run_dir, in_status, expected):
    """There are rows at 5, 10 and 15 of the 20 seconds, and a resume at 6."""
    status = {"time_spent": {"training": in_status}, "seconds": 20}
    make_run(run_dir, [1] * 30, health=lambda row: {"training_seconds": 1}, status=status)
    manifest = json.loads((run_dir / "run.json").read_text())
    manifest["starts"].append(manifest["starts"][0] | {"seconds": 6})
    (run_dir / "run.json").write_text(json.dumps(manifest))
    seconds = rows_of(time_spent_chart(Run(run_dir)), "activity").set_index("name").value
    assert seconds[["training", "not measured"]].tolist() == expected


@pytest.mark.parametrize(
    ("quantity", "scale", "unit"),
    [
        ("reward", 1, "reward"),
        ("cumulative_reward", 1, "reward"),
        ("action", 1, ""),
        ("probability", 1, ""),
        ("value", 2, "reward"),
        ("entropy", 1, "nats"),
    ],
)
def test_one_episode(run, quantity, scale, unit):
    steps = raw(run, "steps").query("episode_id == 60")
    rows = rows_of(episode_steps_chart(run, 60, quantity), "step")
    assert_same(rows[["episode_id", "episode_step"]], steps[["episode_id", "episode_step"]])
    assert_same(rows.value, scale * steps[quantity])
    assert described(rows) == (quantity, unit)


def test_one_episodes_choices_and_observations(run):
    steps = raw(run, "steps").query("episode_id == 60")
    choices = rows_of(episode_steps_chart(run, 60, "action"), "step").choice
    assert choices.str.lstrip("'").tolist() == [NAMES[action] for action in steps.action]
    rows = rows_of(episode_steps_chart(run, 60, "observation"), "step")
    table = rows.pivot(index="episode_step", columns="name", values="value")
    assert_same(table, steps[["observation_0", "observation_1"]])


def test_one_episodes_images(run_dir):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3))
    pixels[0, 0, 0] = (0, 255, 0)
    observed(run_dir, pixels)
    rows = rows_of(episode_steps_chart(Run(run_dir), 0, "image"), "pixel")
    found = rows.set_index(["episode_step", "row", "column"])[["red", "green", "blue"]]
    assert found.sort_index().values.tolist() == pixels.reshape(-1, 3).tolist()


@pytest.mark.parametrize("length", [1, 4])
def test_a_wide_observation_is_a_map_with_a_column_for_each_step(run_dir, length):
    numbers = np.arange(9 * length).reshape(length, 9)
    observed(run_dir, numbers)
    chart = episode_steps_chart(Run(run_dir), 0, "observation")
    table = rows_of(chart, "step").pivot(index="episode_step", columns="name", values="value")
    assert_same(table, numbers)
    assert plot(lambda: chart, axes()).dataLim.width == length


def observed(folder, observations):
    """Writes a run of one episode that has these observations."""
    make_run(folder, [len(observations)])
    field = Field("observation", "float32", observations.shape[1:])
    steps = pd.read_csv(folder / "steps.csv").drop(columns=["observation_0", "observation_1"])
    numbers = pd.DataFrame(observations.reshape(len(steps), -1), columns=field.columns)
    steps.join(numbers).to_csv(folder / "steps.csv", index=False)
    manifest = json.loads((folder / "run.json").read_text())
    manifest["specs"]["observation"] = [asdict(field)]
    manifest["tables"]["steps.csv"][-1] = asdict(field)
    (folder / "run.json").write_text(json.dumps(manifest))


def test_one_episodes_info_and_its_target(run_dir):
    infos = [[{"gain": 70, "wanted": 80}, {"gain": 75, "wanted": 80}]]
    label = {"unit": "dB", "direction": "max", "target": "wanted"}
    chart = episode_steps_chart(summarised_run(run_dir, infos, metrics={"gain": label}), 0, "gain")
    steps = rows_of(chart, "step")
    assert (steps.value.tolist(), described(steps)) == ([70, 75], ("gain", "dB"))
    assert rows_of(chart, "target").value.tolist() == [80]


def test_every_chart_is_drawn_with_no_run_at_hand(run):
    drawn = 0
    for figure in training_figures(run, "seconds", None, "best"):
        for panel in figure.panels:
            try:
                pickled = pickle.dumps(panel())
            except NoData:
                continue
            assert str(run.path).encode() not in pickled
            chart = pickle.loads(pickled)
            ax = axes()
            chart.draw(ax, chart.frame)
            assert ax.has_data(), figure.name
            drawn += 1
    assert drawn > 20
