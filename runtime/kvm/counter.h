/*
 * Keeps each vCPU's time stamp counter equal to the host's, which the host's vDSO counts on.
 *
 * Where a suspend has reset the host's counter, KVM gives every vCPU an offset, so that a guest's
 * kernel would not see its own go back. It does not say so. But a suspend stops every vCPU, so the
 * offset is checked on the way back in.
 */
#pragma once

#include "kvm/vcpu.h"

/* Whether every vCPU's counter is the host's. */
extern bool counter_is_shared;

/* For a new vCPU. */
void counter_share(struct vcpu *vcpu);

/* Before each entry. It asks KVM some fifty times a second at most. */
void counter_keep_shared(struct vcpu *vcpu);
