"""The training loop of the small text networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_WARM_UP_STEPS = 50
_WEIGHT_DECAY = 0.02
_MAX_GRADIENT_NORM = 1.0


def minimise_losses(model: nn.Module, losses: Iterable[Tensor], step_count: int, peak_learning_rate: float) -> None:
    """Take one optimiser step for each of `losses`, and leave `model` in evaluation mode.

    `losses` must be lazy, so that each loss is computed with the weights of its step.
    """
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    model.train()
    for step, loss in enumerate(losses):
        warm_up_factor = (step + 1) / _WARM_UP_STEPS
        decay_factor = 1.6 * (1 - step / step_count)
        optimiser.param_groups[0]["lr"] = peak_learning_rate * min(warm_up_factor, 1, decay_factor)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
    model.eval()
