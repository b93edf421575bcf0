PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/with-compiler,emulate
	$(BIN)/mcugen demo

test: .venv/with-test
	$(BIN)/pytest -n auto

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict mcugen
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Marks that the environment has mcugen with these extras.
.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
