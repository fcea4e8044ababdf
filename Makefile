# `make run` and `make test` set up what they need. ALL=1 adds the heavy extras and the slow tests.

PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
ifeq ($(ALL),1)
  EXTRAS := dev,all,openenv
  TEST_OPTIONS := --slow
else
  EXTRAS := dev
endif
C_SOURCES := $(shell find envserver -name '*.[ch]')

.PHONY: setup run quickstart test test-trainers lint format clients benchmark pins

setup: .venv/installed-$(EXTRAS)

run: setup
	$(BIN)/envserver serve $(ARGS)

quickstart: .venv/installed-trl
	$(BIN)/python examples/quick_start.py $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=worksteal $(TEST_OPTIONS) $(ARGS)

# Each trainer is installed in an environment of its own, in `.trainers_cache`.
test-trainers: setup
	$(BIN)/pytest --trainers -m trainers tests/trainers $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

clients: setup
	$(BIN)/python client/generate.py

benchmark: .venv/installed-dev,peers
	$(BIN)/python -m benchmarks $(ARGS)

# Pins the newest versions that work together.
pins:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --editable '.[dev,all,openenv]'
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools \
		| sed 's/+.*//' > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The install also compiles the guest and the launcher.
.venv/installed-%: pyproject.toml constraints.txt hatch_build.py $(C_SOURCES) | $(BIN)/pip
	@echo 'Installing into .venv. The first time, this takes a few minutes.'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
