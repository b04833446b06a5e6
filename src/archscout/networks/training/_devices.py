"""Keeping to the GPU that the user named, in workers to which other GPUs were dealt."""

import os
from typing import NamedTuple

from archscout.errors import NetworkError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class NamedGpu(NamedTuple):
    """What a name such as "cuda:1" meant in the process where it was given."""

    number: int
    visible: str | None
    uuid: str | None

    def claim(self) -> None:
        """Make the name mean the same here. CUDA reads which GPUs are visible only once, so this may come too late."""
        if not in_worker():
            return
        if self.visible is None:
            os.environ.pop(_VISIBLE, None)
        else:
            os.environ[_VISIBLE] = self.visible
        if _uuid(self.number) != self.uuid:
            raise NetworkError(
                f"a worker cannot reach the GPU 'cuda:{self.number}', since it is on another machine or an import has "
                f"started CUDA already; expected device 'cuda', with {_VISIBLE} to choose among this machine's GPUs"
            )


def in_worker() -> bool:
    return "ARCHSCOUT_WORKER" in os.environ


def named_gpu(name: str | None) -> NamedGpu | None:
    """None where the choice of a GPU is left open."""
    import torch

    device = torch.device(name or "cpu")
    if device.type != "cuda" or device.index is None:
        return None
    return NamedGpu(device.index, os.environ.get(_VISIBLE), _uuid(device.index))


def _uuid(number: int) -> str | None:
    """None where there is no such GPU."""
    import torch

    try:
        return str(torch.cuda.get_device_properties(number).uuid)
    except RuntimeError, AssertionError:
        return None
