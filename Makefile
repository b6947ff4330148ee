# A Python version, or the path of an interpreter.
PYTHON ?= $(shell cat .python-version)
VENV ?= .venv
DATA ?= $(MIEN_DATA)
# pytest processes; 0 runs the tests serially.
WORKERS ?= auto

BIN := $(VENV)/bin
UV := scripts/uv
PINS := --constraints constraints.txt --build-constraints constraints.txt
VENV_STAMP := $(VENV)/created-for-$(notdir $(PYTHON))

# Arguments: the directory and the Python version. uv finds the interpreter, or downloads it.
define create_venv
	@$(UV) --version >/dev/null
	@$(UV) venv --quiet --clear --no-project --python $(2) $(1) 2>/dev/null || { \
		echo "Could not create $(1) with Python $(2): install that version, then run make again." >&2; \
		exit 1; }
endef

.PHONY: run test lint install constraints benchmark

run: install
	$(BIN)/mien serve $(ARGS)

test: install
	$(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 4 --dist loadfile $(ARGS)

lint: install node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	scripts/check-js
	$(BIN)/mypy

install: $(VENV)/installed

$(VENV_STAMP):
	$(call create_venv,$(VENV),$(PYTHON))
	@touch $@

$(VENV)/installed: $(VENV_STAMP) requirements.txt pyproject.toml constraints.txt
	$(UV) pip install --python $(VENV) $(PINS) --editable '.[dev]'
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

# Pins the latest release of every package that this file installs, for all platforms.
constraints:
	echo '.[dev] ; python_version >= "3.12"' | \
		$(UV) pip compile - benchmarks/speed/fer-requirements.txt --quiet --upgrade --universal \
		--python-version 3.11 --no-emit-package mien --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt

benchmark: install .venv-peers/installed
	$(BIN)/python -m benchmarks.speed "$(DATA)" $(ARGS)

# Without fer's declared dependencies, since its optional MTCNN would install PyTorch.
.venv-peers/installed: benchmarks/speed/fer-requirements.txt constraints.txt
	$(call create_venv,.venv-peers,3.11)
	$(UV) pip install --python .venv-peers $(PINS) --no-deps fer==25.10.3
	$(UV) pip install --python .venv-peers $(PINS) --requirements $<
	@touch $@
