"""What a practitioner expects of a parameter, from its name and its values.

This file says where good values usually lie. How far to trust that is learned, and is in priors.toml.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from archscout._arrays import Array
from archscout.spaces.parts import Variable

_GRID = np.linspace(0, 1, 65)
"""The positions in a range at which an expectation is tabulated."""
_FINE_FROM = 8
"""Among this many ordered numbers of unknown meaning, the best is unlikely to be at an end."""
_MARGIN = 0.2
"""People set a range round the value that they expect, so a peak is not looked for in this share at either end."""
_POSITION_TOLERANCE = 0.25
"""The share of a range within which a value counts as near to a stated one."""
_MOST = (math.inf, math.inf)
_LEAST = (0.0, 0.0)
_SHORT = (1e-9, 1e-9)
"""A peak as near the low end as `_MARGIN` allows: little, but some."""


@dataclass(frozen=True)
class NumberRole:
    """Numbers that are named by `words`, lie `within` two bounds and go down as far as `reaching`.

    Attributes:
        usual: The interval of good values. Where it is outside the parameter's range, the nearer end is best.
        tolerance: How far outside that a value may be, on the `scale`, before it is clearly worse.
        scale: "complement" is the log of one minus the value.
    """

    name: str
    words: str
    usual: tuple[float, float]
    tolerance: float = 1.5
    scale: Literal["log", "linear", "complement"] = "log"
    within: tuple[float, float] = (0.0, math.inf)
    reaching: float = math.inf

    def accepts(self, numbers: Array) -> bool:
        return bool(self.within[0] <= numbers.min() <= self.reaching and numbers.max() <= self.within[1])

    def preference(self, numbers: Array) -> Array:
        """0 for a usual value, and falling ever more slowly outside, since the expectation may be wrong."""
        values, usual = numbers, np.array(self.usual)
        if self.scale == "complement":
            values, usual = 1 - values, 1 - usual[::-1]
        usual = usual.clip(values.min(), values.max())
        if self.scale != "linear":
            in_place_of_zero = 0.0 if values.min() > 0 else values[values > 0].min() / 2
            values, usual = np.log(values + in_place_of_zero), np.log(usual + in_place_of_zero)
        if self.usual[0] > 0 and self.usual[1] < math.inf:
            margin = _MARGIN * np.ptp(values)
            usual = usual.clip(values.min() + margin, values.max() - margin)
        return _falling(values - values.clip(*usual), self.tolerance)


_FRACTION = (0.0, 1.0)
_RATE = "(lr|learning_?rate|learn_rate)(?!_(gamma|factor|mult|scale|ratio))|step_size|eta"
# The first that fits decides, so "warmup_epochs" comes before "epochs", and "lr_decay" before "lr".
_NAMED_NUMBERS = (
    NumberRole("momentum", "one_minus_(momentum|beta_?1)", (0.05, 0.1), within=_FRACTION),
    NumberRole("momentum", "one_minus_beta_?2", (1e-3, 0.02), 3, within=_FRACTION),
    NumberRole("momentum", "momentum|beta_?1|gae(_lambda)?", (0.9, 0.95), scale="complement", within=_FRACTION),
    NumberRole("momentum", "beta_?2", (0.98, 0.999), scale="complement", within=_FRACTION),
    NumberRole("discount", "gamma|discount", (0.98, 0.995), scale="complement", within=(0.5, 1.0)),
    NumberRole("clipping", "clip_(range|eps|ratio|param|coef)|cliprange", (0.1, 0.3), 0.2, "linear", _FRACTION),
    NumberRole("clipping", "grad(ient)?_(norm|clip)|clip_(grad|norm)|clipnorm", (0.5, 5.0), 2),
    NumberRole("warm-up", "warm_?up|peak_epoch", _SHORT, 3),
    NumberRole("regulariser", "weight_?decay|wd|wdecay|ent_coef|entropy", (0, 1e-4), 3),
    NumberRole("regulariser", "l[12]|alpha|lambda|reg|regulari[sz](er|ation)", (0, 1e-4), 3, reaching=9e-3),
    NumberRole("decay", "decay", _LEAST, 3, within=(0.0, 0.1)),
    # A range that leaves out Adam's rates is for plain SGD or for boosting.
    NumberRole("rate", _RATE, (0.05, 0.1), 2, within=(9e-3, math.inf), reaching=0.1),
    NumberRole("rate", _RATE, (1e-3, 1e-2), 2, reaching=0.1),
    NumberRole("dropout", "keep_prob|survival", (0.9, math.inf), 0.3, "linear", _FRACTION),
    NumberRole(
        "dropout", "drop(out|path|connect)?|pdrop|stochastic_depth|smoothing", (0, 0.1), 0.3, "linear", _FRACTION
    ),
    NumberRole("epsilon", "eps|epsilon", (0, 1e-6), 6, reaching=1e-4),
    NumberRole("batch", "(mini)?batch|bs|bsz|accum(ulate|ulation)?", _LEAST, 2, within=(1.0, math.inf)),
    NumberRole("reduction", "stride|patch|pool_size|reduction|sparsity|prun(e|ing)", _LEAST),
    NumberRole("length", "epoch|iter(ation)?|(train|training|max|num|total)_step|estimator|tree|round", _MOST),
    NumberRole("precision", "bit|bitwidth|precision", _MOST, 0.7),
    NumberRole(
        "width",
        "width|wide|widen|unit|neuron|hid(den)?(?!_layer)|channel|filter(?!_size)|plane|feature|emb(d|ed|edding)?|"
        "dim(ension)?|d_(model|ff|state)|(ffn|mlp|fc|dense)(?!_stack|_layer|_depth|_block)|intermediate|layer_size|"
        "growth|rank|lora_r",
        _MOST,
    ),
    NumberRole("depth", "depth|layer|block|conv|stack|cell|stage|repeat", _MOST, within=(0.0, 256.0)),
    NumberRole(
        "extent",
        "head|expert|kernel|ks|expan(d|sion)|resolution|(filter|image|img|input)_size|seq_len(gth)?|multiplier",
        _MOST,
    ),
)
_UNINFORMATIVE = (
    "seed|fold|id|index|worker|patience|freeze|frozen|group|dilation|decay|power|end|final|min|interval|"
    "freq(uency)?|every|milestone|neighbou?r"
)
"""Such a word changes what a name means, as in "min_lr", or says that larger is not better."""
# The roles that values alone suggest. Small numbers that vary by ratios are rates or regularisers.
_SCALE = NumberRole("scale", "", (1e-5, 1e-2), 3, reaching=1e-2)
_SHARE = NumberRole("share", "", (0, 0.1), 0.3, "linear", (0.0, 0.8), reaching=9e-3)
_COUNT = NumberRole("count", "", _MOST)
_LAYER_SIZE = NumberRole("layer-size", "", _MOST)
_HELPFUL = (
    "(batch|layer)?_?norm|bn|normali[sz](e|ation)|residual|skip|shortcut|se|squeeze|attention|bidirectional|bias|"
    "aug(ment|mentation)?|pretrained|nesterov|ema"
)
"""Things that are usually better switched on."""
_OFF = frozenset({"none", "no", "off", "false"})
_GENERIC = re.compile("|rate|ratio|p|prob|probability|value|size|n|num|count")
"""A part with such a name takes its meaning from the name above it, as in "dropout.rate"."""


def _worth(*tiers: tuple[float, str]) -> dict[str, float]:
    return {name: worth for worth, names in tiers for name in names.split()}


_NAMED_VALUES: Mapping[str, Mapping[str, float]] = {
    "optimiser": _worth(
        (1.0, "adam adamw nadam radam muon"),
        (0.6, "rmsprop adamax adafactor lamb lion"),
        (0.3, "momentum nesterov"),
        (0.0, "sgd adagrad adadelta"),
    ),
    "activation": _worth(
        (1.0, "relu leakyrelu lrelu prelu gelu silu swish hswish hardswish mish swiglu geglu"),
        (0.7, "elu selu celu"),
        (0.3, "tanh softplus softsign"),
        (0.0, "sigmoid logistic linear identity none"),
    ),
    "schedule": _worth(
        (1.0, "cosine cos cosineannealing cosineannealinglr onecycle onecyclelr"),
        (0.8, "linear"),
        (0.5, "step steplr multistep plateau exponential"),
        (0.0, "const constant fixed none"),
    ),
    "normalisation": _worth(
        (1.0, "batchnorm batch bn"), (0.8, "layernorm layer ln groupnorm group gn rmsnorm"), (0.0, "none identity")
    ),
    "recurrence": _worth((1.0, "lstm gru"), (0.0, "rnn simplernn")),
    "precision": _worth(
        (1.0, "fp32 float32 fp16 float16 bf16 bfloat16"), (0.8, "int8 uint8 fp8"), (0.3, "int4 fp4 nf4"), (0.0, "int2")
    ),
}
"""The worth of usual values, from 0 to 1. Any other value in the same list gets a half."""
_AMBIGUOUS = frozenset({"none", "identity", "linear", "step", "exponential", "layer", "group", "sigmoid", "momentum"})
"""These values have other uses too, so they tell of a role only beside one that has not."""

SIZES = frozenset({"width", "depth", "extent", "precision", "count", "layer-size", "operation"})
"""The roles whose preferred values make a network larger."""
_NUMBER_ROLES = [role.name for role in (*_NAMED_NUMBERS, _SCALE, _SHARE, _COUNT, _LAYER_SIZE)]
ROLES = tuple(dict.fromkeys([*_NUMBER_ROLES, *_NAMED_VALUES, "switch", "operation", "number"]))


@dataclass(frozen=True, eq=False)
class Expectation:
    """A variable's role, and how good each of its values is expected to be, on no particular scale."""

    role: str
    preferences: Array
    """For each level, or for evenly spaced positions in a range."""

    def at(self, variable: Variable) -> Array:
        if variable.ordered:
            return np.interp(variable.value, np.linspace(0, 1, len(self.preferences)), self.preferences)
        return self.preferences[variable.value.astype(np.intp)]


def expectation(variable: Variable, in_chain: bool = False) -> Expectation:
    """By its name if that is a usual one and the values suit it, and else by the values alone."""
    words, numbers = _words(variable.name), numbers_of(variable)
    if set(map(repr, variable.levels)) in ({"False", "True"}, {"0", "1"}) and _mentions(words, _HELPFUL):
        return Expectation("switch", np.array(variable.levels, float))
    if numbers is None or not np.ptp(numbers):
        return _of_labels(variable, words)
    if role := _named_role(words, numbers) or _unnamed_role(variable, words, numbers, in_chain):
        return Expectation(role.name, role.preference(numbers))
    is_fine = variable.ordered and len(numbers) >= _FINE_FROM
    return Expectation("number", _falling(np.linspace(-0.5, 0.5, len(numbers)), 0.5) * is_fine)


def stated(variable: Variable) -> Expectation | None:
    """The preference for the usual value that the user gave, if there is one."""
    if variable.usual is None:
        return None
    if not variable.ordered:
        return Expectation("stated", (np.arange(len(variable.levels)) == variable.usual) * 1.0)
    positions = np.linspace(0, 1, len(variable.levels)) if variable.levels else _GRID
    return Expectation("stated", _falling(positions - variable.usual, _POSITION_TOLERANCE))


def _falling(gap: Array, tolerance: float) -> Array:
    return -np.log1p(np.square(gap / tolerance))


def _words(name: str) -> str:
    """The last part of a dotted name, in lower case with underscores between its words, and without numbering."""
    found = ""
    for part in reversed(name.split(".")):
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", "_", part).lower()
        words = "_".join(re.findall(r"l[12](?![a-z\d])|beta_?[12]|[a-z]+", spaced))
        found = f"{words}_{found}".strip("_")
        if not _GENERIC.fullmatch(words):
            break
    return found


def _as_word(pattern: str) -> str:
    """It allows for plurals, and for names that are run together, such as "numlayers" and "hiddensize"."""
    return f"(^|_)(n|num)?({pattern})(s|size|rate|dim)?($|_)"


def _mentions(words: str, pattern: str) -> bool:
    return bool(re.search(_as_word(pattern), words))


def numbers_of(variable: Variable) -> Array | None:
    """Its levels, or evenly spaced values of its range; None unless they are numbers."""
    if variable.scale:
        return variable.scale.at(_GRID)
    if variable.levels and all(type(level) in (int, float) and abs(level) < 1e38 for level in variable.levels):
        return np.array(variable.levels, float)
    return None


def _named_role(words: str, numbers: Array) -> NumberRole | None:
    # In "lr_l1" or "dropout_l2" the ending numbers a layer.
    words = re.sub("_l[12]$", "", words) if not _mentions(words, "lambda|reg|alpha") else words
    for role in _NAMED_NUMBERS:
        if role.name == "depth" and numbers.max() < 1:
            continue  # A chain that is named "layers" passes that name on to a fraction in its layers.
        if _mentions(words, role.words) and role.accepts(numbers):
            others = re.sub(_as_word(role.words), "_", words)
            return None if _mentions(others, _UNINFORMATIVE) else role
    return None


def _unnamed_role(variable: Variable, words: str, numbers: Array, in_chain: bool) -> NumberRole | None:
    if numbers.min() < 0 or _mentions(words, _UNINFORMATIVE):
        return None
    if variable.scale.whole if variable.scale else (numbers % 1 == 0).all():
        if not variable.ordered:
            return None  # Unordered whole numbers may be mere labels.
        return _LAYER_SIZE if in_chain else _COUNT
    by_ratios = variable.scale.log if variable.scale else 0 < 3 * numbers.min() <= numbers.max()
    if by_ratios and _SCALE.accepts(numbers):
        return _SCALE
    if _SHARE.accepts(numbers):
        return _SHARE
    return _LAYER_SIZE if in_chain and variable.ordered else None


def _of_labels(variable: Variable, words: str) -> Expectation:
    if any(op.capacity for op in variable.ops):
        return Expectation("operation", np.sqrt([op.capacity for op in variable.ops]))
    names = [_spelling(level) for level in variable.levels]
    for role, worth in _NAMED_VALUES.items():
        known = set(names) & set(worth)
        if len(known) >= 2 and known - _AMBIGUOUS:
            return Expectation(role, np.array([worth.get(name, 0.5) for name in names]))
    if _OFF & set(names) and _mentions(words, _HELPFUL):
        return Expectation("switch", np.array([name not in _OFF for name in names], float))
    return Expectation("choice", np.zeros(max(len(names), 1)))


def _spelling(level: object) -> str:
    """In lower case and without punctuation. Digits count only in a number's type, so "ReLU6" is "relu"."""
    name = re.sub(r"[^a-z\d]", "", str(level).lower())
    return name if name in _NAMED_VALUES["precision"] else re.sub(r"\d", "", name)
