"""A network as plain data: layers, stacks of them, and blocks that wire them together.

Every part knows the shape of its output and its cost. Parts never change, so equal ones are shared and cached.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

type Shape = tuple[int, ...]
"""Of one example: (channels, height, width), or (features,)."""
STANDARDIZE = "Standardize"
"""The one layer that `torch.nn` lacks."""


class Layer(NamedTuple):
    """The module `maker(*channels, **settings)`. `maker` is a name in `torch.nn`, `STANDARDIZE` or a `CustomOp`."""

    maker: Any
    shape: Shape
    channels: tuple[int, ...] = ()
    settings: tuple[tuple[str, Any], ...] = ()
    params: int = 0
    macs: int = 0


class Stack(NamedTuple):
    """Parts in sequence. One with a name becomes a function of the exported source."""

    name: str
    parts: tuple[Part, ...]
    shape: Shape
    params: int
    macs: int


class Call(NamedTuple):
    attribute: str
    inputs: tuple[Value, ...]


class Combine(NamedTuple):
    """Tensors put together without weights. "zeros" takes one, for its shape."""

    kind: Literal["sum", "concat", "product", "zeros"]
    inputs: Sequence[Value]

    @classmethod
    def of(cls, kind: Literal["sum", "concat"], inputs: Sequence[Value]) -> Value:
        return inputs[0] if len(inputs) == 1 else cls(kind, inputs)


class Leading(NamedTuple):
    """The first channels of a tensor."""

    input: Value
    channels: int


class Block(NamedTuple):
    """A module with its own `forward`, which assigns each step's value to its name and returns the last."""

    name: str
    inputs: tuple[str, ...]
    parts: dict[str, Part]
    steps: list[tuple[str, Value]]
    shape: Shape
    params: int
    macs: int

    @staticmethod
    def in_sequence(parts: dict[str, Part]) -> Block:
        """A whole network whose named parts run one after another."""
        wiring = Wiring("x")
        for name, part in parts.items():
            wiring.let("x", wiring.call(name, part, "x"))
        return wiring.done("Model", part.shape)


type Part = Layer | Stack | Block
type Value = str | Call | Combine | Leading
"""An expression for a tensor. Text names an input or an earlier step."""


def _totals(parts: Iterable[Part]) -> tuple[int, int]:
    params = macs = 0
    for part in parts:
        params += part.params
        macs += part.macs
    return params, macs


class Stacker:
    """Gathers a stack, giving each part the shape that the one before it puts out."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.parts: list[Part] = []

    def add(self, part: Part | None) -> Stacker:
        if part is not None:
            self.parts.append(part)
            self.shape = part.shape
        return self

    def then(self, make: Callable[..., Part | None], *arguments: Any, **settings: Any) -> Stacker:
        return self.add(make(self.shape, *arguments, **settings))

    def done(self, name: str = "") -> Stack:
        return Stack(name, tuple(self.parts), self.shape, *_totals(self.parts))

    def simplest(self) -> Part | None:
        """A lone part needs no stack around it, and no part at all is the identity."""
        return self.done() if len(self.parts) > 1 else next(iter(self.parts), None)


class Wiring:
    """Gathers a block."""

    def __init__(self, *inputs: str) -> None:
        self.inputs = inputs
        self.parts: dict[str, Part] = {}
        self.steps: list[tuple[str, Value]] = []

    def call(self, attribute: str, part: Part | None, *inputs: Value) -> Value:
        """The part applied to the inputs, where None is the identity."""
        if part is None:
            return inputs[0]
        self.parts[attribute] = part
        return Call(attribute, inputs)

    def let(self, name: str, value: Value) -> str:
        self.steps.append((name, value))
        return name

    def done(self, name: str, shape: Shape) -> Block:
        return Block(name, self.inputs, self.parts, self.steps, shape, *_totals(self.parts.values()))
