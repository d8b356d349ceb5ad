/* The settings of the sandbox's own namespaces. The compiler admits no others. */
#pragma once

/* Through a procfs that is still writable. Fails the sandbox if the kernel refuses one. */
void sysctls_apply(int procfs);
