"""Whisper's encoder with a CTC layer. Parameter names match Whisper's checkpoint and the runtime's ONNX graph."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from atcsense.audio.features import MEL_BAND_COUNT
from atcsense.bundle.acoustic_graph import ATTENTION_HEAD_SIZE
from atcsense.bundle.manifest import Trunk
from atcsense.bundle.tuned_layers import EncoderWeights, Tensors


def load_encoder_weights(trunk: Trunk, tuned_arrays: Tensors) -> dict[str, Tensor]:
    """Return the weights of the pretrained encoder `trunk`, with `tuned_arrays` applied to them."""
    return {name: torch.from_numpy(weight) for name, weight in EncoderWeights(trunk, tuned_arrays).items()}


def convert_to_arrays(weights: Mapping[str, Tensor]) -> Tensors:
    """Return `weights` as NumPy arrays."""
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported())
    return bool(torch.cpu._is_avx512_bf16_supported())


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Return a context manager that computes in bfloat16 if `device` supports it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


class _Attention(nn.Module):
    def __init__(self, width: int, attention_width: int) -> None:
        super().__init__()
        self.q_proj = nn.Linear(width, attention_width)
        self.v_proj = nn.Linear(width, attention_width)
        self.k_proj = nn.Linear(width, attention_width, bias=False)
        self.out_proj = nn.Linear(attention_width, width)


class EncoderLayer(nn.Module):
    """A transformer layer: self-attention, then a feed-forward network."""

    def __init__(self, width: int, attention_width: int, feed_forward_width: int) -> None:
        super().__init__()
        self.self_attn = _Attention(width, attention_width)
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, feed_forward_width)
        self.fc2 = nn.Linear(feed_forward_width, width)

    def compute_attention(self, frames: Tensor) -> Tensor:
        """Return the concatenated outputs of the attention heads, before the output projection."""
        normalised = self.self_attn_layer_norm(frames)
        query = _split_heads(self.self_attn.q_proj(normalised))
        key = _split_heads(self.self_attn.k_proj(normalised))
        value = _split_heads(self.self_attn.v_proj(normalised))
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    def compute_feed_forward(self, frames: Tensor) -> Tensor:
        """Return the activations of the feed-forward units, before the output projection."""
        return functional.gelu(self.fc1(self.final_layer_norm(frames)))

    def forward(self, frames: Tensor) -> Tensor:
        """Return the layer's output, which has the shape of `frames`: (batch, frames, width)."""
        frames = frames + self.self_attn.out_proj(self.compute_attention(frames))
        output: Tensor = frames + self.fc2(self.compute_feed_forward(frames))
        return output


class AcousticNetwork(nn.Module):
    """The phoneme recogniser.

    The lower layers are frozen: they were pretrained on real voices, and training on synthetic ones would degrade them.
    """

    def __init__(self, weights: Mapping[str, Tensor], frozen_layer_count: int, phoneme_count: int) -> None:
        """Size the network from `weights` and load them. The CTC layer is random unless `weights` includes it."""
        super().__init__()
        position_count, width = weights["embed_positions.weight"].shape
        layer_count = sum(name.endswith("fc1.weight") for name in weights)
        self.conv1 = nn.Conv1d(MEL_BAND_COUNT, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(position_count, width)
        self.layers = nn.ModuleList(
            EncoderLayer(
                width,
                attention_width=len(weights[f"layers.{index}.self_attn.q_proj.weight"]),
                feed_forward_width=len(weights[f"layers.{index}.fc1.weight"]),
            )
            for index in range(layer_count)
        )
        self.layer_norm = nn.LayerNorm(width)
        self.ctc = nn.Linear(width, phoneme_count)
        self.load_state_dict({**self.ctc.state_dict(prefix="ctc."), **weights})
        for module in (self.conv1, self.conv2, self.embed_positions, *self.layers[:frozen_layer_count]):
            module.requires_grad_(False)

    def unfreeze_output_projections(self) -> None:
        """Make every layer's output projections and norms trainable. These are small enough to store in a bundle."""
        for name, parameter in self.layers.named_parameters():
            if any(module_name in name for module_name in ("out_proj", "fc2", "layer_norm")):
                parameter.requires_grad_()

    def embed_features(self, features: Tensor) -> Tensor:
        """Return the first layer's input: the output of the convolutions plus the position embeddings."""
        hidden = functional.gelu(self.conv1(features.transpose(1, 2)))
        frames = functional.gelu(self.conv2(hidden)).transpose(1, 2)
        return frames.contiguous() + self.embed_positions.weight[: frames.shape[1]]

    def forward(self, features: Tensor) -> Tensor:
        """Return phoneme log-probabilities, at half the frame rate, for `features` of shape (batch, frames, bands)."""
        frames = self.embed_features(features)
        for layer in self.layers:
            frames = layer(frames)
        return torch.log_softmax(self.ctc(self.layer_norm(frames)).float(), dim=-1)


def convert_frozen_weights_to_bfloat16(network: nn.Module) -> None:
    """Convert frozen linear and convolutional layers in place, so that autocast need not do so at every step."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv1d) and not module.weight.requires_grad:
            module.to(torch.bfloat16)


def _split_heads(projection: Tensor) -> Tensor:
    return torch.unflatten(projection, 2, (-1, ATTENTION_HEAD_SIZE)).transpose(1, 2)
