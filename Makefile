# The first Python 3.11+ on PATH; set PYTHON to choose another.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed

# The vllm program for a CPU. Unless you name yours, one is built once, outside the checkout.
VLLM ?= $$($(BIN)/python tools/build_vllm.py)

.PHONY: help demo sandbox demo-vllm sandbox-vllm test test-vllm test-image programs lint format crds manifests

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-13s %s\n", $$1, $$2}' Makefile

demo: $(INSTALLED) ## Place examples/ on a local cluster with simulated GPUs, and stop it
	@$(BIN)/plimsoll demo examples

sandbox: $(INSTALLED) ## Leave that cluster running for your own kubectl
	@$(BIN)/plimsoll sandbox

demo-vllm: $(INSTALLED) ## Have a small model answer through the real vLLM, on the CPU
	@vllm=$(VLLM) && $(BIN)/plimsoll demo examples/cpu --vllm "$$vllm"

sandbox-vllm: $(INSTALLED) ## Leave that cluster running
	@vllm=$(VLLM) && $(BIN)/plimsoll sandbox --vllm "$$vllm"

test: programs lint ## Run every check and test but the two kinds below
	$(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/real_vllm --ignore tests/image

test-vllm: programs ## Test against the real vLLM, which is built first
	vllm=$$($(BIN)/python tools/build_vllm.py) && VLLM="$$vllm" $(BIN)/pytest -q tests/real_vllm

test-image: programs ## Build the Dockerfile and run the operator from it; needs root
	$(BIN)/pytest -q tests/image

programs: $(INSTALLED) ## Fetch whichever of the programs that the tests run is not on PATH
	@$(BIN)/python -m plimsoll.sandbox.binaries

lint: $(INSTALLED) ## Check style, types and import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED) ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

crds: $(INSTALLED) ## Generate crds/, schemas/ and docs/resources.md from the pydantic models
	$(BIN)/python tools/generate_crds.py

manifests: $(INSTALLED) ## Generate deploy/plimsoll.yaml from the chart, and docs/metrics.md
	$(BIN)/python deploy/generate.py
	$(BIN)/python tools/generate_metrics_page.py

$(INSTALLED): pyproject.toml | $(BIN)/pip
	@echo "Installing Plimsoll and its development tools into .venv..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.11 or later is needed: install it, or name it with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv
