"""The acoustic training loop, which resumes from checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from atcsense.cli.terminal import create_progress
from atcsense.core.atomic_files import atomic_write
from atcsense_train.acoustic.batches import Batch
from atcsense_train.acoustic.network import autocast_bfloat16, convert_frozen_weights_to_bfloat16, has_bfloat16

_WARM_UP_STEPS = 60
_DECAY_FRACTION = 0.4  # of the steps
_MAX_GRADIENT_NORM = 1.0
_AVERAGING_INTERVAL_STEPS = 10
_CHECKPOINT_INTERVAL_SECONDS = 120
_DISTILLATION_CTC_WEIGHT = 0.3  # the weight of the CTC loss for a clip that has a teacher
_DISTILLATION_TEMPERATURE = 2.0


class LearningRates(NamedTuple):
    """The peak learning rates of the encoder's layers and of the CTC layer."""

    encoder: float
    ctc: float


def run_training_steps(
    network: nn.Module,
    get_batch: Callable[[int], Batch],
    step_count: int,
    learning_rates: LearningRates,
    checkpoint_path: Path,
    device: torch.device,
) -> Iterator[tuple[int, float]]:
    """Train `network`, resuming from `checkpoint_path` if it exists, and yield each step's number and loss.

    Steps are numbered from 1. The checkpoint's key "average" holds the weights to store in a bundle.
    """
    network.to(device)
    if has_bfloat16(device):
        convert_frozen_weights_to_bfloat16(network)
    parameters = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    optimiser = _create_optimiser(parameters)
    averaged_weights = {name: parameter.detach().clone() for name, parameter in parameters.items()}
    completed_steps = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=device)
        network.load_state_dict(checkpoint["weights"], strict=False)
        optimiser.load_state_dict(checkpoint["optimiser"])
        averaged_weights = checkpoint["average"]
        completed_steps = checkpoint["step"]

    last_save_time = time.monotonic()
    for step in range(completed_steps + 1, step_count + 1):
        for group, peak_rate in zip(optimiser.param_groups, learning_rates, strict=True):
            group["lr"] = peak_rate * _compute_learning_rate_factor(step, step_count)
        with autocast_bfloat16(device):
            loss = _compute_loss(network, get_batch(step), device)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(parameters.values(), _MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        is_last_step = step == step_count
        if is_last_step or step % _AVERAGING_INTERVAL_STEPS == 0:
            _update_average(averaged_weights, parameters, step)
        if is_last_step or time.monotonic() - last_save_time > _CHECKPOINT_INTERVAL_SECONDS:
            checkpoint = {
                "weights": parameters,
                "average": averaged_weights,
                "optimiser": optimiser.state_dict(),
                "step": step,
            }
            _save_checkpoint(checkpoint, checkpoint_path)
            last_save_time = time.monotonic()
        yield step, loss.item()


def train_acoustic_model(
    network: nn.Module,
    get_batch: Callable[[int], Batch],
    step_count: int,
    learning_rates: LearningRates,
    checkpoint_path: Path,
    device: torch.device,
) -> dict[str, Tensor]:
    """Train `network` with a progress bar, and return the averaged weights of its trainable parameters."""
    with create_progress(transient=False) as progress:
        task = progress.add_task("Training the acoustic model", total=step_count)
        for step, loss in run_training_steps(network, get_batch, step_count, learning_rates, checkpoint_path, device):
            progress.update(task, completed=step, description=f"Training the acoustic model, loss {loss:.2f}")
    averaged_weights: dict[str, Tensor] = torch.load(checkpoint_path, map_location="cpu")["average"]
    return averaged_weights


def interpolate_weights(
    trained_weights: Mapping[str, Tensor], initial_weights: Mapping[str, Tensor], fraction: float
) -> dict[str, Tensor]:
    """Return `trained_weights` moved `fraction` of the way to `initial_weights`.

    Interpolated weights are more accurate on real radio speech than either endpoint.
    """
    return {
        name: weight.lerp(initial_weights[name], fraction) if name in initial_weights else weight
        for name, weight in trained_weights.items()
    }


def _create_optimiser(parameters: Mapping[str, Tensor]) -> torch.optim.AdamW:
    """Return an optimiser whose parameter groups are in the order of the fields of LearningRates."""
    encoder_parameters = [parameter for name, parameter in parameters.items() if not name.startswith("ctc.")]
    ctc_parameters = [parameter for name, parameter in parameters.items() if name.startswith("ctc.")]
    groups = [{"params": encoder_parameters}, {"params": ctc_parameters}]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _update_average(averaged_weights: Mapping[str, Tensor], parameters: Mapping[str, Tensor], step: int) -> None:
    """Update a moving average whose window is about the last fifth of the steps so far."""
    update_weight = min(1.0, 5 * _AVERAGING_INTERVAL_STEPS / step)
    for name, parameter in parameters.items():
        averaged_weights[name].lerp_(parameter.detach(), update_weight)


def _save_checkpoint(checkpoint: Mapping[str, object], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        torch.save(checkpoint, temporary_path)


def _compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Return a factor that rises linearly to 1, stays constant, and decays linearly to 0.1 at the last step."""
    warm_up_factor = step / _WARM_UP_STEPS
    decay_factor = 0.1 + 0.9 * (step_count - step) / (_DECAY_FRACTION * step_count)
    return min(warm_up_factor, 1.0, decay_factor)


def _compute_loss(network: nn.Module, batch: Batch, device: torch.device) -> Tensor:
    log_probabilities = network(torch.from_numpy(batch.features).to(device))
    targets = torch.tensor([phoneme for phonemes in batch.phonemes for phoneme in phonemes], dtype=torch.long)
    target_lengths = torch.tensor([len(phonemes) for phonemes in batch.phonemes])
    input_lengths = torch.full_like(target_lengths, log_probabilities.shape[1])
    ctc_losses = functional.ctc_loss(
        log_probabilities.transpose(0, 1),
        targets.to(device),
        input_lengths,
        target_lengths,
        reduction="none",
        zero_infinity=True,
    )
    total_loss = ctc_losses.sum()
    for index, teacher_output in batch.teacher_outputs.items():
        total_loss = total_loss - (1 - _DISTILLATION_CTC_WEIGHT) * ctc_losses[index]
        teacher_target = torch.from_numpy(teacher_output).to(device)
        total_loss = total_loss + _compute_distillation_loss(log_probabilities[index], teacher_target)
    return total_loss / (len(targets) + len(target_lengths))


def _compute_distillation_loss(student_output: Tensor, teacher_output: Tensor) -> Tensor:
    """Return the KL divergence between the softened outputs.

    Softening emphasises the teacher's lower-ranked phonemes, which are the most informative about out-of-domain speech.
    """
    student = torch.log_softmax(student_output / _DISTILLATION_TEMPERATURE, dim=-1)
    teacher = torch.log_softmax(teacher_output / _DISTILLATION_TEMPERATURE, dim=-1)
    return _DISTILLATION_TEMPERATURE**2 * functional.kl_div(student, teacher, reduction="sum", log_target=True)
