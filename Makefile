PYTHON ?= python3
UV := $(or $(shell command -v uv),build/uv/bin/uv)
BIN := .venv/bin
INSTALLED := .venv/installed
DEVELOPING := .venv/developing
EXTRAS := browser,dev,ray,speech,wyoming
# The extras livekit and pipecat would downgrade other packages, so they have their own environment and lock file.
LOCKED_EXTRAS := browser dev peers ray speech wyoming
ADAPTERS := build/adapters
ADAPTERS_LOCK := tests/adapters/requirements.lock
PACKAGES := crawlers data_contracts flows models tasks
PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadfile
# Without compiled bytecode, the first start of each library is slow.
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraint requirements.lock --editable
COMPILE := $(UV) pip compile --quiet --upgrade --universal --no-header --no-annotate

# A proxy or a mirror may have a certificate that only the system's store trusts.
export UV_SYSTEM_CERTS ?= 1

.PHONY: run test test-all test-adapters lint typecheck runtime results best-dstc2 best-dstc11 demo-corpus reference lock

run: $(INSTALLED)
	$(BIN)/rehear run demo

test: lint typecheck
	$(PYTEST)

# Adds the browser, Ray, fault tolerance and demo tests. The browser test needs Chromium on PATH.
test-all: lint typecheck test-adapters
	$(INSTALL) '.[$(EXTRAS)]'
	$(PYTEST) -m ''

# --confcutdir excludes tests/conftest.py, which needs the full distribution.
test-adapters: | $(UV)
	$(UV) venv --quiet --allow-existing $(ADAPTERS)
	$(UV) pip install --quiet --compile-bytecode --python $(ADAPTERS) --constraint $(ADAPTERS_LOCK) \
		--reinstall-package rehear-runtime './runtime[livekit,pipecat,wyoming]' mypy pytest
	$(ADAPTERS)/bin/mypy --cache-dir $(ADAPTERS)/mypy --follow-imports silent examples
	$(ADAPTERS)/bin/mypy --cache-dir $(ADAPTERS)/mypy --follow-imports silent \
		$(addprefix --module rehear.models.serving.,livekit pipecat wyoming)
	$(ADAPTERS)/bin/pytest -q --confcutdir tests/adapters tests/adapters

lint: $(DEVELOPING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the five packages under one package name.
typecheck: $(DEVELOPING)
	mkdir -p build/typed/rehear
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typed/rehear/$$package; done
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p rehear
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml ../../benchmarks ../../docs

# Builds the rehear-runtime wheel in dist/. It needs no .venv.
runtime: | $(UV)
	$(UV) build --quiet --wheel --build-constraints requirements.lock --out-dir dist runtime

# These need REHEAR_DATA.
results: $(INSTALLED)
	$(BIN)/rehear run dstc2 --preset cpu --out results/dstc2
	$(BIN)/rehear run dstc11 --preset cpu --out results/dstc11
	$(BIN)/rehear run repair --out results/repair

# Runs only the default recipe, and reuses the report's other rows.
best-dstc2 best-dstc11: best-%: $(INSTALLED)
	$(BIN)/rehear run $* --preset cpu --beside results/$* --out results/$*

demo-corpus: $(DEVELOPING)
	$(BIN)/python -m rehear.flows.demo_corpus.generate build/demo-written.jsonl
	$(BIN)/rehear speak build/demo-written.jsonl --out flows/demo_corpus/calls.jsonl.gz

reference: $(DEVELOPING)
	$(BIN)/python docs/generate_reference.py > docs/reference.md

# Pins the latest releases that pyproject.toml allows, for every platform, without an index URL.
lock: | $(UV)
	$(COMPILE) $(addprefix --extra ,$(LOCKED_EXTRAS)) pyproject.toml -o requirements.lock
	$(COMPILE) $(addprefix --extra ,livekit pipecat wyoming) runtime/pyproject.toml -o $(ADAPTERS_LOCK)

# From /, because pyenv's `python3` fails here if it lacks the version in .python-version.
build/uv/bin/uv:
	cd / && $(PYTHON) -m pip install --quiet --target "$(CURDIR)/build/uv" uv \
		|| { $(PYTHON) -m venv "$(CURDIR)/build/uv" && "$(CURDIR)/build/uv/bin/pip" install --quiet uv; }

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

$(INSTALLED): .venv/pyvenv.cfg pyproject.toml requirements.lock | $(UV)
	$(INSTALL) .
	touch $@

$(DEVELOPING): $(INSTALLED)
	$(INSTALL) '.[dev,speech]'
	touch $@
