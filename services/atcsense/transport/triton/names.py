"""The model names and versions that a bundle's networks have on Triton."""

from atcsense.bundle.manifest import FLOAT_VARIANT, Bundle, compute_digest

DEQUANTISED_VARIANT = "dequantised"
VERSION_BY_VARIANT = {"": "1", FLOAT_VARIANT: "2", DEQUANTISED_VARIANT: "3"}
"""Each response states its model version, so the variant is known per request even if replicas differ."""
VARIANT_BY_VERSION = {version: variant for variant, version in VERSION_BY_VARIANT.items()}


def get_model_name(bundle: Bundle, network: str) -> str:
    """Return the Triton model name of `network`.

    The name is unique to `bundle`, so a service cannot run another bundle's network, and bundles can share a Triton.
    """
    return f"{network}_{compute_digest(bundle.label)}"
