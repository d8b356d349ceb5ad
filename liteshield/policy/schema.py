"""The JSON Schemas of a policy and of a composition, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from liteshield.policy.composition_models import CompositionFile
from liteshield.policy.models import Policy


def policy_schema() -> dict[str, Any]:
    return {"$schema": GenerateJsonSchema.schema_dialect, **Policy.model_json_schema()}


def composition_schema() -> dict[str, Any]:
    anchors = {"patternProperties": {"^x-": {"description": "Ignored: a place for anchors that workloads share"}}}
    return {"$schema": GenerateJsonSchema.schema_dialect, **CompositionFile.model_json_schema(), **anchors}
