# Each target sets up what it needs in .venv. It takes Python 3.10 or later, and Java 17.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: help demo lint dist bench java test test-spark test-local test-connect test-slow
.PHONY: test-deployment test-lakehouse test-oldest

help:
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "make %-16s %s\n", $$1, $$2}'

demo: java .venv/has-spark ## Make a table, train a model, mine its rules and explain its flags
	$(BIN)/te2rules-spark demo

test: java .venv/has-dev ## Run the tests, two processes at a time
	@$(MAKE) --no-print-directory --jobs=2 $(if $(filter output-sync,$(.FEATURES)),--output-sync) \
		test-spark test-local test-connect

test-spark: java .venv/has-dev
	$(BIN)/python -m pytest -m "spark and not slow"

test-local: .venv/has-dev
	$(BIN)/python -m pytest -m "not spark and not slow"

test-connect: java .venv/has-dev
	$(BIN)/python -m pytest --connect -m "spark and not slow"

# The other Spark tests run the same code on either kind of session. `pytest --connect` runs them all.
SLOW_UNDER_CONNECT := notebook or mlflow or test_budget or test_spark_ml

test-slow: java .venv/has-dev ## Test the notebooks, the report in a browser, MLflow, and more of Spark Connect
	$(BIN)/python -m pytest -m slow
	$(BIN)/python -m pytest --connect -m "spark and slow" -k "$(SLOW_UNDER_CONNECT)"

test-deployment: java .venv/has-dev ## Test fresh installs, and the jobs on a two-executor cluster
	$(BIN)/python -m pytest tests/commands/deployment

test-lakehouse: java .venv-lakehouse/ready ## Test the jobs on Delta, Iceberg and S3 (needs Maven and micromamba)
	.venv-lakehouse/bin/python -m pytest tests/commands/lakehouse

# These test our own logic, or tools that the oldest stack lacks.
NOT_ON_OLDEST := tests/notebooks tests/report tests/search/test_guided.py \
	tests/search/test_holding.py tests/search/test_wording.py tests/commands/test_config.py \
	tests/commands/test_nights.py
OLDEST := .venv-oldest/bin/python -m pytest $(addprefix --ignore=,$(NOT_ON_OLDEST))

# Spark ML does not work through Connect 3.5, so the readers' tests stay out of that run.
test-oldest: java .venv-oldest/ready ## Run the core tests on the oldest versions (needs Maven, Linux, and PYTHON 3.10 or 3.11)
	$(OLDEST)
	.ci/on-loopback $(OLDEST) --connect -m "spark and not slow" --ignore=tests/readers

lint: .venv/has-dev ## Check style, types and import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Executors cannot import from a file named .whl, but take the same bytes as a .zip.
dist: $(BIN)/python ## Build the wheel, and the zip for spark-submit --py-files
	$(BIN)/python -m pip install --quiet build
	rm -rf dist
	$(BIN)/python -m build
	cp dist/*.whl dist/te2rules_spark.zip

bench: java .venv/has-bench ## Compare with the peers: make bench DATA=<folder>
	$(BIN)/python -m benchmarks "$(DATA)"

ifneq ($(filter bench,$(MAKECMDGOALS)),)
ifndef DATA
$(error Name the folder with the benchmarks' data: make bench DATA=<folder>)
endif
endif

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { echo "Spark needs Java: install Java 17 (apt install openjdk-17-jre-headless, brew install openjdk@17)." >&2; exit 2; }

export PIP_DISABLE_PIP_VERSION_CHECK := 1

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

MAVEN := mvn --batch-mode --quiet

# Spark 3.5 comes without its Connect server.
.venv-oldest/ready: setup.py .ci/oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --requirement .ci/oldest.txt --editable .
	$(MAVEN) dependency:copy -Dartifact=org.apache.spark:spark-connect_2.12:3.5.0 \
		-DoutputDirectory="$$(echo .venv-oldest/lib/*/site-packages/pyspark/jars)"
	@touch $@

# Spark has the jars that are left out.
.venv-lakehouse/ready: setup.py .ci/lakehouse.txt .ci/lakehouse.xml
	$(PYTHON) -m venv .venv-lakehouse
	.venv-lakehouse/bin/python -m pip install --quiet --requirement .ci/lakehouse.txt --editable .
	rm -rf .venv-lakehouse/jars .venv-lakehouse/s3
	$(MAVEN) --file .ci/lakehouse.xml dependency:copy-dependencies -DincludeScope=runtime \
		-DincludeGroupIds=io.delta,io.unitycatalog,org.apache.iceberg,org.apache.hadoop,org.xerial,software.amazon \
		-DexcludeArtifactIds=hadoop-client-api,hadoop-client-runtime,snappy-java \
		-DoutputDirectory="$(CURDIR)/.venv-lakehouse/jars"
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv-lakehouse/s3" \
		--override-channels --channel conda-forge seaweedfs=4
	@touch $@
