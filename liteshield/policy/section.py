"""What every model of a policy or a composition has in common."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from liteshield.policy.document import Null


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    needs_value: ClassVar[tuple[str, ...]] = ()
    """Keys that would permit more if a blank one counted as left out."""

    @model_validator(mode="before")
    @classmethod
    def _leave_out_blank_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if not isinstance(value, Null) or key in cls.needs_value or key not in cls.model_fields
        }


def empty_section() -> Any:
    """The outer model's validator makes it. Calling its class would have pydantic build a second one."""
    return Field(default_factory=dict, validate_default=True)
