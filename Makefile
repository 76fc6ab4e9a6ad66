# Each target sets up what it needs in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests and figures use, where it has wheels. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0; python_version < "3.15"

.DEFAULT_GOAL := train
.PHONY: train test test-cuda lint wheel

train: $(VENV)/.rlcli
	$(BIN)/rlcli train configs/dqn_cartpole.yaml

test: $(VENV)/.test
	$(BIN)/pytest -n auto --dist loadfile

# The CUDA tests, then Pong beside Stable-Baselines3 on the same card.
test-cuda: $(VENV)/.test
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA device.')"
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/speed.py --device cuda

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/.rlcli
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

$(VENV)/.rlcli: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: $(VENV)/.rlcli
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@
