/* The exits that are not host calls: the program's `syscall`, and the processor's exceptions. */
#pragma once

#include "kvm/thread.h"

void exit_for_syscall(struct thread *thread);
void exit_for_exception(struct thread *thread);
void exit_for_missing_page(struct thread *thread);

/* An instruction that KVM had to emulate and could not, or a port used in any other way. */
void exit_for_bad_instruction(struct thread *thread);
