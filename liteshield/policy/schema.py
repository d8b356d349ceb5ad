"""The policy's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from liteshield.policy.models import Policy


def policy_schema() -> dict[str, Any]:
    return {"$schema": GenerateJsonSchema.schema_dialect, **Policy.model_json_schema()}
