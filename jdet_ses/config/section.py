"""The base of every config section, and the number types that they share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, le=8192, multiple_of=32)]


class Section(BaseModel):
    """Frozen, and strict about keys. Values are coerced, because PyYAML reads 1e-4 as text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )
