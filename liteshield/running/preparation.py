"""Turns a run's options into the plan that the launcher gets. Nothing here prints, or starts the sandbox."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from liteshield import writable
from liteshield.compiler.launching import with_passed, with_trace
from liteshield.compiler.plan import Plan
from liteshield.compiler.planner import compile_audit, compile_policy
from liteshield.errors import LiteShieldError
from liteshield.images.hiding import with_image_cache_safe
from liteshield.images.sources import ImageSource, image_source
from liteshield.launch import with_options
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.values import PublishedPort
from liteshield.running import flags
from liteshield.running.descriptors import check_passable
from liteshield.running.free_ports import FreePorts
from liteshield.running.options import RunOptions
from liteshield.system import host_facts

if TYPE_CHECKING:
    from liteshield.images.mounting import Progress


class Prepared(NamedTuple):
    plan: Plan
    policy: MergedPolicy
    free_ports: tuple[PublishedPort, ...]
    """Those of `plan.publish` whose host port was given as 0."""
    facts: tuple[host_facts.Fact, ...] | None
    """While these hold, the same options give the same plan. None if there is work to do at every start."""


@contextmanager
def prepared(
    options: RunOptions,
    environment: Mapping[bytes, bytes],
    progress: "Progress | None" = None,
    writers: dict[str, str] | None = None,
) -> Iterator[Prepared]:
    """Launch the plan inside the block: ports that were chosen for it are kept free until the block ends.

    `environment` is the caller's. `writers` gets the folders that the workload can write, as soon as they are known.
    Images are fetched and unpacked, and the folder of changes is made. Failures raise `LiteShieldError`.
    """
    if options.resume and options.changes is None:
        raise LiteShieldError("--resume needs --changes", "name the earlier run's folder, as in --changes ../out")
    check_passable(options.pass_fds)
    ports = FreePorts()
    try:
        with host_facts.Collector() as facts:
            image = None if options.image is None else image_source(options.image)
            policy = policy_of(replace(options, publish=[*map(ports.fill_in, options.publish)]), environment, image)
            plan = _checked_plan(options, policy, facts, {} if writers is None else writers)
        is_repeatable = (
            not (plan.images or options.env_files or ports.chosen or options.pass_fds) and options.changes is None
        )
        plan = _ready_to_launch(plan, options, image, progress)
        ports.release_datagrams()
        yield Prepared(plan, policy, tuple(ports.chosen), tuple(facts) if is_repeatable else None)
    finally:
        ports.close()


def policy_of(options: RunOptions, environment: Mapping[bytes, bytes], image: ImageSource | None) -> MergedPolicy:
    """The policy files, and after them the flags."""
    stated = load_layers(options.policies or ["base"])
    layers = [
        *stated,
        *flags.scalar("--engine", "engine", options.engine),
        *flags.scalar("-w", "workdir", options.workdir),
        *flags.scalar("--user", "user", options.user),
        *flags.image(image, options.entrypoint),
        *map(flags.volume, options.mounts),
        *(flags.variables_in(file, environment) for file in options.env_files),
        *(flags.variable(text, environment) for text in options.env),
        *flags.network(options.publish, options.allow, stated),
        *flags.limits(memory=options.memory, cpus=options.cpus, pids=options.pids, timeout=options.timeout),
        *flags.scalar("--events", "watch_files", None if options.events is None else "true"),
        *flags.command(options.entrypoint, options.command),
    ]
    policy = merge(layers)
    if options.entrypoint is not None and not policy.command:
        raise LiteShieldError("--entrypoint is empty, and there is no command", "give one after the flags")
    return flags.hiding(options.hide, policy)


def _checked_plan(
    options: RunOptions, policy: MergedPolicy, facts: list[host_facts.Fact], writers: dict[str, str]
) -> Plan:
    plan = compile_audit(policy) if options.audit else compile_policy(policy)
    writers.update(writable.writers_of(plan))
    for ceiling in options.ceilings:
        from liteshield.review.compare.ceiling import enforce_ceiling

        enforce_ceiling(plan, compile_policy(merge(load_layers([ceiling]))))
    # The launcher sees to the paths that it opens itself.
    opened = [(mount.data, mount.origin) for mount in plan.mounts if mount.type == "image"]
    opened_too = [(path, None) for path in (options.changes, *options.env_files) if path]
    writable.refuse_planted_links([*opened, *opened_too, *writable.resolved_by_loader(facts)], writers)
    plan = writable.with_policy_safe(plan, writable.policy_files(facts))
    return plan if plan.images else with_image_cache_safe(plan)


def _ready_to_launch(plan: Plan, options: RunOptions, image: ImageSource | None, progress: "Progress | None") -> Plan:
    plan = replace(with_options(plan, options.report, options.host_user), is_quiet=options.quiet)
    plan = with_passed(plan, sorted(set(options.pass_fds)))
    plan = with_trace(plan) if options.trace else plan
    if plan.images:
        from liteshield.images.mounting import with_cached_images

        plan = with_cached_images(plan, plan.host_user, progress, image)
    if options.changes is not None:
        from liteshield.changes.keeping import keep_changes

        plan = keep_changes(plan, options.changes, options.resume)
    return plan
