/* Owning, dropping and passing host descriptors. */
#pragma once

#include <stddef.h>

void close_if_open(const int *fd);

/* Closes the variable's descriptor at the end of its scope, unless it is negative. */
#define AUTO_CLOSE __attribute__((cleanup(close_if_open)))

/* Closes every descriptor that is not listed. Negative entries are ignored. */
void keep_only_descriptors(const int *kept, size_t count);

/* Copies `sources[fd]` to each number `fd` from `first` to before `end`. It changes the list. */
void move_descriptors(int *sources, int first, int end);

/* A descriptor that leads nowhere, to keep a number taken. For set-up. */
int make_placeholder(void);

/* As sendmsg and recvmsg. The second stores -1 if no descriptor has come. */
long send_with_descriptor(int socket, const void *bytes, size_t size, int fd);
long receive_with_descriptor(int socket, void *bytes, size_t size, int *fd);

/* These exit quietly if the other process is gone, because it has said why. */
void send_descriptor(int socket, int fd);
int receive_descriptor(int socket);
