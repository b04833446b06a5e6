"""archscout's search as an Optuna sampler."""

from archscout.extras import require

require("optuna", "optuna")

from archscout.optuna.sampler import ArchscoutSampler  # noqa: E402

__all__ = ["ArchscoutSampler"]
