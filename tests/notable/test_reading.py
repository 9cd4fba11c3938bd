"""Notable episodes in `Run.episode`, in the episode's figure and on the report's page."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from tf_agents.environments import TFPyEnvironment
from tf_agents.specs import ArraySpec

from tests.notable.scripted import NO_STEPS, Scripted, by_reason, image, kept, play
from tests.support import envs
from tests.support.runs import step_driver
from tfa_monitor import Monitor, Run, Sampling, plots
from tfa_monitor.report.write import build_page
from tfa_monitor.store import layout


def rewards(episode):
    if episode == 21:
        return [1, 1, 1, RuntimeError("bug")]
    return [0, 255, -255, 0, 0, 0, 0, 0, 0] if episode == 13 else [1, episode % 2]


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """Only episodes 0, 10 and 20 are in steps.csv, and only 0 has images in samples/."""
    run_dir = tmp_path_factory.mktemp("notable") / "run"
    sampling = Sampling(steps_every_episodes=10)
    with pytest.raises(RuntimeError), Monitor(run_dir, sampling=sampling) as monitor:
        play(
            monitor, Scripted(lambda episode: [episode], side=17), 2, phase="eval", name="hard one"
        )
        play(monitor, Scripted(rewards, side=17), 22, info=True)
    return run_dir


def plot(run_dir, episode, quantity):
    return plots.episode_steps(run_dir, Figure().add_subplot(), episode=episode, quantity=quantity)


def test_an_episode_that_sampling_dropped_reads_like_any_other(crashed):
    run = Run(crashed)
    outlier = run.episode(13)
    assert outlier.dtypes.equals(run.episode(10).dtypes)
    assert list(outlier.reward) == rewards(13)
    assert list(outlier.taken) == list(range(1, 10))
    assert list(run.episode(21).taken) == [1, 2, 3]
    with pytest.raises(ValueError, match="were not kept"):
        run.episode(12)


def test_the_figure_shows_its_observations_and_info_and_marks_the_step(crashed):
    ax = plot(crashed, 13, "observation")
    episode, step, mark = ax.lines
    assert ax.get_title("left") == "Episode 13: worst, outlier"
    assert list(episode.get_ydata()) == [13] * 9
    assert list(step.get_ydata()) == list(range(9))
    assert list(mark.get_xdata()) == [1, 1]
    assert list(plot(crashed, 13, "taken").lines[0].get_ydata()) == list(range(1, 10))
    assert plot(crashed, "best", "reward").get_title("left") == "Episode 19, the best recorded"
    assert list(plot(crashed, 21, "reward").lines[0].get_ydata()) == [1, 1, 1]


@pytest.mark.parametrize(("episode", "steps"), [(13, [1, 2, 4, 6, 8]), (0, [0, 1])])
def test_the_figure_shows_images_from_the_folder_or_from_the_table(crashed, episode, steps):
    ax = plot(crashed, episode, "image")
    assert [text.get_text() for text in ax.texts] == [f"step {step}" for step in steps]
    for shown, step in zip(ax.images, steps, strict=True):
        np.testing.assert_array_equal(shown.get_array(), np.dstack([image(episode, step, 17)] * 3))


def test_the_page_lists_them_with_the_command_that_replays_each(crashed):
    for phase, episode_id in (("train", 13), ("eval/hard%20one", 1)):
        (layout.notable_folder(crashed, phase, episode_id) / layout.REPLAY).touch()
    page = build_page(Run(crashed), episode=13)
    [table] = [each for each in page.tables if each.title == "Notable episodes"]
    assert [row[:3] for row in table.rows] == [
        ("21", "training", "cut off by an exception"),
        ("19", "training", "best"),
        ("13", "training", "worst, outlier"),
        ("1", "evaluation 'hard one'", "best"),
        ("0", "evaluation 'hard one'", "worst"),
    ]
    assert table.rows[2][3:] == (
        "return 0; reward 255 at step 1, where its neighbours reach 1",
        "tfa-monitor replay RUN_DIR 13 MODULE:FUNCTION --break-at 1",
    )
    assert table.rows[3][4].endswith("1 MODULE:FUNCTION --phase eval --name 'hard one'")
    [figure] = [each for each in page.figures if each.name == "episode"]
    quantities = [panel.args[-1] for panel in figure.panels]
    assert quantities[-3:] == ["observation", "image", "taken"]


def test_an_observation_whose_size_varies_is_kept(run_dir):
    class Growing(envs.Env):
        def observation_spec(self):
            return ArraySpec((None,), np.int32)

        def observe(self):
            return np.arange(self.taken, dtype=np.int32)

    with Monitor(run_dir, sampling=NO_STEPS) as monitor:
        driver = step_driver(TFPyEnvironment(Growing(3)), steps=3, traced=False)
        monitor.attach(driver)
        driver.run()
    assert by_reason(run_dir) == {"best": [0], "worst": [0]}
    rows = kept(run_dir, 0).rows("samples/observation.csv")
    found = rows.select("episode_step", "size_0", "observation").rows()
    assert found == [(0, 0, None), (1, 1, 0), (2, 2, 0), (2, 2, 1)]


def test_an_observation_of_many_numbers_is_a_heat_map_of_each_in_its_own_range(run_dir):
    class Many(Scripted):
        def observation_spec(self):
            return ArraySpec((20,), np.float32)

        def observe(self):
            return np.float32(np.arange(20) * self.taken**2)

    with Monitor(run_dir) as monitor:
        play(monitor, Many(lambda episode: [1, 1, 1]), 1)
    [mesh] = plot(run_dir, 0, "observation").collections
    np.testing.assert_allclose(mesh.get_array(), [[0, 0, 0]] + [[0, 0.25, 1]] * 19)
