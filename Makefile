# Every target does its own set-up, and none needs root. `make test PYTHON=python3.13 VENV=build/3.13` tries another Python.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
INSTALLED_FOR_TESTS := $(VENV)/installed-dev
COMMITTED := recording_rules alerts dashboards

.PHONY: help demo gameday test quick lint format bundle

help:
	@sed -n 's/^\([a-z]*\):.*## /make \1	/p' Makefile | expand -t 14

demo: $(INSTALLED) ## A real Triton's failures become a real Prometheus page (ARGS=--keep-running)
	@exec $(BIN)/triton-obs demo $(ARGS)

gameday: $(INSTALLED) ## Stage fourteen incidents on the real stack and score them (15 minutes)
	@exec $(BIN)/triton-obs demo --incident all --output out/gameday $(ARGS)

# Tests mostly wait for real programs, so there are more workers than a small machine has cores.
# Reordering would start the files with few tests last, and those are the ones that take minutes.
test: lint ## Lint, types and every test
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

quick: $(INSTALLED_FOR_TESTS) ## The tests that start no real program
	$(BIN)/pytest -m "not slow" $(ARGS)

lint: $(INSTALLED_FOR_TESTS) ## ruff and mypy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: $(INSTALLED_FOR_TESTS) ## Reformat, and fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bundle: $(INSTALLED) ## Refresh the default spec's committed output
	rm -rf build/bundle
	$(BIN)/triton-obs generate slo.yaml -o build/bundle
	for part in $(COMMITTED); do rm -rf $$part && cp -R build/bundle/$$part . || exit 1; done
	cp build/bundle/helm/values.yaml helm/triton-obs/files/default-values.yaml

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(INSTALLED_FOR_TESTS): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(INSTALLED)
