# make setup | build | lint | format | test | test-compose | test-backends | test-images | test-volumes | test-containers | test-fleet | test-stack | test-switch | test-host | test-host-network | test-faults | soak | conformance | fuzz | demo | bench | docs | clean

export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Concurrent calls take turns at .venv and build/.
LOCKED := flock .make.lock
files = $(shell find $(wildcard $(1)) /dev/null -type f \( $(2) \) | sort)
PYTHON_SOURCES = liteshield $(call files,scripts templates,-name '*.py')
C_FILES = $(call files,liteshield native runtime tests examples,-name '*.c' -o -name '*.h')
PRODUCT_C = $(call files,native runtime,-name '*.c')
TEST_C = $(call files,tests,-name '*.c')
TEST_CFLAGS = -std=gnu17 -D_GNU_SOURCE= -iquote native -iquote build/templates -isystem native/include
# How far the static analyzer follows one function's paths. Clang's own 225000 takes five times as long.
ANALYZER_NODES = 40000
ANALYZER = $(foreach word,-analyzer-config max-nodes=$(ANALYZER_NODES),--extra-arg=-Xclang --extra-arg=$(word))
TIDY = xargs -r -P $(shell nproc) -I{} clang-tidy --quiet --warnings-as-errors='*' $(ANALYZER) {}
# One more than there are CPUs, because many tests wait.
TEST_WORKERS = $(shell echo $$(($$(nproc) < 8 ? $$(nproc) + 1 : 8)))
# Each of these starts the command many times. `make test` keeps the example and the limits.
COMPOSE_TESTS = $(filter-out %/test_shop_example.py %/test_limits.py,$(wildcard tests/e2e/compose/test_*.py))
HOST_TESTS = $(patsubst %,tests/host/test_%.py,composition files settings terminal)
BACKENDS = tmpfs- or overlay- or changes- or ext2- or plugin-

.PHONY: build setup lint lint-python lint-c lint-ansible format test test-compose test-backends test-images test-volumes test-containers test-fleet test-stack test-switch test-host test-host-network test-kvm test-amd-v test-cgroup2 test-faults soak test-apparmor conformance fuzz demo bench docs clean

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

# The linters run beside the tests, in the time that those leave, and report after them.
test: sanitised
	@nice $(MAKE) --no-print-directory --keep-going --assume-old=build --assume-old=setup lint >build/lint.log 2>&1 & \
	pytest $(addprefix --ignore=,tests/containers tests/fleet tests/images tests/volumes tests/stack tests/faults/test_stress.py $(HOST_TESTS) $(COMPOSE_TESTS)) \
		-n $(TEST_WORKERS) --dist worksteal $(PYTEST_ARGS); tests=$$?; \
	wait $$!; lint=$$?; grep -v ' generated\.$$' build/lint.log; [ $$tests = 0 ] && [ $$lint = 0 ]

.PHONY: sanitised test-sanitised
sanitised: build
	@python -m tests.sanitised.build

# Every variant of conformance, then the network in each mode and engine, with sanitised services.
SANITISED = pytest -n $(TEST_WORKERS) --dist worksteal --sanitised $(PYTEST_ARGS)
SANITISED_NETWORK = $(patsubst %,tests/e2e/test_%.py,published_ports udp egress servers host_sockets)

test-sanitised: sanitised
	LITESHIELD_TEST_BACKENDS=all $(SANITISED) tests/conformance $(SANITISED_NETWORK) tests/e2e/test_switch.py -k 'not changes-'
	$(SANITISED) --network-mode stack $(SANITISED_NETWORK)
	$(SANITISED) --engine host --network-mode switch tests/conformance/test_switched.py tests/e2e/test_switching.py

test-compose: build
	pytest $(COMPOSE_TESTS) -n $(TEST_WORKERS) --dist worksteal $(PYTEST_ARGS)

# File conformance on every writable backend, of which `make test` runs a sample.
test-backends: build
	LITESHIELD_TEST_BACKENDS=all pytest tests/conformance -k '$(BACKENDS)' -n $(TEST_WORKERS) $(PYTEST_ARGS)

test-volumes: build
	@$(LOCKED) scripts/setup fio
	pytest tests/volumes -n $(TEST_WORKERS) $(PYTEST_ARGS)

test-images: build
	@$(LOCKED) scripts/setup mmdebstrap
	pytest tests/images $(PYTEST_ARGS)

test-containers: build
	@$(LOCKED) scripts/setup podman containerd containernetworking-plugins iptables slirp4netns uidmap
	pytest tests/containers -n $(TEST_WORKERS) --dist loadfile $(PYTEST_ARGS)

# In one process, because the tests share three hosts.
test-fleet: build
	@$(LOCKED) tests/fleet/setup
	pytest tests/fleet $(PYTEST_ARGS)

STACK_TESTS = published_ports udp egress servers lifecycle interfaces
STACK_APPLICATIONS = nginx tls_clients postgresql

test-stack: build
	pytest -n $(TEST_WORKERS) --network-mode stack tests/stack $(STACK_TESTS:%=tests/e2e/test_%.py) \
		$(STACK_APPLICATIONS:%=tests/e2e/applications/test_%.py) $(PYTEST_ARGS)

# The same under `mode: switch`, with every variant of its conformance and the race at full length.
test-switch: build
	LITESHIELD_TEST_SWITCH=all pytest -n $(TEST_WORKERS) --network-mode switch tests/conformance/test_switched.py \
		tests/e2e/test_switch.py $(STACK_TESTS:%=tests/e2e/test_%.py) \
		$(STACK_APPLICATIONS:%=tests/e2e/applications/test_%.py) $(PYTEST_ARGS)

# The host engine's network in both modes, and containers. What is left out is about the userspace engine's sockets and users.
HOST_NETWORK_TESTS = $(patsubst %,tests/e2e/test_%.py,published_ports udp egress servers) \
	$(STACK_APPLICATIONS:%=tests/e2e/applications/test_%.py) \
	-k 'not (net_service or udp_lite or on_the_ipv6_loopback or only_by_udp_rules or (nginx and not root))'

test-host-network: build
	@$(LOCKED) scripts/setup runc podman
	LITESHIELD_TEST_SWITCH=all pytest -n $(TEST_WORKERS) tests/e2e/test_switching.py $(PYTEST_ARGS)
	pytest -n $(TEST_WORKERS) --engine host --network-mode proxy $(HOST_NETWORK_TESTS) $(PYTEST_ARGS)
	pytest -n $(TEST_WORKERS) --engine host --network-mode switch tests/conformance/test_switched.py $(HOST_NETWORK_TESTS) $(PYTEST_ARGS)

# The host engine, with its conformance in each network mode.
HOST_MODES = none proxy switch
test-host: build
	LITESHIELD_TEST_HOST_MODES='$(HOST_MODES)' pytest -n $(TEST_WORKERS) tests/host tests/conformance/test_host_engine.py $(PYTEST_ARGS)

KVM_TESTS = real_programs servers exit_and_signals job_control denials streams users udp

test-kvm: build
	pytest -n $(TEST_WORKERS) --engine kvm tests/conformance/test_conformance.py tests/conformance/test_outside_cases.py \
		$(KVM_TESTS:%=tests/e2e/test_%.py) tests/e2e/applications $(PYTEST_ARGS)

test-amd-v: build
	@$(LOCKED) scripts/setup qemu-system-x86 busybox-static
	tests/amd_v/run

test-cgroup2: build
	@$(LOCKED) scripts/setup qemu-system-x86 busybox-static
	tests/cgroup2/run

# The manual's guides, the slow ones too, from a wheel. In one process, which builds it once.
.PHONY: test-manual
test-manual: build
	LITESHIELD_TEST_MANUAL=wheel pytest tests/docs $(PYTEST_ARGS)

test-apparmor: build
	@$(LOCKED) scripts/setup qemu-system-x86 busybox-static
	tests/apparmor/run

test-faults: build
	@$(LOCKED) scripts/setup stress-ng
	LITESHIELD_TEST_FAULTS=all pytest tests/faults -n $(TEST_WORKERS) --dist worksteal $(PYTEST_ARGS)

# The servers and their clients together use SOAK_CPUS of one core.
SOAK_SECONDS = 1200
SOAK_CPUS = 0.25
soak: build
	LITESHIELD_SOAK_SECONDS=$(SOAK_SECONDS) LITESHIELD_SOAK_CPUS=$(SOAK_CPUS) pytest -s tests/faults/test_soak.py $(PYTEST_ARGS)

conformance: build
	@$(LOCKED) scripts/setup libpython3.11-testsuite
	@$(LOCKED) scripts/setup-sqlite-tests build/cpython-additions
	@.venv/bin/python -m tests.cpython $(CONFORMANCE_ARGS)

fuzz: build
	@$(LOCKED) scripts/setup llvm-14
	@.venv/bin/python -m tests.fuzz $(FUZZ_ARGS)

demo: build
	@scripts/demo

bench: build
	@$(LOCKED) scripts/setup bubblewrap fio iperf3 slirp4netns wrk
	@.venv/bin/python -m tests.bench $(BENCH_ARGS)

docs: build
	.venv/bin/python scripts/syscall_table.py docs/syscalls.md

clean:
	rm -rf build .venv
