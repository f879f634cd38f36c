# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
QUIETLY := --quiet --disable-pip-version-check

.PHONY: demo test lint docs lowest newest

demo: .venv/sb3.installed
	$(BIN)/vav demo

test: .venv/test.installed
	$(BIN)/pytest -q -n auto --dist worksteal $(TEST_FLAGS)

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# The tests that lean most on other packages, at the lower bounds in pyproject.toml.
LOWEST_TESTS ?= tests/released tests/test_docs.py tests/agents tests/envs/debate tests/envs/grid \
	tests/envs/tabular tests/eval/adapters tests/eval/formats tests/eval/questionnaire \
	tests/eval/report/test_for_papers.py tests/eval/report/test_labels.py \
	tests/eval/report/test_terminal.py tests/eval/episodes tests/eval/studies/test_runner.py

lowest: .venv/lowest/installed
	.venv/lowest/bin/pytest -q -n auto --dist worksteal -p tests.older_gymnasium \
		--disable-warnings $(LOWEST_TESTS)

# Old MiniGrid and MO-Gymnasium bring pygame, which writes over pygame-ce.
.venv/lowest/installed: pyproject.toml constraints.txt .ci/lowest.py | $(BIN)/pip
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) .ci/lowest.py > $(@D)/pins.txt
	$(@D)/bin/pip install $(QUIETLY) --no-compile -c $(@D)/pins.txt -e ".[test]"
	$(@D)/bin/pip uninstall $(QUIETLY) --yes pygame pygame-ce
	$(@D)/bin/pip install $(QUIETLY) --no-deps -c $(@D)/pins.txt pygame-ce
	touch $@

# Reading an env looks at frames and bytecode, which change with Python: make newest NEWEST=python3.14
NEWEST ?= python3

newest: .venv/newest/installed
	.venv/newest/bin/pytest -q -n auto --dist worksteal tests/envs/reading tests/envs/control

.venv/newest/installed: pyproject.toml constraints.txt
	$(NEWEST) -m venv --clear $(@D)
	$(@D)/bin/pip install $(QUIETLY) --no-compile --only-binary :all: -c constraints.txt -e . \
		minigrid mo-gymnasium pytest pytest-xdist
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install $(QUIETLY) -c constraints.txt -e ".[$*]"
	touch $@
