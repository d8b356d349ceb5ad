/* What lwIP asks of its platform. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ip6_addr;
struct tcp_hdr;
struct tcp_pcb;

uint32_t random_number(void);
_Noreturn void fail_assertion(const char *message);

/* The neighbour that takes a packet for this address, or NULL. */
const struct ip6_addr *tap_next_hop(const struct ip6_addr *destination);

/*
 * The header's numbers are in the host's order. `options` is their first byte, or NULL. Their size
 * is given as 0 if they lie in two fragments.
 */
bool screening_admits_segment(const struct tcp_pcb *pcb, const struct tcp_hdr *header,
                              uint8_t *options, size_t options_size, size_t data_size);

#define LWIP_RAND() random_number()
#define LWIP_PLATFORM_ASSERT(message) fail_assertion(message)
#define LWIP_PLATFORM_DIAG(arguments)
#define LWIP_ERROR(message, condition, handler)                                                    \
    if (!(condition)) {                                                                            \
        handler;                                                                                   \
    }

#define LWIP_DONT_PROVIDE_BYTEORDER_FUNCTIONS 1
#define lwip_htons(number) __builtin_bswap16(number)
#define lwip_htonl(number) __builtin_bswap32(number)
