# `make run` and `make test` set up .venv on first use, and rebuild when the C++ changes.
PYTHON ?= python3
VENV ?= .venv
# The release that the figures in docs/ were measured with. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

.PHONY: run test lint format

run: $(VENV)/.installed
	$(BIN)/s2sbench run --plugins reverse,peeky

test: $(VENV)/.installed
	$(BIN)/pytest

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/.lint
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP)

CPP := $(shell find csrc -name '*.?pp')

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml CMakeLists.txt $(CPP) | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[test]'
	touch $@

$(VENV)/.lint: $(VENV)/.installed
	$(BIN)/pip install --quiet 'clang-format==23.*' 'import-linter>=2.18,<3' 'mypy==2.*' 'ruff==0.17.*'
	touch $@
