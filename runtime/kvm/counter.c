#include "kvm/counter.h"

#include "ipc/cpu.h"

enum {
    TICKS_BETWEEN_CHECKS = 1 << 26
};

bool counter_is_shared = true;

/* KVM_GET_DEVICE_ATTR stores the offset, and KVM_SET_DEVICE_ATTR reads it. */
static long exchange_offset(const struct vcpu *vcpu, unsigned long request, void *offset) {
    struct kvm_device_attr attribute = {
        .group = KVM_VCPU_TSC_CTRL, .attr = KVM_VCPU_TSC_OFFSET, .addr = (uintptr_t)offset};
    return host(SYS_ioctl, vcpu->fd, request, &attribute);
}

static long clear_offset(const struct vcpu *vcpu) {
    uint64_t offset = 0;
    return exchange_offset(vcpu, KVM_SET_DEVICE_ATTR, &offset);
}

void counter_share(struct vcpu *vcpu) {
    vcpu->counter_checked = cpu_ticks();
    if (clear_offset(vcpu) < 0) {
        counter_is_shared = false;
    }
}

void counter_keep_shared(struct vcpu *vcpu) {
    uint64_t now = cpu_ticks();
    /* A counter that has gone back gives a huge difference. */
    if (now - vcpu->counter_checked < TICKS_BETWEEN_CHECKS || !counter_is_shared) {
        return;
    }
    vcpu->counter_checked = now;
    /* Setting it can interrupt all the other vCPUs, so it is read first. */
    uint64_t offset = 0;
    monitor_must(exchange_offset(vcpu, KVM_GET_DEVICE_ATTR, &offset), "check a vCPU's clock");
    if (offset != 0) {
        monitor_must(clear_offset(vcpu), "correct a vCPU's clock");
    }
}
