# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
# Many tests start Python, which would otherwise compile steplaw each time.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test deep lint live mutate bench docs

demo: .venv/made
	$(BIN)/steplaw check sgd docs/examples/my_sgd.py:MySGD
	@echo
	$(BIN)/steplaw check sgd docs/examples/my_sgd.py:ZeroBufferSGD; test $$? -eq 1

test: .venv/made-test
	$(PYTEST)

deep: .venv/made-test .venv/made-lint .venv/made-peers .venv/made-docs
	STEPLAW_HYPOTHESIS=deep $(PYTEST) -m ""

live: .venv/made-test .venv/made-lint .venv/made-peers .venv/made-docs
	$(PYTEST) -m "live or slow"

lint: .venv/made-test .venv/made-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	PYTHONPATH=. $(BIN)/lint-imports

docs: .venv/made-test .venv/made-docs
	$(BIN)/python -m tools.site

mutate: .venv/made-test
	$(BIN)/python -m proofs.mutate

bench: .venv/made-test .venv/made-peers
	$(BIN)/python -m tools.benchmarks

.venv/made: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

# timm would bring in torchvision, and with it another PyTorch. Its optimizers need neither.
.venv/made-peers: .venv/made
	$(BIN)/pip install -q -e ".[peers]"
	$(BIN)/pip install -q --no-deps timm==1.0.32
	npm install --silent --no-audit --no-package-lock --prefix tools/findings/tfjs
	@touch $@

.venv/made-%: .venv/made
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@
