# make book   run the chapters and render them           (make book ARGS="class-token --profile smoke")
#             TORCH=cpu installs torch without the CUDA libraries
# make read   render the published edition, without torch
# make test   lint, types, unit tests, nbval and browser tests

PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
TORCH ?=
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check

ifeq ($(origin REPBOOK_DATA),undefined)
ifneq ($(wildcard ../shared/data/.),)
export REPBOOK_DATA := $(CURDIR)/../shared/data
endif
endif

.PHONY: book read test lint verify accept references faults installed mac
.NOTPARALLEL:

book: mac $(VENV)/.run
	$(BIN)/repbook run $(ARGS)

read: $(VENV)/.read
	$(BIN)/repbook build $(ARGS)

# A file's tests stay in one process: a notebook's cells share a kernel, and the browser tests share a site.
test: lint
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

lint: mac $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compute a sample of the published runs and measurements again (make verify ARGS="--seed 1").
verify: mac $(VENV)/.run
	$(BIN)/repbook verify $(ARGS)

# After a change to the library: verify, and if no number has changed, mark the published edition as current.
accept: mac $(VENV)/.run
	$(BIN)/repbook verify --accept $(ARGS)

# The wheel outside the clone, "Run All" in JupyterLab, a chapter on Colab's versions, and the Slurm recipe.
installed: $(VENV)/.dev
	$(BIN)/python -m pytest -m "slow or not slow" tests/install $(ARGS)

# Planted faults that nbval alone must catch.
faults: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses $(JOBS) -m slow tests/notebooks/test_faults.py tests/workbench $(ARGS)

# Record the notebooks' metrics again (make references ARGS="-k class_token").
references: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile --record-references book $(ARGS)

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:3]; sys.exit(0 if (3, 11, 5) <= v < (3, 15) and v != (3, 14, 1) else "repbook needs Python 3.11.5 to 3.14 (but not 3.14.1), and this is %d.%d.%d. Name another: make PYTHON=python3.13" % v)'
	$(PYTHON) -m venv $(VENV)
	@touch $@

# Each stamp is written last, so an install that was interrupted is taken up again.
$(VENV)/.read: requirements-read.txt requirements-indirect.txt pyproject.toml $(VENV)/.created
	$(PIP) --no-compile --requirement requirements-read.txt
	$(PIP) --no-deps --editable .
	@touch $@

# Checked before anything is installed. Darwin 23 is macOS 14.
mac:
ifeq ($(shell uname -s),Darwin)
	@[ "$(shell uname -m)" = arm64 ] && [ $(firstword $(subst ., ,$(shell uname -r))) -ge 23 ] || { echo "The pinned torch runs only on Macs with Apple silicon and macOS 14 or later. 'make read' renders the book without it." >&2; exit 1; }
endif

$(VENV)/.run: requirements.txt requirements-torch.txt $(VENV)/.read
ifneq ($(TORCH),)
	$(PIP) --no-deps --index-url $(TORCH_INDEX) --requirement requirements-torch.txt
else ifeq ($(shell uname -sm)$(shell command -v nvidia-smi),Linux x86_64)
	@$(BIN)/python -m pip show --quiet torch 2>/dev/null || echo "No NVIDIA driver was found, so 4 GB of CUDA libraries would go unused. To leave them out, press Ctrl-C and run this again with TORCH=cpu."
endif
	$(PIP) --requirement requirements.txt
	@echo "Compiling umap, which takes a minute or two, once"
	$(BIN)/python -W ignore -c 'import umap'
	@touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.run
	$(PIP) --requirement requirements-dev.txt
	@touch $@
