"""Runs the rules on one policy, and applies its suppressions and the configuration."""

import dataclasses
import datetime
from collections.abc import Iterator, Sequence

from liteshield.compiler.plan import Plan
from liteshield.compiler.planner import compile_without_digest
from liteshield.compiler.tree import Tree
from liteshield.compose.definition import define
from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.lint.config import Config, unknown_rule_hint
from liteshield.lint.rule import BAD_SUPPRESSION, EXPIRED, INVALID, UNUSED, Finding, Problem, Rule, Subject, all_rules
from liteshield.policy.composition import Composition, is_composition, load_composition
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import merge


def lint_policy(path: str, config: Config, ceilings: Sequence[Plan], today: datetime.date) -> list[Finding]:
    """`path` is a policy or a composition."""
    try:
        subjects = _workloads(load_composition(path), ceilings) if is_composition(path) else [_policy(path, ceilings)]
    except LiteShieldError as error:
        return [
            _finding(INVALID, Problem(each.message, each.hint, each.origin), Origin.named(path), config)
            for each in (error, *error.further)
        ]
    return sorted(finding for subject in subjects for finding in _findings(subject, config, today))


def errors_in(composition: Composition) -> list[LiteShieldError]:
    """What would fail `lint`, for a composition that is in no file yet and has no suppressions."""
    return [
        LiteShieldError(problem.message, problem.hint, problem.origin)
        for subject in _workloads(composition, ())
        for rule in all_rules().values()
        if rule.check and rule.severity == "error"
        for problem in rule.check(subject)
    ]


def _policy(path: str, ceilings: Sequence[Plan]) -> Subject:
    layers = load_layers([path])
    policy = merge(layers)
    plan = compile_without_digest(policy)
    return Subject(layers[-1], policy, plan, Tree(plan.mounts), ceilings)


def _workloads(composition: Composition, ceilings: Sequence[Plan]) -> list[Subject]:
    definitions = define(composition)
    subjects = [
        Subject(workload.layer, workload.policy, definition.plan, Tree(definition.plan.mounts), ceilings, definitions)
        for workload, definition in zip(composition.workloads.values(), definitions.values(), strict=True)
    ]
    first = min(subjects, key=lambda subject: (subject.layer.origin().line, subject.layer.origin().column))
    return [dataclasses.replace(each, metrics=composition.metrics) if each is first else each for each in subjects]


def _findings(subject: Subject, config: Config, today: datetime.date) -> Iterator[Finding]:
    layer = subject.layer
    problems = [
        (rule, _located(problem, layer))
        for rule in all_rules().values()
        if rule.check
        for problem in rule.check(subject)
    ]
    return (
        _finding(rule, problem, layer.origin(), config)
        for rule, problem in _after_suppressions(problems, layer, config, today)
        if config.severities.get(rule.id, rule.severity)
    )


def _located(problem: Problem, layer: Layer) -> Problem:
    """What is inherited is reported at `extends`, since only the linted file can suppress it."""
    if problem.origin is None or problem.origin.file == layer.origin().file:
        return problem
    message = f"{problem.message} (from {problem.origin})"
    return problem._replace(message=message, origin=layer.document.key_origin(["extends"]))


def _after_suppressions(
    problems: list[tuple[Rule, Problem]], layer: Layer, config: Config, today: datetime.date
) -> Iterator[tuple[Rule, Problem]]:
    found = {(rule.id, source) for rule, problem in problems for source in (None, problem.source)}
    silenced = set()
    for index, entry in enumerate(layer.policy.lint.ignore):
        origin = layer.origin("lint", "ignore", index)
        rule = all_rules().get(entry.rule)
        if rule is None:
            yield BAD_SUPPRESSION, Problem(f"unknown rule {quoted(entry.rule)}", unknown_rule_hint(entry.rule), origin)
        elif rule.fixed or not rule.check or rule.id in config.unsuppressible:
            cause = "the configuration forbids it" if rule.id in config.unsuppressible else "no policy can"
            message = f"{rule.id} is not suppressed, because {cause}"
            yield BAD_SUPPRESSION, Problem(message, "remove this entry, and fix the finding", origin)
        elif entry.expires and entry.expires < today:
            message = f"the suppression of {rule.id} expired on {entry.expires}"
            yield EXPIRED, Problem(message, "fix the finding and remove this entry, or set a later date", origin)
        elif (rule.id, entry.source) not in found:
            where = f"about {entry.source}" if entry.source else "in this policy"
            yield UNUSED, Problem(f"{rule.id} finds nothing {where}", "remove this entry", origin)
        else:
            silenced.add((rule.id, entry.source))
    for rule, problem in problems:
        if silenced.isdisjoint({(rule.id, None), (rule.id, problem.source)}):
            yield rule, problem


def _finding(rule: Rule, problem: Problem, fallback: Origin, config: Config) -> Finding:
    origin = problem.origin or fallback
    severity = config.severities.get(rule.id) or rule.severity
    return Finding(origin.file, origin.line or 1, origin.column or 1, rule.id, severity, problem.message, problem.hint)
