"""How the built-in trainer trains."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from archscout._validation import one_of
from archscout.errors import NetworkError, shown
from archscout.networks.options import among, below, checks_of, whole

_USUAL = {
    "sgd": {"lr": 0.1, "weight_decay": 5e-4},
    "adamw": {"lr": 3e-3, "weight_decay": 0.05},
    "adam": {"lr": 3e-3, "weight_decay": 0.0},
}


def _augmentations(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, bool):
        return Recipe.augment if value else ()
    kinds = [value] if isinstance(value, str) else value
    if not isinstance(kinds, list | tuple):
        raise NetworkError(f'{name} is {shown(value)}; expected a list such as ["shift", "flip"], or false')
    return tuple(one_of("augmentation", kind, ("shift", "flip"), NetworkError) for kind in kinds)


@dataclass(frozen=True)
class Recipe:
    """Each field is an option of the trainer, and may be a part of the space instead."""

    epochs: Annotated[int, whole(1, 10**6)] = 10
    batch_size: Annotated[int, whole(2, 10**6)] = 128
    optimizer: Annotated[str, among(_USUAL)] = "sgd"
    lr: Annotated[float | None, below(1000)] = None
    weight_decay: Annotated[float | None, below(1000)] = None
    momentum: Annotated[float, below(1)] = 0.9
    label_smoothing: Annotated[float, below(1)] = 0.0
    augment: Annotated[tuple[str, ...], _augmentations] = ("shift",)
    """A mirror image of a digit or a letter is another class, so "flip" must be asked for."""

    def completed(self) -> Recipe:
        """With the optimizer's usual learning rate and weight decay where none is given."""
        missing: dict[str, Any] = {n: value for n, value in _USUAL[self.optimizer].items() if getattr(self, n) is None}
        return replace(self, **missing)


RECIPE = checks_of(Recipe)
