# make setup | build | lint | format | test | demo | bench | docs | clean

export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Concurrent calls take turns at .venv and build/.
LOCKED := flock .make.lock
files = $(shell find $(wildcard $(1)) /dev/null -type f \( $(2) \) | sort)
PYTHON_SOURCES = liteshield $(call files,scripts templates,-name '*.py')
C_FILES = $(call files,liteshield native runtime tests examples,-name '*.c' -o -name '*.h')
PRODUCT_C = $(call files,native runtime,-name '*.c')
TEST_C = $(call files,tests,-name '*.c')
TEST_CFLAGS = -std=gnu17 -D_GNU_SOURCE= -iquote native
TIDY = xargs -r -P $(shell nproc) -I{} clang-tidy --quiet --warnings-as-errors='*' {}

.PHONY: build setup lint lint-python lint-c format test demo bench docs clean

build: setup
	@$(LOCKED) $(MAKE) --no-print-directory --silent .venv/installed
	@$(LOCKED) meson install -C build --only-changed --quiet

setup:
	@$(LOCKED) scripts/setup

# pip writes the metadata and the command. After that, meson alone rebuilds and copies what changed.
.venv/installed: pyproject.toml $(if $(wildcard build/build.ninja),,unconfigured)
	pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps --force-reinstall \
		--config-settings=build-dir=build --config-settings=setup-args=-Dpython.install_env=venv .
	touch $@
.PHONY: unconfigured

lint: lint-python lint-c

lint-python: setup
	ruff check .
	ruff format --check .
	mypy $(PYTHON_SOURCES)

lint-c: build
	@echo clang-format; echo $(C_FILES) | xargs -r clang-format --dry-run --Werror
	@echo clang-tidy; printf '%s\n' $(PRODUCT_C) | $(TIDY) -p build
	@printf '%s\n' $(TEST_C) | $(TIDY) -- $(TEST_CFLAGS)

format: setup
	ruff check --fix-only --quiet .
	ruff format .
	@echo $(C_FILES) | xargs -r clang-format -i

test: build lint
	pytest --ignore=tests/bench $(PYTEST_ARGS)

demo: build
	@scripts/demo

bench: build
	@.venv/bin/python -m tests.bench $(BENCH_ARGS)

docs: build
	.venv/bin/python scripts/syscall_table.py docs/syscalls.md

clean:
	rm -rf build .venv
