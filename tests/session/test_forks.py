"""A forked child has nothing of the monitor's, and cannot harm its parent."""

import pytest

from tests.support import runs
from tests.support.runs import table


@pytest.mark.slow
def test_children_end_as_they_would_and_are_told_to_be_workers(run_dir):
    output = runs.finish(runs.start("tests.session.forking", run_dir))
    assert output.count('worker="NAME"') == 3
    assert "signal again" not in output
    assert table(run_dir, "checkpoints")[["episodes", "reason"]].values.tolist() == [[30, "exit"]]
    assert table(run_dir, "metrics").empty
