# Each target sets up what it needs in .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PAGE := src/histoloop/server/static/index.html

.PHONY: demo test lint

demo: .venv/installed $(PAGE)
	$(BIN)/histoloop demo

test: .venv/installed $(PAGE)
	$(BIN)/pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd web && npm run lint

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(PAGE)

# Installing builds the page.
$(PAGE): $(shell find web/src web/public -type f) $(wildcard web/*.*) | .venv/installed
	$(BIN)/python -m pip install --quiet --no-deps --editable .
