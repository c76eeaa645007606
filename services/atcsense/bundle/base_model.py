"""The base class and field types of the models in a bundle's manifest."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
"""A name without path separators, so that a manifest cannot refer to a file outside its directory."""


class ManifestModel(BaseModel):
    """An immutable section of a manifest, which rejects unknown keys. Field names are the keys of `manifest.json`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
