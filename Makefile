# Any Python 3.11 or later. It only fetches uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
BIN := .venv/bin
BUNDLE := models/atcsense_default/bundle
# Real transcribed speech for `make model`, and real radio for `make benchmark`. docs/training.md describes them.
DATA ?= ../shared/data
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iprotos protos/atcsense/v1/*.proto
BUF := .servers/tools/bin/buf

.PHONY: install demo stack servers test lint protos release-protos model benchmark

install: .venv/runtime

demo: install
	$(BIN)/atcsense models build
	$(BIN)/atcsense transcribe examples/demo.flac --flights examples/flights.txt

stack: .venv/dev servers
	$(BIN)/atcsense models build
	PYTHONPATH=tests $(BIN)/python -m support.servers.stack

servers:
	tests/support/servers/install.sh .servers

# Three processes, because the server tests mostly wait for I/O.
test: lint
	$(BIN)/atcsense models build
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/dev servers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir build/import-linter
	rm -rf build/protos && mkdir -p build/protos
	$(PROTOC) --python_out=build/protos --pyi_out=build/protos
	diff -r -x __init__.py -x __pycache__ build/protos/atcsense/v1 services/atcsense/v1
	$(BIN)/python docs/write_reference.py build/protos
	diff build/protos/api.md docs/api.md && diff build/protos/settings.md docs/settings.md

protos: .venv/dev
	$(PROTOC) --python_out=services --pyi_out=services
	$(BIN)/python docs/write_reference.py docs

# At a release, records the baseline for `buf breaking`.
release-protos: servers
	$(BUF) build protos --exclude-source-info --output protos/released.binpb

# STAGES="language understanding" rebuilds only those stages.
model: .venv/dev
	$(BIN)/atcsense train --out $(BUNDLE) --name default $(addprefix --stage ,$(STAGES)) \
		--corpus $(DATA)/speechocean762/manifest.jsonl --corpus $(DATA)/an4/manifest.jsonl

benchmark: .venv/benchmark
	$(BIN)/atcsense benchmark recognition $(DATA)/atco2/manifest.jsonl --peer
	$(BIN)/atcsense benchmark understanding
	$(BIN)/atcsense benchmark footprint examples/demo.flac

$(BIN)/pip:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv
	build/uv/bin/uv venv --quiet --clear .venv
	$(BIN)/python -m ensurepip --default-pip > /dev/null

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev,train]"
	touch $@

.venv/benchmark: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[benchmark]"
	touch $@

include deploy/targets.mk
