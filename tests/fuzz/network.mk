# The targets of the network, but for net. Their programs are apart from product.a, with which they share names.

# See harness/rewind.h. These take only the clock from turns.h.
REWOUND = $(addprefix $(OUT)/,relay resolver)
$(REWOUND): LAYOUT = -Wl,-T,tests/fuzz/harness/rewind.ld
$(REWOUND): REDIRECTED = epoll_wait clock_gettime

BROKER = $(wildcard native/host/*.c native/host/broker/*.c native/host/switch/*.c)
$(OUT)/broker.a: $(call objects,$(BROKER))
$(OUT)/broker: $(OUT)/broker.a
$(OUT)/broker: REDIRECTED = epoll_wait clock_gettime keep_only_descriptors poll ioctl handover_take plan_read
$(OUT)/native/host/broker/main.c.o: FLAGS += -Dmain=broker_main
$(OUT)/native/host/switch/container.c.o: FLAGS += -Dmain=container_main

NETWORK_DEPENDENCIES = $(wildcard $(patsubst %,$(OUT)/%.d,$(BROKER)))
$(NETWORK_DEPENDENCIES): ;
include $(NETWORK_DEPENDENCIES)
