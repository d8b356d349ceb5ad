/* A thread's registers in the order that GDB expects of x86-64 Linux. */
#pragma once

#include "kvm/gdb/packets.h"
#include "kvm/thread.h"

/* A thread that is inside a syscall shows no vector registers, and takes no changes. */
void registers_describe(struct thread *thread, struct reply *reply);
bool registers_replace(struct thread *thread, struct request *request);
