# Each target installs what it needs into .venv. It needs only Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
# An older wheel is better than a newer release that needs a compiler, as several do on Macs.
INSTALL := install --quiet --prefer-binary
PLAIN_TESTS := 'not simulator and not browser and not deep'

.PHONY: install demo test test-browser test-cuda test-deep test-newest lint bench bench-series bench-host

install: .venv/.base

demo: .venv/.base
	$(BIN)/gpurqa demo -o gpurqa-demo --overwrite

test: .venv/.dev
	$(BIN)/pytest -n 2 -m $(PLAIN_TESTS) $(ARGS)

# The page of `review`, in a real browser. This needs `chromium` on the PATH.
test-browser: .venv/.dev
	BROWSER_REQUIRED=1 $(BIN)/pytest -m browser $(ARGS)

# The CUDA path, under the real CuPy on simulated GPUs. This needs Linux and g++, and an environment of 2.5 GB.
test-cuda: .venv/cuda/.installed
	SIMULATOR_REQUIRED=1 .venv/cuda/bin/pytest -m simulator $(ARGS)

# The feature set `deep`, with the real weights from the model hub. On Linux its environment takes 6 GB.
test-deep: .venv/deep/.installed
	DEEP_REQUIRED=1 .venv/deep/bin/pytest -m deep tests/deep $(ARGS)

# `test` uses the versions that RAPIDS allows. This uses today's newest, in an environment of its own.
test-newest:
	$(PYTHON) -m venv .venv/newest
	.venv/newest/bin/pip $(INSTALL) --upgrade --upgrade-strategy eager --editable '.[dev]'
	.venv/newest/bin/pytest -m $(PLAIN_TESTS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# AccRQA builds from source, so these two targets alone need a C++ compiler.
bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-series: .venv/.bench
	$(BIN)/python -m benchmarks.series $(ARGS)

# What the CUDA path asks of a GPU and of the host, counted in the simulator.
bench-host: .venv/cuda/.installed
	.venv/cuda/bin/python -m benchmarks.gpu_host $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/.base

# cuCIM asks for all of CUDA's libraries, and its region properties need none of them.
.venv/cuda/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv/cuda
	.venv/cuda/bin/pip $(INSTALL) --constraint constraints.txt --editable '.[dev,simulator]'
	.venv/cuda/bin/pip $(INSTALL) --constraint constraints.txt --no-deps cucim-cu13
	touch $@

# PyTorch pins CUDA's libraries itself, so those constraints are left out.
.venv/deep/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv/deep
	grep -v '^cuda-' constraints.txt > .venv/deep/constraints.txt
	.venv/deep/bin/pip $(INSTALL) --constraint .venv/deep/constraints.txt --no-compile --editable '.[deep]' pytest
	touch $@
