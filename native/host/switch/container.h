/* `liteshield switch` starts one of these for each container's network namespace. */
#pragma once

/*
 * `launcher --switch PLAN CONTROL NETWORK`, all descriptors. Seccomp listeners come over CONTROL:
 * the container's, and one more for each process that is executed in it.
 */
_Noreturn void container_main(char **descriptors);
