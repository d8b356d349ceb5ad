/* A workload that is killed cannot tell GDB so. Core does, for every kind of end. */
#pragma once

/* For `run --gdb`. The second takes the workload's wait status. */
void debugger_setup(void);
void debugger_tell_end(int status);
