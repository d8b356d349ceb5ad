/* The launcher's part of `engine: kvm`. runtime/kvm has the monitor. */
#pragma once

int virtual_machine_open_device(void);

/* For the workload's process, once its descriptors are pinned. */
void virtual_machine_prepare_process(void);
