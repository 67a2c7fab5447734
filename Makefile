# Each target installs what it needs into .venv. It needs only Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench

install: .venv/.base

demo: .venv/.base
	$(BIN)/gpurqa demo -o gpurqa-demo --overwrite

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# AccRQA builds from source, so this target alone needs a C++ compiler.
bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/.base
