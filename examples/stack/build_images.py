#!/usr/bin/python3
"""Builds the example's images from Debian's packages on this host, as the archives that `docker save` would write.

It needs nginx, postgresql, redis-server, redis-tools and busybox-static, and neither Docker nor a registry.
"""

import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
APPLETS = ("sh", "cat", "chmod", "chown", "id", "ls", "wget")
ACCOUNTS = {"root": 0, "nginx": 101, "redis": 998, "postgres": 999, "app": 1000}
LIST_MODULES = """
import sys, app, encodings.idna
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", None) or "", getattr(module, "__cached__", None) or "", sep="\\n")
"""


def output_of(*command):
    return subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False).stdout


def with_libraries(*paths):
    needed = re.findall(r"(/\S+) \(0x", output_of("ldd", *paths))
    return {str(path): Path(path) for path in (*paths, *needed)}


def add(archive, name, content=b"", **header):
    entry = tarfile.TarInfo(name.lstrip("/"))
    entry.size = len(content)
    for key, value in header.items():
        setattr(entry, key, value)
    archive.addfile(entry, io.BytesIO(content))


def layer_of(files, folders):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as layer:
        for folder in ("tmp", *folders):
            add(layer, folder, type=tarfile.DIRTYPE, mode=0o1777)
        for name, path in {"bin/busybox": Path("/bin/busybox"), **files}.items():
            add(layer, name, path.read_bytes(), mode=0o755, mtime=int(path.stat().st_mtime))
        for applet in APPLETS:
            add(layer, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
        add(layer, "etc/passwd", "".join(f"{name}:x:{n}:{n}::/:/bin/sh\n" for name, n in ACCOUNTS.items()).encode())
        add(layer, "etc/group", "".join(f"{name}:x:{n}:\n" for name, n in ACCOUNTS.items()).encode())
    return packed.getvalue()


def build(name, files, folders=(), **settings):
    layer = layer_of(files, folders)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = json.dumps({"os": "linux", "architecture": "amd64", "config": settings, "rootfs": rootfs}).encode()
    config_name = f"{hashlib.sha256(config).hexdigest()}.json"
    manifest = [{"Config": config_name, "RepoTags": [f"{name}:latest"], "Layers": ["layer.tar"]}]
    (HERE / "liteshield.images").mkdir(exist_ok=True)
    with tarfile.open(HERE / f"liteshield.images/{name}.tar", "w") as archive:
        add(archive, "manifest.json", json.dumps(manifest).encode())
        add(archive, config_name, config)
        add(archive, "layer.tar", layer)


def build_postgres():
    home = max(Path("/usr/lib/postgresql").iterdir())
    programs = [home / "bin" / name for name in ("postgres", "initdb", "psql", "pg_isready")]
    modules = [home / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")]
    shared = Path("/usr/share/postgresql", home.name)
    data = [path for path in shared.rglob("*") if path.is_file() and not path.match("man/*/*")]
    files = with_libraries(*programs, *modules, "/usr/bin/setpriv") | {str(path): path for path in data}
    build(
        "stack-postgres",
        files | {"entrypoint.sh": HERE / "postgres-entrypoint.sh"},
        Entrypoint=["/entrypoint.sh"],
        Cmd=["postgres"],
        Env=[f"PATH={home}/bin:/usr/bin:/bin", "PGDATA=/var/lib/postgresql/data"],
    )


def build_app():
    listed = output_of(sys.executable, "-B", "-S", "-c", LIST_MODULES).splitlines()
    modules = [path for path in listed if path.startswith(sys.prefix + "/lib/") and Path(path).exists()]
    extensions = [path for path in modules if path.endswith(".so")]
    files = with_libraries(sys.executable, "/usr/lib/x86_64-linux-gnu/libpq.so.5", *extensions)
    files |= {path: Path(path) for path in modules} | {"srv/app.py": HERE / "app.py"}
    build("stack-app", files, Cmd=[sys.executable, "-S", "/srv/app.py"], User="app")


if __name__ == "__main__":
    nginx = ["/usr/sbin/nginx", "-e", "stderr", "-g", "daemon off;"]
    build("stack-nginx", with_libraries(nginx[0]), ["var/lib/nginx"], Cmd=nginx)
    build("stack-redis", with_libraries("/usr/bin/redis-server", "/usr/bin/redis-cli"), User="redis")
    build_postgres()
    build_app()
