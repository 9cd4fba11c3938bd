"""A monitored script ends as quietly as it would alone."""

import pytest

from tests.support import runs


@pytest.mark.slow
def test_envs_that_are_never_closed_leave_no_traceback(tmp_path):
    output = runs.finish(runs.start("tests.session.unclosed_env", tmp_path))
    assert "Traceback" not in output
    assert len(runs.table(tmp_path, "steps")) == 3
