"""Operations, and the names of them that are understood."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

from archscout._validation import plain
from archscout.errors import SpaceError, shown, unknown
from archscout.spaces.checks import MAX_OPS, ordered_list, whole_number

KINDS = (
    "conv", "sep_conv", "dil_conv", "mbconv", "dense", "max_pool", "avg_pool", "relu", "batch_norm", "identity",
    "zero", "opaque",
)  # fmt: skip

_PLAIN_NAMES = {
    "none": "zero", "zero": "zero", "zeroize": "zero", "skip_connect": "identity", "skip": "identity",
    "identity": "identity", "relu": "relu", "batch_norm": "batch_norm", "dense": "dense",
}  # fmt: skip
_SIZED_NAME = re.compile(r"(?:nor_)?(conv|sep_conv|dil_conv|max_?pool|avg_?pool)_?([1-9]\d?)x\2(?:-bn-relu)?")
_MBCONV_NAME = re.compile(r"mbconv_k([1-9]\d?)_e([1-9]\d?)")


@dataclass(frozen=True)
class Op:
    """An operation. Architectures mention it by `name`; the rest says what it computes.

    `ratio` is the ratio of its inner or output channels to its input channels. `Op.named` fills the fields in for
    the usual names.
    """

    name: str
    kind: str = "opaque"
    kernel: int = 1
    ratio: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise SpaceError(f"an operation is named {shown(self.name)}; expected text")
        if self.kind not in KINDS:
            raise SpaceError(unknown("kind of operation", self.kind, KINDS))
        whole_number(f"the kernel size of {self.name!r}", self.kernel, 0, 99)
        if not isinstance(self.ratio, Real) or not 0 < self.ratio < math.inf:
            raise SpaceError(f"the channel ratio of {self.name!r} is {shown(self.ratio)}; expected a positive number")

    @classmethod
    def named(cls, name: str | Op) -> Op:
        """What a name of NAS-Bench-101, NAS-Bench-201 or DARTS stands for. Any other name is an opaque label."""
        if isinstance(name, Op):
            return name
        if not isinstance(name, str):
            raise SpaceError(f"an operation is {shown(name)}; expected a name or an Op")
        if sized := _SIZED_NAME.fullmatch(name):
            return cls(name, re.sub("_?pool", "_pool", sized[1]), int(sized[2]))
        if inverted := _MBCONV_NAME.fullmatch(name):
            return cls(name, "mbconv", int(inverted[1]), float(inverted[2]))
        return cls(name, _PLAIN_NAMES.get(name, "opaque"))

    @property
    def capacity(self) -> float:
        """Roughly its weights, in units of a 1x1 convolution at 64 channels; 0 if it has none, or is opaque."""
        depthwise = self.kernel**2 / 64
        return {
            "conv": self.kernel**2 * self.ratio,
            "dense": self.ratio,
            "sep_conv": 2 * (1 + depthwise) * self.ratio,
            "dil_conv": (1 + depthwise) * self.ratio,
            "mbconv": (2 + depthwise) * self.ratio,
        }.get(self.kind, 0.0)

    def spec(self) -> str | dict[str, Any]:
        """As a study saves it: its name alone, where that says it all."""
        return self.name if self == Op.named(self.name) else plain(vars(self))


def operations(ops: Any) -> tuple[Op, ...]:
    """A cell's operations, checked."""
    parsed = tuple(Op.named(op) for op in ordered_list("ops", ops, MAX_OPS))
    names = [op.name for op in parsed]
    for name in names:
        if names.count(name) > 1:
            raise SpaceError(f"the operation {name!r} is listed twice; expected distinct names")
    return parsed
