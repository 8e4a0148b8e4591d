# The first interpreter that is new enough. To choose one: make PYTHON=python3.13 test
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)

BIN := .venv/bin
CORES := $(shell getconf _NPROCESSORS_ONLN)
# End-to-end tests mostly wait, so two of them share a core.
TESTS_PER_CORE := 2
PYTEST = $(BIN)/python -m pytest --dist loadgroup --maxprocesses 16 \
	--numprocesses $$(($(CORES) * $(TESTS_PER_CORE)))
PINS := requirements-dev.txt
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PINS_VENV := build/pins-venv

# Without bytecode, each of the many commands that the tests start would compile its sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-quick test-slow test-postgres lint pins screenshot bench bench-detection bench-scenes

help:
	@echo 'make demo             render a small animation on a temporary farm'
	@echo 'make test             run the tests; PYTEST_ARGS="-k NAME" narrows them'
	@echo 'make test-quick       run only the tests that start no process'
	@echo 'make test-slow        run the slow tests: Wine, failover and others'
	@echo 'make test-postgres    run the end-to-end tests again, on PostgreSQL'
	@echo 'make lint             check style, types and the import rules'
	@echo 'make bench            measure speed and size; BENCH="NAME..." narrows it'
	@echo 'make bench-detection  time `sqi-worker capabilities` against a bare interpreter'
	@echo 'make bench-scenes     time the checks of a Blender scene'
	@echo 'make screenshot       take the picture in the README again; needs chromium'
	@echo 'make pins             bring $(PINS) in line with pyproject.toml; UPGRADE=1 takes the newest'

demo: .venv/has-runtime
	@$(BIN)/python examples/demo/run_demo.py demo-output

test: .venv/has-dev
	$(PYTEST) -m "not slow" $(PYTEST_ARGS)

test-quick: TESTS_PER_CORE := 1
test-quick: .venv/has-dev
	$(PYTEST) -m "not slow and not process" $(PYTEST_ARGS)

# Status 69 means that a program is missing; the tests that need it then skip.
# One test to a core: a server that waits for the processor would lose its three-second lease.
test-slow: TESTS_PER_CORE := 1
test-slow: .venv/has-dev
	.ci/set-up-wine || test $$? -eq 69
	.ci/set-up-blenders || test $$? -eq 69
	.ci/set-up-old-sqlite || test $$? -eq 69
	.ci/set-up-seaweedfs || test $$? -eq 69
	.ci/set-up-kubernetes || test $$? -eq 69
	$(PYTEST) -m slow $(PYTEST_ARGS)

# The second run is without preloading, so that freshly started programs are tried too.
test-postgres: .venv/has-dev
	$(PYTEST) -m "farm and not slow" --postgres $(PYTEST_ARGS)
	$(PYTEST) -m "farm and not slow" --postgres --no-preload tests/cli/user/test_command_line.py

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

screenshot: .venv/has-dev
	$(BIN)/python examples/demo/take_screenshot.py docs/images/job-page.png

build/peers/ready: benchmarks/peers.txt | $(BIN)/pip
	$(BIN)/python -m venv build/peers
	build/peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

bench: .venv/has-dev build/peers/ready
	$(BIN)/python -m benchmarks $(BENCH)

bench-detection: .venv/has-runtime
	$(BIN)/python benchmarks/detection.py

bench-scenes: .venv/has-runtime
	$(BIN)/python -m benchmarks.scene_checks

# uv resolves for every system and Python version at once, which `pip freeze` cannot.
pins: $(BIN)/pip
	$(BIN)/python -m venv $(PINS_VENV)
	$(PINS_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --upgrade uv
	$(PINS_VENV)/bin/uv pip compile pyproject.toml --quiet --all-extras --universal \
		--python $(BIN)/python --python-version 3.11 --no-annotate $(if $(UPGRADE),--upgrade) \
		--custom-compile-command 'make pins' --output-file $(PINS)

$(BIN)/pip:
	$(or $(PYTHON),$(error sqi-farm needs Python 3.11 or later. Install it, or set PYTHON)) -m venv .venv

.venv/has-runtime: pyproject.toml $(PINS) | $(BIN)/pip
	@echo 'Installing sqi-farm into .venv' >&2
	@$(INSTALL) --constraint $(PINS) --editable .
	@touch $@

.venv/has-dev: pyproject.toml $(PINS) | $(BIN)/pip
	@echo 'Installing sqi-farm and its development tools into .venv' >&2
	@$(INSTALL) --constraint $(PINS) --editable '.[dev]'
	@touch $@ .venv/has-runtime
