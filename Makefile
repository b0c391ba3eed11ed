PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
OLDEST := .venv/oldest/$(SCRIPTS)
INSTALLED := .venv/installed
PYTEST := -m pytest -n auto --dist loadfile --no-loadscope-reorder
QUICK := $(addprefix tests/,test_command_line.py test_logs.py test_policy_file.py released \
	trainer/test_task.py trainer/ppo codegen/importers firmware/test_faults.py \
	host/link/test_link.py host/console/test_lessons.py workflows/test_train.py)

# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint oldest windows packages trials benchmarks

demo: $(INSTALLED)
	$(BIN)/rl2mcu demo

test: packages lint
	$(BIN)/python $(PYTEST)

quick: $(INSTALLED)
	$(BIN)/python $(PYTEST) -m "not debian" $(QUICK)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

oldest: packages
	$(PYTHON) -m venv .venv/oldest
	sed -n '/^dependencies/,/^]/s/^    "\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > .venv/oldest/bounds.txt
	$(OLDEST)/python -m pip install --quiet --constraint .venv/oldest/bounds.txt --editable ".[test]"
	$(OLDEST)/python $(PYTEST) $(QUICK) tests/test_manual.py::test_the_readme

windows: $(INSTALLED)
	$(BIN)/python -m tests.firmware.link_for_windows

packages:
	$(PYTHON) tests/support/debian.py $(MORE_PACKAGES)

trials: $(INSTALLED)
	$(BIN)/python -m benchmarks.trials --harsh motorcycle helicopter quadrotor examples/rotary_pendulum
	$(BIN)/python -m benchmarks.trials motorcycle-rev1 motorcycle-paper helicopter-fast helicopter-paper quadrotor-paper
	$(BIN)/python -m benchmarks.trials --harsh --algo q motorcycle

benchmarks: MORE_PACKAGES := libopenblas-dev
benchmarks: packages $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks.inference
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.link_speed

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[test]"
	touch $@
