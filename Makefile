PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

# The `java` that Spark will start: JAVA_HOME's, the one that `make` installed, or the one on PATH.
ifneq ($(wildcard .envs/java/lib/jvm/bin/java),)
export JAVA_HOME ?= $(CURDIR)/.envs/java/lib/jvm
endif
JAVA = $(if $(JAVA_HOME),$(JAVA_HOME)/bin/java,java)
HAS_JAVA = $(JAVA) -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'

.PHONY: run test lint accuracy compat bench lock java postgres

run: .venv/installed java
	$(BIN)/r4tings run

# Kernels are compiled with bounds checks here, so they have a cache of their own.
test: .venv/installed-dev java
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/.envs/checked-kernels $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every method's accuracy on the public data in R4TINGS_DATA.
accuracy: .venv/installed-dev java
	$(BIN)/pytest -n 2 --dist worksteal tests/accuracy $(ARGS)

# Whole processes, a standalone cluster, Hive, PostgreSQL, the wheel, a git URL, Spark 3.5 and Spark Connect.
compat: .venv/installed-dev java postgres
	$(BIN)/pytest tests/compat/test_processes.py tests/compat/test_cluster.py tests/compat/test_databases.py
	$(BIN)/pytest tests/compat/test_leftovers.py
	$(BIN)/pytest tests/compat/test_environments.py

bench: .venv/installed-dev java
	$(BIN)/python -m benchmarks $(ARGS)

lock: .venv/installed-dev
	$(BIN)/pip freeze --exclude-editable > requirements.lock

java:
	@$(HAS_JAVA) || { [ -z "$(JAVA_HOME)" ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null \
		&& apt-get update -qq && apt-get install -y -qq default-jre-headless && $(HAS_JAVA); } \
	|| { echo "Spark needs Java 17 or later$(if $(JAVA_HOME), at JAVA_HOME). Install it, then run make again:"; \
		if command -v apt-get >/dev/null; then echo "    sudo apt-get install -y default-jre-headless"; \
		else echo "    conda create -y -p .envs/java -c conda-forge openjdk=17"; fi; exit 1; }

postgres:
	@[ -n "$(POSTGRES_JDBC_JAR)" ] || ls /usr/share/java/postgresql.jar /usr/lib/postgresql/*/bin/pg_ctl >/dev/null 2>&1 \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq \
		&& DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql libpostgresql-jdbc-java; } \
	|| { echo "Install postgresql and libpostgresql-jdbc-java, or put pg_ctl on PATH and set POSTGRES_JDBC_JAR."; exit 1; }

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit("r4tings needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | .venv/bin/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | .venv/bin/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@ .venv/installed
