# The targets of the network, but for net. Their programs are apart from product.a, with which they share names.

# See harness/rewind.h. These take only the clock from turns.h.
REWOUND = $(addprefix $(OUT)/,relay resolver stack)
$(REWOUND): LAYOUT = -Wl,-T,tests/fuzz/harness/rewind.ld
$(REWOUND): REDIRECTED = epoll_wait clock_gettime

BROKER = $(wildcard native/host/*.c native/host/broker/*.c native/host/switch/*.c)
$(OUT)/broker.a: $(call objects,$(BROKER))
$(OUT)/broker: $(OUT)/broker.a
$(OUT)/broker: REDIRECTED = epoll_wait clock_gettime keep_only_descriptors poll ioctl handover_take plan_read
$(OUT)/native/host/broker/main.c.o: FLAGS += -Dmain=broker_main
$(OUT)/native/host/switch/container.c.o: FLAGS += -Dmain=container_main

# lwIP's sources are those that the build has compiled. Its memory is checked, but its arithmetic is not ours to judge.
LWIP = $(shell grep -o '"file": "[^"]*/src/\(core\|netif\)/[^"]*"' build/compile_commands.json | cut -d '"' -f 4 | sort -u)
LWIP_ROOT = $(patsubst %/core/tcp.c,%,$(filter %/core/tcp.c,$(LWIP)))
STACK = $(wildcard native/optional/stack/*.c native/optional/stack/nat/*.c)
$(OUT)/stack.a: $(call objects,$(STACK) $(LWIP))
$(OUT)/stack $(OUT)/nat: $(OUT)/stack.a
$(call objects,$(STACK) $(LWIP)): FLAGS += -I native/optional/stack/options -isystem $(LWIP_ROOT)/include
# The compiler does not list these, since only lwIP's headers include them.
$(call objects,$(STACK) $(LWIP)): native/optional/stack/options/lwipopts.h native/optional/stack/options/arch/cc.h
$(call objects,$(LWIP)): GUIDANCE = -fsanitize=fuzzer-no-link -fno-sanitize=undefined -w
$(call objects,$(LWIP_ROOT)/core/tcp.c): FLAGS += -Dtcp_send_fin=stream_queue_end
$(call objects,$(LWIP_ROOT)/core/ipv6/ip6_frag.c): FLAGS += -DLWIP_NETIF_TX_SINGLE_PBUF=1
$(OUT)/native/optional/stack/nat/main.c.o: FLAGS += -Dmain=nat_main

# See harness/stack_memory.h.
STACK_MEMORY = heap_setup mem_malloc mem_free must_allocate read getrandom
$(OUT)/stack: REDIRECTED += $(STACK_MEMORY)
$(OUT)/nat: REDIRECTED = epoll_wait clock_gettime keep_only_descriptors handover_take $(STACK_MEMORY)

NETWORK_DEPENDENCIES = $(wildcard $(patsubst %,$(OUT)/%.d,$(BROKER) $(STACK) $(LWIP)))
$(NETWORK_DEPENDENCIES): ;
include $(NETWORK_DEPENDENCIES)
