PYTHON ?= python3
VENV ?= .venv
LOCK ?= requirements/newest.txt
RUNTIME_LOCK := $(LOCK:newest.txt=runtime.txt)
MARKS ?= not slow
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint docs test-official bench crash-test

demo: $(VENV)/.runtime-installed
	@$(BIN)/tfa-monitor demo

test: $(VENV)/.installed
	$(BIN)/pytest -n 2 --dist worksteal -m "$(MARKS)" $(TESTS)

# Whole scripts, browsers, and other tests that take several seconds, alone or as a set.
test-slow:
	$(MAKE) test MARKS=slow

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/mypy --platform darwin
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m tools.api_reference > docs/api.md
	$(BIN)/mkdocs build --strict

OFFICIAL_TESTS := tests/adapters tests/recording tests/checkpoints tests/evaluation \
	tests/exact_resume tests/export tests/health tests/replay tests/sinks \
	tests/mirror/test_s3.py::test_a_seeded_run_goes_on_exactly_on_a_new_machine \
	tests/whole_runs/test_reverb.py tests/whole_runs/test_workers.py \
	tests/autolog/test_loops.py tests/autolog/test_drivers.py \
	tests/autolog/test_example_scripts.py::test_an_actor_and_a_learner_on_reverb_are_recorded

# TensorFlow 2.15.1, the only stack with Reverb. It needs Python 3.11.
test-official: export TF_DEFAULTS = 1
test-official:
	$(MAKE) test VENV=.venv-official LOCK=requirements/official.txt MARKS= \
		TESTS="$(OFFICIAL_TESTS)"

bench crash-test: export TF_CPP_MIN_LOG_LEVEL ?= 2

bench: $(VENV)/.installed
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.exact_cost
	$(BIN)/python -m benchmarks.health_cost
	$(BIN)/python -m benchmarks.replay_cost
	$(BIN)/python -m benchmarks.autolog_cost
	$(BIN)/python -m benchmarks.save_cost
	$(BIN)/python -m benchmarks.mirror_cost
	$(BIN)/python -m benchmarks.disk
	$(BIN)/python -m benchmarks.long_run
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.episodes_tab

crash-test: $(VENV)/.installed
	$(BIN)/python -m benchmarks.crashes
	$(BIN)/python -m benchmarks.exact_kills
	$(BIN)/python -m benchmarks.lost_machines

# A lock is complete, and --no-deps ignores tf-agents' pins, which Python 3.12 cannot meet.
define install
	@echo "Installing $(1) into $(VENV), which takes a few minutes the first time."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement $(1)
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
endef

$(VENV)/.runtime-installed: $(RUNTIME_LOCK) pyproject.toml
	$(call install,$(RUNTIME_LOCK))
	@touch $@

# The full lock has the runtime too, at the same versions.
$(VENV)/.installed: $(LOCK) pyproject.toml
	$(call install,$(LOCK))
	@touch $@ $(VENV)/.runtime-installed
