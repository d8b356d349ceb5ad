"""The keys of a policy or a composition, from the models that also give an editor its schema."""

import json

from pydantic.fields import FieldInfo

from liteshield.policy import composition_models, models, mount_models
from liteshield.policy.catalogue import ALL_BITS
from liteshield.policy.models import Policy
from liteshield.policy.section import Section
from scripts.manual.markdown import table


def render(name: str) -> str:
    """A mount's `path` and `type`, and what a workload has as a policy, are described once, elsewhere."""
    model: type[Section] = (vars(models) | vars(mount_models) | vars(composition_models))[name]
    known = {"path", "type"} if "type" in model.model_fields else set()
    if model is not Policy and issubclass(model, Policy):
        known = set(Policy.model_fields)
    fields = ((key, field) for key, field in model.model_fields.items() if key not in known)
    return table(
        ("key", "default", "meaning"), [(f"`{key}`", _default(field), _meaning(field)) for key, field in fields]
    )


def _default(field: FieldInfo) -> str:
    """A key that files merge has none of its own, so its description names the default."""
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), {}, ALL_BITS):
        return ""
    if isinstance(field.default, float):
        return f"`{field.default:g}s`"
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def _meaning(field: FieldInfo) -> str:
    return field.description or field.annotation.__doc__ or ""
