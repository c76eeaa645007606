"""A baseline for the tagger comparison."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from atcsense.understanding.tagger import Labels
from atcsense_train.understanding.network import EMBEDDING_WIDTH, WordEmbedding

_CHANNEL_COUNT = 192
_KERNEL_SIZE = 5


class _Cnn(nn.Module):
    def __init__(self, labels: Labels, tag_count: int) -> None:
        super().__init__()
        self.embedding = WordEmbedding(labels)
        self.layers = nn.Sequential(
            nn.Conv1d(EMBEDDING_WIDTH, _CHANNEL_COUNT, _KERNEL_SIZE, padding="same"),
            nn.ReLU(),
            nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, _KERNEL_SIZE, padding="same", dilation=2),
            nn.ReLU(),
            nn.Conv1d(_CHANNEL_COUNT, tag_count, 1),
        )

    def forward(self, words: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.embedding(words).transpose(1, 2)).transpose(1, 2)
        return logits


class CnnCrf(nn.Module):
    """A CNN that tags intents, and a second CNN with a linear-chain CRF that tags slots."""

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self.intent_cnn = _Cnn(labels, len(labels.intents))
        self.slot_cnn = _Cnn(labels, len(labels.slots))
        self.transitions = nn.Parameter(torch.zeros(len(labels.slots), len(labels.slots)))

    def compute_loss(self, words: Tensor, tags: dict[str, Tensor], roles: Tensor) -> Tensor:
        """Return the intents' cross-entropy plus the slots' negative log-likelihood, per word. `roles` is ignored."""
        emissions = self.slot_cnn(words)
        slot_tags = tags["slots"]
        emission_score = emissions.gather(2, slot_tags[..., None]).sum()
        reference_score = emission_score + self.transitions[slot_tags[:, :-1], slot_tags[:, 1:]].sum()
        forward_scores = self._run_forward_algorithm(emissions)
        intent_loss = functional.cross_entropy(self.intent_cnn(words).flatten(0, 1), tags["intents"].flatten())
        log_partition = forward_scores.logsumexp(dim=1).sum()
        slot_loss: Tensor = (log_partition - reference_score) / slot_tags.numel()
        return intent_loss + slot_loss

    def predict_tags(self, words: Tensor) -> dict[str, Tensor]:
        """Return the most probable tag IDs of `words`, by task."""
        slot_tags = self._run_viterbi(self.slot_cnn(words))
        return {"intents": self.intent_cnn(words).argmax(dim=-1), "slots": slot_tags}

    def _run_forward_algorithm(self, emissions: Tensor) -> Tensor:
        """Return, for each sentence and tag, the log of the total weight of the paths that end in that tag."""
        scores = emissions[:, 0]
        transition_weights = self.transitions.exp()
        for emission in emissions.unbind(dim=1)[1:]:
            max_score = scores.amax(dim=1, keepdim=True)
            scores = ((scores - max_score).exp() @ transition_weights).log() + max_score + emission
        return scores

    def _run_viterbi(self, emissions: Tensor) -> Tensor:
        scores = emissions[:, 0]
        backpointers = []
        for emission in emissions.unbind(dim=1)[1:]:
            scores, backpointer = (scores[:, :, None] + self.transitions).max(dim=1)
            scores = scores + emission
            backpointers.append(backpointer)
        reversed_path = [scores.argmax(dim=1, keepdim=True)]
        for backpointer in reversed(backpointers):
            reversed_path.append(backpointer.gather(1, reversed_path[-1]))
        return torch.cat(reversed_path[::-1], dim=1)
