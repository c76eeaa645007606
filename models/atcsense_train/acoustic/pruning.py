"""Prunes the encoder to the feed-forward units and attention heads that radio speech uses.

Whisper was trained on any sound in a hundred languages, and most of its units never activate on narrowband speech.
Units are ranked by the change in output that their removal causes, relative to their compute cost. Each pruned block's
output projection is then refitted by least squares, so that the retained units compensate for the removed ones.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from atcsense.bundle.acoustic_graph import ATTENTION_HEAD_SIZE
from atcsense.bundle.tuned_layers import KEPT_ROWS_SUFFIX, Tensors
from atcsense.core.types import Floats
from atcsense_train.acoustic.network import AcousticNetwork, EncoderLayer, autocast_bfloat16, convert_to_arrays

_CPU = torch.device("cpu")
_HEAD_COST = 230  # in feed-forward units, measured on clips of a few seconds
_UNIT_COUNT_MULTIPLE = 32  # the block size of the matrix kernels
_RIDGE_FACTOR = 0.02


@dataclass(frozen=True)
class _Block:
    """One residual block of a layer: its attention or its feed-forward network."""

    layer: EncoderLayer
    layer_name: str
    is_attention: bool

    @property
    def input_projections(self) -> dict[str, nn.Linear]:
        if not self.is_attention:
            return {"fc1": self.layer.fc1}
        attention = self.layer.self_attn
        return {
            "self_attn.q_proj": attention.q_proj,
            "self_attn.k_proj": attention.k_proj,
            "self_attn.v_proj": attention.v_proj,
        }

    @property
    def output_projection(self) -> nn.Linear:
        return self.layer.self_attn.out_proj if self.is_attention else self.layer.fc2

    @property
    def output_projection_name(self) -> str:
        return "self_attn.out_proj" if self.is_attention else "fc2"

    @property
    def group_size(self) -> int:
        """The number of columns that are retained or removed together."""
        return ATTENTION_HEAD_SIZE if self.is_attention else 1

    def compute_activations(self, frames: Tensor) -> Tensor:
        if self.is_attention:
            return self.layer.compute_attention(frames)
        return self.layer.compute_feed_forward(frames)

    def compute_outputs(self, batches: Iterable[Tensor]) -> list[Tensor]:
        with autocast_bfloat16(_CPU):
            return [frames + self.output_projection(self.compute_activations(frames)) for frames in batches]


def prune_encoder(
    trunk_weights: Mapping[str, Tensor],
    tuned_weights: Mapping[str, Tensor],
    compute_fraction: float,
    calibration_features: Sequence[Floats],
) -> Tensors:
    """Return the tensors that a bundle must store for the tuned network, pruned to `compute_fraction` of its cost."""
    phoneme_count = len(tuned_weights["ctc.bias"])
    network = AcousticNetwork({**trunk_weights, **tuned_weights}, frozen_layer_count=0, phoneme_count=phoneme_count)
    network.requires_grad_(False)
    importances = _compute_importances(network, calibration_features)
    pruning_tensors = _prune_network(network, importances, compute_fraction, calibration_features)
    pruned_tuned_weights = {name: weight for name, weight in network.state_dict().items() if name in tuned_weights}
    return convert_to_arrays(pruning_tensors | pruned_tuned_weights)


def _compute_importances(network: AcousticNetwork, batches: Iterable[Floats]) -> list[Tensor]:
    """Return the Fisher information of each block's units or heads: the cost of replacing each with its mean."""
    blocks = list(_iterate_blocks(network))
    block_activations: list[Tensor] = []

    def record_activations(_: nn.Module, inputs: tuple[Any, ...]) -> None:
        activations = inputs[0]
        if not activations.requires_grad:
            activations.requires_grad_()
        block_activations.append(activations)

    hooks = [block.output_projection.register_forward_pre_hook(record_activations) for block in blocks]
    importances = [torch.zeros(block.output_projection.in_features // block.group_size) for block in blocks]
    for features in batches:
        block_activations.clear()
        with autocast_bfloat16(_CPU):
            log_probabilities = network(torch.from_numpy(features)).flatten(0, 1)
        sampled_labels = torch.multinomial(log_probabilities.detach().exp(), 1)
        log_likelihood = log_probabilities.gather(1, sampled_labels).sum()
        block_gradients = torch.autograd.grad(log_likelihood, block_activations)
        for importance, activations, gradients in zip(importances, block_activations, block_gradients, strict=True):
            frame_activations = activations.detach().flatten(0, 1).float()
            column_effects = (frame_activations - frame_activations.mean(0)) * gradients.flatten(0, 1)
            group_effects = column_effects.reshape(len(column_effects), len(importance), -1).sum(2)
            importance += group_effects.square().sum(0)
    for hook in hooks:
        hook.remove()
    return importances


@torch.no_grad()
def _prune_network(
    network: AcousticNetwork, importances: Sequence[Tensor], compute_fraction: float, batches: Iterable[Floats]
) -> dict[str, Tensor]:
    """Prune `network` in place. Return each pruned block's retained indices and refitted output projection."""
    blocks = list(_iterate_blocks(network))
    pruning_tensors: dict[str, Tensor] = {}
    with autocast_bfloat16(_CPU):
        unpruned_frames = [network.embed_features(torch.from_numpy(features)).float() for features in batches]
    pruned_frames = list(unpruned_frames)
    for block, columns in zip(blocks, _select_columns(blocks, importances, compute_fraction), strict=True):
        unpruned_frames = block.compute_outputs(unpruned_frames)
        projection = block.output_projection
        if len(columns) == projection.in_features:  # an unchanged block need not be stored in the bundle
            pruned_frames = block.compute_outputs(pruned_frames)
            continue
        pruned_frames = _prune_block(block, columns, pruned_frames, unpruned_frames)
        for name in block.input_projections:
            pruning_tensors[f"{block.layer_name}.{name}{KEPT_ROWS_SUFFIX}"] = columns.to(torch.int16)
        pruning_tensors[f"{block.layer_name}.{block.output_projection_name}.weight"] = projection.weight
        pruning_tensors[f"{block.layer_name}.{block.output_projection_name}.bias"] = projection.bias
    return pruning_tensors


def _prune_block(block: _Block, columns: Tensor, inputs: Sequence[Tensor], targets: Sequence[Tensor]) -> list[Tensor]:
    """Retain only `columns` of `block`, refit it to map `inputs` to `targets`, and return its new outputs.

    `targets` come from the unpruned network, so the fit also corrects the error from pruning earlier blocks.
    """
    for linear in block.input_projections.values():
        bias = None if linear.bias is None else linear.bias[columns]
        _replace_parameters(linear, linear.weight[columns], bias)
    with autocast_bfloat16(_CPU):
        activations = [block.compute_activations(frames) for frames in inputs]
    projection = block.output_projection
    residuals = (target - frames for target, frames in zip(targets, inputs, strict=True))
    weight, bias = _fit_ridge_regression(activations, residuals, projection.weight[:, columns].float())
    _replace_parameters(projection, weight, bias)
    with autocast_bfloat16(_CPU):
        return [frames + projection(values) for frames, values in zip(inputs, activations, strict=True)]


def _iterate_blocks(network: AcousticNetwork) -> Iterator[_Block]:
    for index, layer in enumerate(network.layers):
        assert isinstance(layer, EncoderLayer)
        yield _Block(layer, f"layers.{index}", is_attention=True)
        yield _Block(layer, f"layers.{index}", is_attention=False)


def _select_columns(
    blocks: Sequence[_Block], importances: Sequence[Tensor], compute_fraction: float
) -> Iterator[Tensor]:
    """Yield the indices of the columns that each block retains, ranking all groups by importance per unit of cost."""
    costs = [
        torch.full_like(importance, _HEAD_COST if block.is_attention else 1)
        for block, importance in zip(blocks, importances, strict=True)
    ]
    priorities, order = (torch.cat(list(importances)) / torch.cat(costs)).sort(descending=True)
    cumulative_costs = torch.cat(costs)[order].cumsum(0)
    min_priority = priorities[cumulative_costs <= compute_fraction * cumulative_costs[-1]][-1]
    for block, importance, cost in zip(blocks, importances, costs, strict=True):
        multiple = 1 if block.is_attention else _UNIT_COUNT_MULTIPLE
        qualifying_count = int((importance / cost >= min_priority).sum())
        group_count = multiple * max(1, round(qualifying_count / multiple))
        groups = importance.topk(min(group_count, len(importance))).indices.sort().values
        yield (groups[:, None] * block.group_size + torch.arange(block.group_size)).flatten()


def _fit_ridge_regression(
    inputs: Iterable[Tensor], targets: Iterable[Tensor], prior_weight: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the weight and bias that best map `inputs` to `targets`, regularised towards `prior_weight`."""
    output_width, input_width = prior_weight.shape
    gram_matrix = torch.zeros(input_width + 1, input_width + 1).double()
    cross_products = torch.zeros(input_width + 1, output_width).double()
    for input_batch, target_batch in zip(inputs, targets, strict=True):
        # The added column of ones fits the bias.
        design_matrix = nn.functional.pad(input_batch.flatten(0, 1).float(), (0, 1), value=1)
        gram_matrix += design_matrix.T @ design_matrix
        cross_products += design_matrix.T @ target_batch.flatten(0, 1)
    penalty = _RIDGE_FACTOR * gram_matrix.diagonal()[:input_width].median()
    gram_matrix.diagonal()[:input_width] += penalty
    cross_products[:input_width] += penalty * prior_weight.T
    solution = torch.linalg.solve(gram_matrix, cross_products).float()
    return solution[:input_width].T.contiguous(), solution[input_width]


def _replace_parameters(linear: nn.Linear, weight: Tensor, bias: Tensor | None) -> None:
    requires_grad = linear.weight.requires_grad
    linear.out_features, linear.in_features = weight.shape
    linear.weight = nn.Parameter(weight, requires_grad)
    if bias is not None:
        linear.bias = nn.Parameter(bias, requires_grad)
