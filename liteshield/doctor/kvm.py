"""Checks what `engine: kvm` needs of the host."""

import errno
import fcntl
import os

from liteshield.doctor.check import Check

_DEVICE = "/dev/kvm"
_CREATE_VM, _CHECK_EXTENSION = 0xAE01, 0xAE03
_CAPABILITIES = {
    "KVM_CAP_SYNC_REGS": 74,
    "KVM_CAP_XSAVE": 55,
    "KVM_CAP_READONLY_MEM": 81,
    "KVM_CAP_IMMEDIATE_EXIT": 136,
}
_ABSENT = "turn virtualisation on and load kvm_intel or kvm_amd; in a container, pass the device in"
_FIXES = {
    errno.EACCES: "have an administrator run `usermod -aG kvm USER`, and log in again",
    errno.EPERM: "allow the device in this container or unit, as with --device /dev/kvm or DeviceAllow=/dev/kvm",
    errno.EBUSY: "stop the other hypervisor that holds the processor's virtualisation",
}


def check_kvm() -> Check:
    try:
        with open(os.open(_DEVICE, os.O_RDWR), "rb", buffering=0) as device:
            missing = [name for name, code in _CAPABILITIES.items() if not fcntl.ioctl(device, _CHECK_EXTENSION, code)]
            os.close(fcntl.ioctl(device, _CREATE_VM, 0))
    except OSError as error:
        return Check("KVM", "failed", f"{_DEVICE}: {error.strerror}", _FIXES.get(error.errno or 0, _ABSENT))
    return Check.of("KVM", missing[0] + " is missing" if missing else "", "upgrade the kernel")
