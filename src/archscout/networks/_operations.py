"""What each kind of operation is made of, and the stem and head that all skeletons share."""

from functools import lru_cache
from typing import NamedTuple

from archscout.errors import NetworkError
from archscout.networks import _layers as layers
from archscout.networks._custom import CustomOp, custom_op
from archscout.networks.blueprint import Block, Combine, Part, Shape, Stack, Stacker, Wiring
from archscout.networks.options import Options
from archscout.spaces import Op

type Operation = Op | CustomOp

_BARE_KINDS = {kind: Op(kind, kind, 3) for kind in ("conv", "sep_conv", "dil_conv", "max_pool", "avg_pool")}
_BARE_KINDS["mbconv"] = Op("mbconv", "mbconv", 3, 4.0)
WEIGHTLESS = ("max_pool", "avg_pool", "relu", "batch_norm", "identity", "zero")
"""Kinds that cannot change the number of channels."""
_NEED_IMAGES = ("conv", "sep_conv", "dil_conv", "mbconv", "max_pool", "avg_pool")


class Style(NamedTuple):
    activation: str
    activate_first: bool
    """NAS-Bench-201 and DARTS put the activation before a convolution; the others put it after the batch norm."""


def resolved(op: Op, options: Options) -> Operation:
    """What an operation of the space computes: the user's own definition, if there is one."""
    if found := custom_op(op.name, options.ops):
        if op.kind in ("identity", "zero"):
            raise NetworkError(
                f"the operation {op.name!r} is your own, but the space gives it the kind {op.kind!r}, so networks that "
                f"differ in it would count as one; expected plain {op.name!r} in the space, or no definition of it"
            )
        return found
    if op.kind != "opaque":
        return op
    if op.name not in _BARE_KINDS:
        raise NetworkError(
            f"the operation {op.name!r} is only a label, so it cannot be built; expected a name such as "
            "'nor_conv_3x3', an Op with a kind, or one given to register_op"
        )
    return _BARE_KINDS[op.name]


def _unit(stacker: Stacker, style: Style, outputs: int, kernel: int, stride: int, dilation: int = 0) -> Stacker:
    """A convolution with its batch norm and activation. With a `dilation`, it is depthwise and then pointwise."""
    if style.activate_first:
        stacker.then(layers.activation, style.activation)
    if dilation:
        channels = stacker.shape[0]
        stacker.then(layers.conv, channels, kernel, stride, dilation, channels).then(layers.conv, outputs)
    else:
        stacker.then(layers.conv, outputs, kernel, stride)
    stacker.then(layers.batch_norm)
    return stacker if style.activate_first else stacker.then(layers.activation, style.activation)


@lru_cache(4096)
def conv_unit(shape: Shape, outputs: int, kernel: int, stride: int, style: Style) -> Stack:
    name = "dense" if layers.is_flat(shape) else f"conv_{kernel}x{kernel}"
    return _unit(Stacker(shape), style, outputs, kernel, stride).done(_strided_name(name, stride))


def _strided_name(name: str, stride: int) -> str:
    return name if stride == 1 else f"{name}_stride_{stride}"


@lru_cache(16384)
def operation(
    shape: Shape, op: Operation, outputs: int, stride: int, style: Style, squeeze: bool = False
) -> Part | None:
    """None is the identity. The skeleton deals with `zero`, and asks no weightless kind for other channels."""
    if isinstance(op, CustomOp):
        return op.layer(shape, outputs, stride)
    kind, kernel = op.kind, op.kernel
    if kind in _NEED_IMAGES and layers.is_flat(shape):
        raise NetworkError(
            f"the operation {op.name!r} gets {shape[0]} plain features; expected an input of [channels, height, "
            "width], and no dense layer before it"
        )
    if kind in _NEED_IMAGES and not kernel:
        raise NetworkError(f"the operation {op.name!r} has a kernel of size 0; expected 1 or more")
    if kind in ("max_pool", "avg_pool"):
        return layers.pool(shape, kind[:3].title(), kernel, stride)
    if kind in WEIGHTLESS:
        stacker = Stacker(shape).then(layers.shrink, "Avg", stride)
        if kind in ("relu", "batch_norm"):
            stacker.then(layers.activation if kind == "relu" else layers.batch_norm)
        return stacker.simplest()
    if kind == "mbconv":
        return _inverted_residual(shape, op, outputs, stride, style.activation, squeeze)
    if op.name.endswith("-bn-relu"):
        style = style._replace(activate_first=False)
    inner, stacker = max(round(outputs * op.ratio), 1), Stacker(shape)
    if kind == "sep_conv":
        _unit(_unit(stacker, style, shape[0], kernel, stride, 1), style, inner, kernel, 1, 1)
    elif kind == "dil_conv":
        _unit(stacker, style, inner, kernel, stride, 2)
    elif inner == outputs:
        return conv_unit(shape, outputs, kernel if kind == "conv" else 1, stride, style)
    else:
        _unit(stacker, style, inner, kernel if kind == "conv" else 1, stride)
    if inner != outputs:
        _unit(stacker, style, outputs, 1, 1)
    return stacker.done(_strided_name(f"{kind}_{kernel}x{kernel}", stride))


def _inverted_residual(shape: Shape, op: Op, outputs: int, stride: int, activation: str, squeeze: bool) -> Part:
    """MobileNetV2's block, with EfficientNet's squeeze-and-excitation if asked."""
    inner, body = max(round(shape[0] * op.ratio), 1), Stacker(shape)
    if inner != shape[0]:
        _unit(body, Style(activation, False), inner, 1, 1)
    body.then(layers.conv, inner, op.kernel, stride, groups=inner).then(layers.batch_norm)
    body.then(layers.activation, activation)
    if squeeze:
        body.then(_squeeze_excite, max(shape[0] // 4, 1), activation)
    body.then(layers.conv, outputs).then(layers.batch_norm)
    if stride > 1 or outputs != shape[0]:
        return body.done(_strided_name(f"mbconv_{op.kernel}x{op.kernel}", stride))
    wiring = Wiring("x")
    wiring.let("x", Combine.of("sum", ["x", wiring.call("body", body.done(), "x")]))
    return wiring.done(f"InvertedResidual{op.kernel}x{op.kernel}", shape)


def _squeeze_excite(shape: Shape, squeezed: int, activation: str) -> Block:
    gate = Stacker(shape).then(layers.global_pool).then(layers.conv, squeezed, bias=True)
    gate.then(layers.activation, activation).then(layers.conv, shape[0], bias=True).then(layers.activation, "sigmoid")
    wiring = Wiring("x")
    wiring.let("x", Combine("product", ["x", wiring.call("gate", gate.done(), "x")]))
    return wiring.done("SqueezeExcite", shape)


@lru_cache(1024)
def factorized_reduction(shape: Shape, outputs: int, activation: str) -> Block:
    """Halves the image with two strided 1x1 convolutions, a pixel apart, which each give half of the channels."""
    wiring, result = Wiring("x"), layers.strided(shape, outputs, 2)
    wiring.let("x", wiring.call("activation", layers.activation(shape, activation), "x"))
    halves = [wiring.call("even", layers.conv(shape, outputs - outputs // 2, 1, 2), "x")]
    if outputs > 1:
        odd = Stacker(shape).then(layers.shift).then(layers.conv, outputs // 2, 1, 2)
        halves.append(wiring.call("odd", odd.done(), "x"))
    wiring.let("x", wiring.call("norm", layers.batch_norm(result), Combine.of("concat", halves)))
    return wiring.done("FactorizedReduction", result)


def stem(options: Options, channels: int | None, activate: bool) -> Stack:
    """Without `channels`, only the standardising of the input, if that."""
    activation = options.activation if activate else None
    return _stem(options.input_shape, options.normalize, channels, options.stem_stride, activation)


@lru_cache(1024)
def _stem(shape: Shape, normalize: bool, channels: int | None, stride: int, activation: str | None) -> Stack:
    stacker = Stacker(shape)
    if normalize:
        stacker.then(layers.standardize)
    if channels:
        # The window is at least as wide as the stride, so that no pixel is passed over.
        stacker.then(layers.conv, channels, max(3, stride | 1), stride).then(layers.batch_norm)
        if activation:
            stacker.then(layers.activation, activation)
    return stacker.done()


@lru_cache(1024)
def head(shape: Shape, classes: int, dropout: float, activation: str | None = None) -> Stack:
    stacker = Stacker(shape)
    if activation:
        stacker.then(layers.batch_norm).then(layers.activation, activation)
    stacker.then(layers.global_pool).then(layers.flatten).then(layers.dropout, dropout)
    return stacker.then(layers.linear, classes).done()
