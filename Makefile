PYTHON ?= python3
BIN := .venv/bin
ON_BOTH_BACKENDS := $(patsubst %,tests/test_%.py,replay trees prioritized losses optimizers objective agent)

.PHONY: demo test test-slow lint benchmark

demo: .venv/installed
	$(BIN)/dopamine-like train --base_dir=runs/quick_pong --gin_files=quick_pong
	$(BIN)/dopamine-like evaluate --base_dir=runs/quick_pong

test: lint
	KERAS_BACKEND=tensorflow $(BIN)/pytest -n 2
	KERAS_BACKEND=jax $(BIN)/pytest -n 2 $(ON_BOTH_BACKENDS)

# These spend their time compiling, so XLA is told not to optimise.
test-slow: .venv/installed-dev
	XLA_FLAGS=--xla_backend_optimization_level=0 $(BIN)/pytest -n 2 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/speed.py

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
