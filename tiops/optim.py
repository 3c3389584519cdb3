"""Optimisers over trees of tensors, clipping by the global norm, and schedules for the rate."""

from tiops._optim.clipping import clip_grad_norm, global_norm
from tiops._optim.schedules import cosine_lr, exponential_lr, linear_lr, multi_step_lr, one_cycle_lr, step_lr, warmup_lr
from tiops._optim.steps import adam, adamw, init_adam, init_sgd, sgd

__all__ = [
    "adam",
    "adamw",
    "clip_grad_norm",
    "cosine_lr",
    "exponential_lr",
    "global_norm",
    "init_adam",
    "init_sgd",
    "linear_lr",
    "multi_step_lr",
    "one_cycle_lr",
    "sgd",
    "step_lr",
    "warmup_lr",
]
