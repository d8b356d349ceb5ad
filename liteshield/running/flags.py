"""Turns the flags of `run` into policy layers, so that they are checked, merged and cited as a file's lines are."""

import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import replace

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.images.sources import ImageSource
from liteshield.policy.document import Plain
from liteshield.policy.env_file import read_env_file
from liteshield.policy.layer import Layer
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import hide_of, with_hide
from liteshield.policy.patterns import checked_pattern, joined_patterns
from liteshield.system import host_facts


def scalar(flag: str, key: str, text: str | None) -> list[Layer]:
    return [] if text is None else [_layer(f"{flag} {text}", {key: _as_given(text)})]


def limits(**amounts: str | float | None) -> list[Layer]:
    """Each flag is named after its key in `resources`."""
    return [
        _layer(f"--{key} {amount}", {"resources": {key: str(amount)}})
        for key, amount in amounts.items()
        if amount is not None
    ]


def image(source: ImageSource | None, entrypoint: str | None) -> list[Layer]:
    """As in a container, it is the root, it is writable in memory, and a command follows its entry point."""
    if source is None:
        if entrypoint is not None:
            raise LiteShieldError("--entrypoint needs --image", "without an image, give the program as the command")
        return []
    mount: dict[str, Plain] = {"path": "/", "type": "image", "source": _as_given(source.path), "mode": "rw"}
    if entrypoint is None:
        mount["entrypoint"] = "true"
    if source.tag is not None:
        mount["tag"] = source.tag
    return [_layer(f"--image {source.text}", {"filesystem": [mount]})]


def command(entrypoint: str | None, arguments: Sequence[str]) -> list[Layer]:
    words = [entrypoint, *arguments] if entrypoint else arguments
    return [_layer("the command", {"command": [_as_given(word) for word in words]})] if words else []


def volume(text: str) -> Layer:
    parts = _as_given(text).split(":")
    mode = parts.pop() if len(parts) > 2 and not parts[-1].startswith("/") else "ro"
    *source, path = parts
    if not source:
        hint = "write SRC:DST[:ro|rw|overlay], as in -v .:/work:rw"
        raise LiteShieldError("the path inside the sandbox is missing", hint, Origin.of_flag(f"-v {text}"))
    if mode not in ("ro", "rw", "overlay"):
        message = f'unknown "mode" value {quoted(mode)}'
        raise LiteShieldError(message, "use ro, rw or overlay", Origin.of_flag(f"-v {text}"))
    if mode == "overlay":
        return _layer(f"-v {text}", {"filesystem": [{"path": path, "type": "overlay", "source": ":".join(source)}]})
    mount: dict[str, Plain] = {"path": path, "type": "host", "source": ":".join(source), "mode": mode}
    if _is_socket(":".join(source)):
        mount["sockets"] = "true"
    return _layer(f"-v {text}", {"filesystem": [mount]})


def _is_socket(path: str) -> bool:
    """Not through a link, with which a checked-out tree could pass any socket off as one of its files."""
    return stat.S_ISSOCK(host_facts.own_kind(path))


def hiding(patterns: Sequence[str], policy: MergedPolicy) -> MergedPolicy:
    """--hide, for each host mount and overlay but the presets', whose files programs need in order to start."""
    filesystem = dict(policy.filesystem)
    for text in patterns:
        flag = Origin.of_flag(f"--hide {text}")
        try:
            pattern = checked_pattern(_as_given(text))
        except ValueError as error:
            raise LiteShieldError(error.args[0], error.args[1], flag) from None
        own = [entry for entry in filesystem.values() if entry[0].type in ("host", "overlay") and not entry[1].preset]
        if not own:
            raise LiteShieldError("there is no host mount or overlay to hide it in", "add one, as in -v .:/work", flag)
        for mount, origin in own:
            filesystem[mount.path] = with_hide(mount, joined_patterns(hide_of(mount), [pattern])), origin
    return replace(policy, filesystem=filesystem)


def variable(text: str, environment: Mapping[bytes, bytes]) -> Layer:
    """`K=V`, or `K` for the caller's value. A variable that the caller does not have is left as the policy has it."""
    name, equals, value = text.partition("=")
    given = os.fsencode(value) if equals or not name else environment.get(os.fsencode(name))
    # The origin holds no value, which may be a secret.
    return _layer(f"-e {name}", {"environment": {} if given is None else {_as_given(name): _as_given(given)}})


def variables_in(file: str, environment: Mapping[bytes, bytes]) -> Layer:
    """--env-file. A name without a value is as `-e K`."""
    variables: dict[str, Plain] = {}
    for name, value in read_env_file(file).items():
        if value is not None:
            variables[name] = value
        elif name.encode() in environment:
            variables[name] = _as_given(environment[name.encode()])
    return _layer(f"--env-file {file}", {"environment": variables})


def network(ports: Sequence[str], destinations: Sequence[str], earlier: Sequence[Layer]) -> list[Layer]:
    """--publish and --allow, which turn the mode `none` into `proxy` and leave any other as it is."""
    stated = [layer.policy.network.mode for layer in earlier if layer.policy.network.mode]
    mode: dict[str, Plain] = {} if stated[-1:] in (["switch"], ["stack"]) else {"mode": "proxy"}
    return [
        _layer(f"--{key} {text}", {"network": {**mode, key: [text]}})
        for key, texts in (("publish", ports), ("allow", destinations))
        for text in texts
    ]


def _layer(flag: str, settings: Mapping[str, Plain]) -> Layer:
    return Layer.from_settings(settings, Origin.of_flag(flag))


def _as_given(text: str | bytes) -> str:
    """Text that the plan's UTF-8 turns back into the caller's bytes, whatever the locale."""
    return os.fsencode(text).decode(errors="surrogateescape")
