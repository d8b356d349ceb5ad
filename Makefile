# make setup | build | lint | format | test-quick | test | test-all | test-oldest-kernel | soak | conformance | fuzz | demo | bench
#      test-without-namespaces | test-services | dist | docs | clean

export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Concurrent calls take turns at .venv and build/.
LOCKED := flock .make.lock
files = $(shell find $(wildcard $(1)) /dev/null -type f \( $(2) \) | sort)
PYTHON_SOURCES = liteshield $(call files,scripts templates,-name '*.py')
C_FILES = $(call files,liteshield native runtime tests examples,-name '*.c' -o -name '*.h')
PRODUCT_C = $(call files,native runtime,-name '*.c')
TEST_C = $(call files,tests,-name '*.c')
TEST_CFLAGS = -std=gnu17 -D_GNU_SOURCE= -iquote native -iquote runtime -iquote build/templates -isystem native/include -isystem /usr/include/fuse3
# How far the static analyzer follows one function's paths. Clang's own 225000 takes five times as long.
ANALYZER_NODES = 40000
ANALYZER = $(foreach word,-analyzer-config max-nodes=$(ANALYZER_NODES),--extra-arg=-Xclang --extra-arg=$(word))
TIDY = xargs -r -P $(shell nproc) -I{} clang-tidy --quiet --warnings-as-errors='*' $(ANALYZER) {}
# Meson installs below build/, where the sources find what it has built. Debian 12's pip passes on only one setup-args.
FROM_BUILD = --quiet --disable-pip-version-check --no-build-isolation --no-deps --config-settings=build-dir=build \
	--config-settings=setup-args=-Dpython.purelibdir=$(CURDIR)/build/installed
SITE_PACKAGES = $(shell .venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
# One more than there are CPUs, because many tests wait.
TEST_WORKERS = $(shell echo $$(($$(nproc) < 8 ? $$(nproc) + 1 : 8)))
# MARKERS narrows a run to some features, as in `make test MARKERS="compose or fleet"`. A file stays with one worker.
pytest = pytest -n $(TEST_WORKERS) --dist loadfile --no-loadscope-reorder -m '$(1)' $(PYTEST_ARGS)
narrowed = $(1)$(if $(MARKERS), and ($(MARKERS)))

.PHONY: build setup lint lint-python lint-c lint-ansible format prepare-tests test-quick test test-all test-oldest-kernel \
	test-without-namespaces test-services soak conformance fuzz demo bench dist docs clean

# It needs no root, and installs nothing outside .venv and build/.
build: setup
	@$(LOCKED) $(MAKE) --no-print-directory --silent .venv/linked
	@$(LOCKED) meson install -C build --only-changed --quiet
	@$(LOCKED) .venv/bin/python -m compileall -q liteshield

setup:
	@$(LOCKED) scripts/setup

# pip configures the build, and writes the metadata and the commands. A path to the sources replaces its copy of them.
.venv/linked: pyproject.toml Makefile $(if $(wildcard build/build.ninja),,unconfigured)
	rm -rf build/build.ninja build/meson-private
	pip install $(FROM_BUILD) --force-reinstall .
	meson configure build -Dbindir='$(CURDIR)/.venv/bin' >/dev/null
	rm -rf '$(SITE_PACKAGES)/liteshield'
	echo '$(CURDIR)' >'$(SITE_PACKAGES)/liteshield.pth'
	touch $@
.PHONY: unconfigured

lint: lint-python lint-ansible lint-c

lint-python: setup
	ruff check .
	ruff format --check .
	mypy $(PYTHON_SOURCES)

# Offline, ansible-lint does not install the collection that it checks, so a link stands for that.
lint-ansible: setup
	@mkdir -p build/ansible/ansible_collections/liteshield
	@ln -sfn $(CURDIR)/ansible build/ansible/ansible_collections/liteshield/fleet
	cd ansible && ANSIBLE_HOME=$(CURDIR)/build/ansible ANSIBLE_COLLECTIONS_PATH=$(CURDIR)/build/ansible \
		PYTHONWARNINGS=ignore ansible-lint --offline --profile production </dev/null
	cd ansible && mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache/ansible -p plugins

lint-c: build
	@echo clang-format; echo $(C_FILES) | xargs -r clang-format --dry-run --Werror
	@echo clang-tidy; printf '%s\n' $(PRODUCT_C) | $(TIDY) -p build
	@printf '%s\n' $(TEST_C) | $(TIDY) -- $(TEST_CFLAGS)

format: setup
	ruff check --fix-only --quiet .
	ruff format .
	@echo $(C_FILES) | xargs -r clang-format -i

# The system's packages come before the build, which needs lwIP and libext2fs.
# The wheel, which the Ansible role deploys, comes from build/, so it is made before anything else reads that.
TEST_PURPOSE = test
prepare-tests:
	@$(LOCKED) scripts/setup-system $(TEST_PURPOSE)
	@$(MAKE) --no-print-directory build
	@$(LOCKED) .venv/bin/python scripts/make_dist.py build/fleet/dist $(FROM_BUILD) >/dev/null

# The linters run beside the tests, in the time that those leave, and report after them. MARKERS leaves them out.
LINT_BESIDE = nice $(MAKE) --no-print-directory --keep-going --assume-old=build --assume-old=setup lint
define lint_and_test
	@$(if $(MARKERS),true,$(LINT_BESIDE)) >build/lint.log 2>&1 & \
	$(call pytest,$(1)); tests=$$?; \
	wait $$!; lint=$$?; grep -v ' generated\.$$' build/lint.log; [ $$tests = 0 ] && [ $$lint = 0 ]
endef

# Collecting the conformance cases alone would take a fifth of its time.
test-quick: build
	$(call pytest,$(call narrowed,(unit or quick) and not (slow or not_quick or hypothesis))) --ignore=tests/conformance

test: prepare-tests
	$(call lint_and_test,$(call narrowed,not slow))

test-all: TEST_PURPOSE = test-all
test-all: prepare-tests
	$(call lint_and_test,$(MARKERS))

test-services:
	@$(LOCKED) scripts/setup-system test-services
	@$(MAKE) --no-print-directory build
	pytest -n $(shell nproc) tests/services $(PYTEST_ARGS)

test-without-namespaces: build
	@scripts/setup-system --check test
	@.venv/bin/python -m tests.without_namespaces $(PYTEST_ARGS)

test-oldest-kernel: build
	@scripts/setup-system --check test
	@.venv/bin/python -m tests.oldest_kernel $(PYTEST_ARGS)

# The sandboxes, their managers and their clients together use SOAK_CPUS of one core.
SOAK_SECONDS = 1800
SOAK_CPUS = 0.25
soak: build
	LITESHIELD_SOAK_SECONDS=$(SOAK_SECONDS) LITESHIELD_SOAK_CPUS=$(SOAK_CPUS) pytest -s tests/faults/test_soak.py $(PYTEST_ARGS)

conformance: build
	@scripts/setup-system --check conformance
	@$(LOCKED) scripts/setup-sqlite-tests build/cpython-additions
	@.venv/bin/python -m tests.cpython $(CONFORMANCE_ARGS)

fuzz: build
	@scripts/setup-system --check fuzz
	@.venv/bin/python -m tests.fuzz $(FUZZ_ARGS)

demo:
	@$(LOCKED) scripts/setup-system demo
	@$(MAKE) --no-print-directory build
	@scripts/demo

bench: build
	@scripts/setup-system --check bench
	@.venv/bin/python -m tests.bench $(BENCH_ARGS)

dist:
	@$(LOCKED) scripts/setup-system build
	@$(MAKE) --no-print-directory build
	@$(LOCKED) .venv/bin/python scripts/make_dist.py dist $(FROM_BUILD)

docs: build
	.venv/bin/python -m scripts.manual

clean:
	rm -rf build .venv
