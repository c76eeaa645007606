"""The joint tagger: embeddings, a shared BLSTM, and two MLP heads that also receive the previous word's tags."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from atcsense.understanding.tagger import NAME_TYPES, ROLES, Labels

TASKS = ("intents", "slots")
"""Each task is also the name of a field of Labels and of Example."""

EMBEDDING_WIDTH = 96
_LSTM_WIDTH = 128
_HEAD_WIDTH = 160
_DROPOUT = 0.1
# If always trained on correct previous tags, the heads would propagate their first error to the end of the sentence.
_FEEDBACK_DROPOUT = 0.5
_ROLE_LOSS_WEIGHT = 0.5


class WordEmbedding(nn.Module):
    """The sum of the embeddings of a word's ID and of its name type."""

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self.word_table = nn.Embedding(len(labels.words), EMBEDDING_WIDTH)
        self.name_type_table = nn.Embedding(len(NAME_TYPES), EMBEDDING_WIDTH)
        for table in (self.word_table, self.name_type_table):
            nn.init.normal_(table.weight, std=0.3)

    def forward(self, words: Tensor) -> Tensor:
        """Return the embeddings of `words`, whose last axis holds the word ID and the name type."""
        embeddings = self.word_table(words[..., 0]) + self.name_type_table(words[..., 1])
        return functional.dropout(embeddings, _DROPOUT, self.training)


class TaskHead(nn.Module):
    """The MLP that predicts one task's tags."""

    def __init__(self, tag_count: int, total_tag_count: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * _LSTM_WIDTH, _HEAD_WIDTH)
        self.output = nn.Linear(_HEAD_WIDTH, tag_count)
        self.feedback = nn.Embedding(total_tag_count, _HEAD_WIDTH)
        nn.init.zeros_(self.feedback.weight)

    def forward(self, states: Tensor, previous_tags: Tensor) -> Tensor:
        """Return tag logits. `previous_tags` holds each task's tag for the previous word, indexed over all tasks."""
        feedback = self.feedback(previous_tags)
        if self.training:
            keep_mask = torch.rand(*previous_tags.shape[:-1], 1, 1, device=previous_tags.device) > _FEEDBACK_DROPOUT
            feedback = feedback * keep_mask
        logits: Tensor = self.output(torch.relu(self.hidden(states) + feedback.sum(dim=-2)))
        return logits


class JointTagger(nn.Module):
    """Predicts tags for `tasks`, and the speaker's role. With one task, it is a baseline in the tagger comparison."""

    def __init__(self, labels: Labels, tasks: tuple[str, ...] = TASKS) -> None:
        super().__init__()
        self.tasks = tasks
        tag_counts = [len(getattr(labels, task)) for task in tasks]
        self.tag_offsets = [sum(tag_counts[:index]) for index in range(len(tag_counts))]
        self.embedding = WordEmbedding(labels)
        self.blstm = nn.LSTM(
            EMBEDDING_WIDTH, _LSTM_WIDTH, num_layers=2, bidirectional=True, batch_first=True, dropout=_DROPOUT
        )
        self.heads = nn.ModuleList(TaskHead(tag_count, sum(tag_counts)) for tag_count in tag_counts)
        self.role_classifier = nn.Linear(2 * _LSTM_WIDTH, len(ROLES))

    def compute_loss(self, words: Tensor, tags: dict[str, Tensor], roles: Tensor) -> Tensor:
        """Return the weighted sum of the cross-entropies of `roles` and of each task's `tags`."""
        states, _ = self.blstm(self.embedding(words))
        targets = torch.stack([tags[task] for task in self.tasks], dim=-1)
        previous_tags = functional.pad(targets, (0, 0, 1, -1)) + targets.new_tensor(self.tag_offsets)
        role_logits = self.role_classifier(states.amax(dim=1))
        loss = _ROLE_LOSS_WEIGHT * functional.cross_entropy(role_logits, roles, label_smoothing=0.02)
        for task, head in zip(self.tasks, self.heads, strict=True):
            loss = loss + functional.cross_entropy(head(states, previous_tags).flatten(0, 1), tags[task].flatten())
        return loss

    def predict_tags(self, words: Tensor) -> dict[str, Tensor]:
        """Return the greedily decoded tag IDs of `words`, by task."""
        states, _ = self.blstm(self.embedding(words))
        tags = words.new_zeros(len(words), len(self.tasks))
        tags_by_position = []
        for state in states.unbind(dim=1):
            previous_tags = tags + words.new_tensor(self.tag_offsets)
            tags = torch.stack([head(state, previous_tags).argmax(dim=-1) for head in self.heads], dim=-1)
            tags_by_position.append(tags)
        tags_by_task = torch.stack(tags_by_position, dim=1).unbind(dim=-1)
        return dict(zip(self.tasks, tags_by_task, strict=True))
