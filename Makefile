# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install -qq
EVERYTHING := --editable '.[web,postgres,redis,mcp,otel]'
SECONDS_TO_FUZZ ?= 600

.PHONY: demo web test open-webui lint fuzz bench

demo: $(VENV)/.core
	@$(BIN)/glmstream demo

web: $(VENV)/.web
	@$(BIN)/glmstream demo --web

test: $(VENV)/.group-test
	$(BIN)/pytest -q

open-webui: $(VENV)/.group-test $(VENV)/.open-webui
	GLMSTREAM_OPEN_WEBUI=$(abspath $(VENV))/open-webui/bin/open-webui \
		$(BIN)/pytest -q tests/web/test_open_webui.py

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict glmstream tests/public_usage.py
	$(BIN)/lint-imports

fuzz: $(VENV)/.group-test $(VENV)/.group-fuzz
	$(BIN)/python -m fuzz.target -max_total_time=$(SECONDS_TO_FUZZ)

bench: $(VENV)/.group-bench
	$(BIN)/python -m benchmarks --publish

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.web: $(VENV)/.core
	$(INSTALL) --editable '.[web]'
	@touch $@

# Open WebUI runs on Python 3.11 or 3.12, and pins its own versions.
$(VENV)/.open-webui: $(VENV)/.core tests/web/open-webui-excludes.txt
	$(INSTALL) 'uv>=0.9.8'
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/open-webui
	$(BIN)/uv pip install --quiet --python $(VENV)/open-webui open-webui==0.12.4 numpy typer \
		--excludes tests/web/open-webui-excludes.txt
	@touch $@

# Dependency groups need pip 25.1.
$(VENV)/.group-%: $(VENV)/.core
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) $(EVERYTHING) --group $*
	@touch $@
