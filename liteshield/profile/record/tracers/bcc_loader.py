"""Finds the distribution's bcc, also from a virtual environment, and compiles with it without kernel headers."""

import contextlib
import glob
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from liteshield.errors import LiteShieldError

_SYSTEM_PACKAGES = ("/usr/lib/python3/dist-packages", "/usr/lib*/python3*/site-packages")
_STUB = Path(__file__).with_name("kernel_stub.h")
_STUBBED_HEADERS = (
    "asm/page.h",
    "linux/bpf_common.h",
    "linux/kconfig.h",
    "linux/log2.h",
    "linux/types.h",
    "linux/version.h",
    "uapi/linux/bpf.h",
    "uapi/linux/if_ether.h",
    "uapi/linux/if_packet.h",
    "uapi/linux/ptrace.h",
)
_CAP_SYS_ADMIN, _CAP_PERFMON, _CAP_BPF = 1 << 21, 1 << 38, 1 << 39
_USE_PTRACE = "use --tracer ptrace"


def is_privileged() -> bool:
    held = int(Path("/proc/self/status").read_text(errors="replace").partition("\nCapEff:")[2].split()[0], 16)
    return bool(held & _CAP_SYS_ADMIN or (held & _CAP_PERFMON and held & _CAP_BPF))


def load_program(source: Path, constants: Mapping[str, int]) -> Any:
    """Returns a `bcc.BPF` whose probes are attached."""
    if not is_privileged():
        raise LiteShieldError("tracing with bcc needs root", f"run it with sudo, or {_USE_PTRACE}")
    bcc = _import_bcc()
    flags = ["-w", *(f"-D{name}={value}" for name, value in constants.items())]
    with _stub_kernel_tree(), _captured_stderr() as log:
        try:
            return bcc.BPF(text=source.read_bytes(), cflags=flags)
        except Exception as error:  # bcc raises nothing more specific.
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
            cause = next((line for line in lines if "error" in line or line.startswith("bpf:")), str(error))
            raise LiteShieldError(f"bcc cannot trace on this host: {cause}", _USE_PTRACE) from None


def _import_bcc() -> ModuleType:
    """Only bcc comes from the system's packages. PyPI's package of that name, which has no libbcc.py, is passed by."""
    folders = [*sys.path, *(folder for pattern in _SYSTEM_PACKAGES for folder in sorted(glob.glob(pattern)))]
    hint = f"install python3-bpfcc with apt (PyPI's bcc is unrelated), or {_USE_PTRACE}"
    for package in (Path(folder, "bcc") for folder in folders if os.path.isabs(folder)):
        spec = importlib.util.spec_from_file_location("bcc", package / "__init__.py")
        if os.path.isfile(package / "libbcc.py") and spec and spec.loader:
            module = sys.modules["bcc"] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except (ImportError, OSError) as error:
                raise LiteShieldError(f"cannot load bcc from {package}: {error}", hint) from None
            return module
    raise LiteShieldError("bcc is not installed", hint)


@contextlib.contextmanager
def _stub_kernel_tree() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="liteshield-bcc-") as root:
        for name in _STUBBED_HEADERS:
            header = Path(root, "include", name)
            header.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_STUB, header)
        previous = os.environ.get("BCC_KERNEL_SOURCE")
        os.environ["BCC_KERNEL_SOURCE"] = root
        try:
            yield
        finally:
            del os.environ["BCC_KERNEL_SOURCE"]
            if previous is not None:
                os.environ["BCC_KERNEL_SOURCE"] = previous


@contextlib.contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """Clang and the verifier write pages straight to the descriptor."""
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)
