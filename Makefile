PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTHONS ?= python3.15
# pip or uv. uv installs in parallel, but does not read pip's configuration, such as the address of a mirror.
INSTALLER ?= pip
# Test directories that get their own pytest process. Two processes run at a time, and the slowest start first, so that
# both cores finish together.
SEPARATE_TEST_DIRECTORIES := agents projects harness ui repair discovery cli
TESTS := test-rest $(addprefix test-,$(SEPARATE_TEST_DIRECTORIES))

.PHONY: demo test $(TESTS) lint ci check-wheel check-install check-pythons check-cluster check-discovery soak speed install

demo: $(INSTALLED)
	$(BIN)/bugforge fix examples/demo/bowling.py --tests examples/demo/test_bowling.py

test: $(INSTALLED)
	@$(MAKE) --no-print-directory --keep-going -j2 $(TESTS)

ci: $(INSTALLED)
	@$(MAKE) --no-print-directory --keep-going --output-sync -j2 $(TESTS) lint check-wheel

$(addprefix test-,$(SEPARATE_TEST_DIRECTORIES)): test-%: $(INSTALLED)
	$(BIN)/python -m pytest -q tests/$*

test-rest: $(INSTALLED)
	$(BIN)/python -m pytest -q $(addprefix --ignore=tests/,$(SEPARATE_TEST_DIRECTORIES))

check-wheel: $(INSTALLED)
	$(BIN)/python checks/install.py --source wheel --reuse-dependencies

check-install: $(INSTALLED)
	$(BIN)/python checks/install.py

check-pythons: $(INSTALLED)
	$(BIN)/python checks/pythons.py $(PYTHONS)

# RLlib pins an older Gymnasium, so Ray gets its own environment, which falls back to the libraries of .venv.
check-cluster: $(INSTALLED)
	$(BIN)/python -m venv .venv/ray
	echo $(abspath $(wildcard .venv/lib/*/site-packages)) $(CURDIR) | tr ' ' '\n' > "$$(echo .venv/ray/lib/*/site-packages)/outer.pth"
	.venv/ray/bin/python -m pip install --quiet --disable-pip-version-check 'ray[rllib]'
	.venv/ray/bin/python -m pytest -q tests/cluster

check-discovery: $(INSTALLED)
	$(BIN)/python benchmarks/discovery.py
	BUGFORGE_LONG_TESTS=1 $(BIN)/python -m pytest -q tests/discovery

soak: $(INSTALLED)
	$(BIN)/python checks/soak.py

speed: $(INSTALLED)
	$(PIP_INSTALL) --no-deps evalplus tempdir wget appdirs termcolor
	$(BIN)/python benchmarks/speed.py $(OPTIONS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# A virtual environment whose creation was interrupted has no pip.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { \
		echo "BugForge needs Python 3.14 or newer, and $(PYTHON) is not. Name one: make $(MAKECMDGOALS) PYTHON=python3.14" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/pip
	@echo "Installing BugForge and its libraries into .venv. The first time, this takes a few minutes."
ifeq ($(INSTALLER),uv)
	$(PIP_INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --cache-dir .venv/uv-cache --compile-bytecode -e '.[dev]'
else
	$(PIP_INSTALL) -e '.[dev]'
endif
	$(BIN)/python -m compileall -q bugforge_env
	@touch $@
