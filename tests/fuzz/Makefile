# Builds the fuzz targets from the product's own sources. tests/fuzz/running.py calls it from the top of the checkout.
# KIND is `checked`, with sanitisers, or `measured`, with line coverage.

KIND = checked
OUT = build/fuzz/$(KIND)
CC = clang-14
CCACHE = $(shell command -v ccache)

checked_FLAGS = -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
measured_FLAGS = -O1 -fprofile-instr-generate -fcoverage-mapping
FLAGS = -std=gnu17 -D_GNU_SOURCE -fno-strict-aliasing -gdwarf-4 -gline-tables-only -iquote native -iquote runtime -iquote build/templates $($(KIND)_FLAGS)

# The usual services, without optional/. Each target takes from the archives only what it reaches.
FOLDERS = core fs ipc net $(addprefix lib/,confine init mounts network network/sites plan reports service)
FILES = launcher/network launcher/tap
MONITOR_FILES = counter descriptors guest host lock machine memory page_tables regions thread uprobes vcpu vcpu_setup vdso \
	$(addprefix gdb/,breakpoints packets registers session wire)
PRODUCT = $(filter-out %/main.c,$(wildcard $(FOLDERS:%=native/%/*.c))) $(FILES:%=native/%.c)
MONITOR = $(MONITOR_FILES:%=runtime/kvm/%.c)
HARNESS = $(wildcard tests/fuzz/harness/*.c)
TARGETS = $(wildcard tests/fuzz/targets/*.c)
objects = $(1:%=$(OUT)/%.o)

all: $(TARGETS:tests/fuzz/targets/%.c=$(OUT)/%)
.SECONDARY: $(call objects,$(TARGETS))

# The monitor is a program of its own, whose names may be those of a service's functions too.
$(addprefix $(OUT)/,gdb kvm_memory): $(OUT)/monitor.a

$(OUT)/%: $(OUT)/tests/fuzz/targets/%.c.o $(OUT)/harness.a $(OUT)/product.a
	$(CC) $(FLAGS) -fsanitize=fuzzer $(filter-out %/product.a,$^) $(OUT)/product.a \
		-Wl,-T,tests/fuzz/harness/feedback.ld $(LAYOUT) $(LIBRARIES) $(REDIRECTED:%=-Wl,--wrap=%) -o $@

# See harness/turns.h.
$(OUT)/core $(OUT)/net: REDIRECTED = epoll_wait clock_gettime keep_only_descriptors

include tests/fuzz/network.mk

# See harness/fs_plans.h.
$(OUT)/fs: REDIRECTED = sources_may_be_remote

# See harness/fs_child.h. These take the place of without_volumes.c and without_plugins.c.
VOLUMES = $(filter-out %/check_main.c,$(wildcard native/optional/ext2/*.c))
PLUGINS = $(wildcard native/optional/plugins/*.c)
$(OUT)/ext2: $(call objects,$(VOLUMES))
$(OUT)/ext2: LIBRARIES = -lext2fs -lcom_err
$(OUT)/ext2: REDIRECTED = threads_start_serving
$(OUT)/plugins: $(call objects,$(PLUGINS))
$(OUT)/plugins: REDIRECTED = threads_start_serving shared_file_map
$(call objects,tests/fuzz/targets/plugins.c): FLAGS += -isystem native/include

include tests/fuzz/racing.mk

$(OUT)/harness.a: $(call objects,$(HARNESS))
$(OUT)/product.a: $(call objects,$(PRODUCT)) tests/fuzz/Makefile
$(OUT)/monitor.a: $(call objects,$(MONITOR))
$(OUT)/%.a:
	rm -f $@
	ar rcs $@ $(filter %.o,$^)

# Only the product guides the fuzzer.
$(OUT)/native/%.o $(OUT)/runtime/%.o: GUIDANCE = -fsanitize=fuzzer-no-link
$(OUT)/%.o: %
	@mkdir -p $(@D)
	$(CCACHE) $(CC) $(FLAGS) $(GUIDANCE) -MMD -MP -c $< -o $@

DEPENDENCIES = $(wildcard $(patsubst %,$(OUT)/%.d,$(PRODUCT) $(VOLUMES) $(PLUGINS) $(MONITOR) $(HARNESS) $(TARGETS)))
$(DEPENDENCIES): ;
include $(DEPENDENCIES)
