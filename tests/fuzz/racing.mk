# A racing target is the program of a plain one under a second name: see harness/racing.h.

RACING = $(addprefix $(OUT)/,core fs net plugins)
$(RACING:=_racing): %_racing: %
	ln -f $< $@

# The sources that can reach shared memory report their loads, and the C library its reads for them.
RACED_FOLDERS = core fs net lib/network lib/network/sites lib/service optional/plugins
RACED = $(call objects,$(wildcard $(RACED_FOLDERS:%=native/%/*.c)) native/ipc/channel.c)
$(RACED): FLAGS += -fsanitize-coverage=trace-loads
$(RACED): tests/fuzz/racing.mk
$(RACING): REDIRECTED += memcpy __asan_memcpy memmove __asan_memmove memcmp memchr strnlen strlen
