"""SeccompProfile resources of the Kubernetes Security Profiles Operator, whose `spec` is an OCI profile."""

import io
import re

from ruamel.yaml import YAML

from liteshield.compiler.plan import Plan
from liteshield.errors import LiteShieldError, quoted
from liteshield.profile.formats import oci
from liteshield.profile.formats.documents import Fields, choose, read_documents
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.notes import Notes

_KIND = "SeccompProfile"
_API_VERSION = "security-profiles-operator.x-k8s.io/v1"
_MAX_INT64 = (1 << 63) - 1
_NAME_MAX = 63


def recognises(text: str) -> bool:
    return re.search(rf"""(?im)(?:^|[{{,])[ \t-]*["']?kind["']?\s*:\s*["']?{_KIND}\b""", text) is not None


def read(text: str, draft: Draft, wanted: str | None) -> None:
    resources = []
    for node in read_documents(text, draft.origin):
        document = Fields(node, "a resource")
        # kubectl wraps what it prints in a List.
        for resource in [Fields(item, "a resource") for item in document.items("items")] or [document]:
            if resource.text("kind") == _KIND:
                resources.append(resource)
            else:
                draft.notes.add("skipped", "other resources", resource.origin, [resource.text("kind") or "no kind"])
    if not resources:
        raise LiteShieldError(f"the file holds no {_KIND}", f"give a resource with `kind: {_KIND}`", draft.origin)
    names = [resource.section("metadata").text("name") for resource in resources]
    specs = [Fields(resource.need("spec"), '"spec"') for resource in resources]
    spec = specs[choose(names, wanted, draft.origin)]
    oci.read_profile(spec, draft, "baseProfileName")
    available = dict(zip(names, specs, strict=True))
    while base := spec.text("baseProfileName"):
        if base not in available:
            message = f"the rules of the base profile {quoted(base)} are missing; add it to this file as a document"
            draft.notes.add("wider" if draft.allows_the_rest else "narrower", message, spec.origin)
            break
        spec = available.pop(base)
        if "kill" in oci.read_rules(spec, draft):
            draft.on_violation = "kill"


def write(plan: Plan, notes: Notes) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", plan.workload.lower())[:_NAME_MAX].strip("-") or "liteshield"
    resource = {"apiVersion": _API_VERSION, "kind": _KIND, "metadata": {"name": name}}
    yaml = YAML(pure=True)
    # Kubernetes reads YAML 1.1, in which a bare name such as "no" is not text.
    yaml.version = (1, 1)
    yaml.dump(resource | {"spec": oci.profile_of(plan, notes, largest=_MAX_INT64)}, stream := io.StringIO())
    return stream.getvalue().removeprefix("%YAML 1.1\n")
