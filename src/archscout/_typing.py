"""Names for plain values that pass between the layers."""

from typing import Any

type Arch = Any
"""An architecture as users write it: text, a number, or lists and dicts of those. Its space gives it its form."""
type Spec = dict[str, Any]
"""A space as plain data, which is how a study's file holds it."""
