"""The training stages that differ for the cascade recipe."""

import json
from collections.abc import Callable, Sequence
from random import Random

import torch
from torch import Tensor

from atcsense.bundle import manifest
from atcsense.cli.terminal import track_progress
from atcsense.recognition.recurrent import RESERVED_TOKENS
from atcsense_train.acoustic.training import LearningRates
from atcsense_train.cascade import text
from atcsense_train.cascade.acoustic import ConvBlstm
from atcsense_train.cascade.language_model import LanguageModel
from atcsense_train.cascade.translator import Translator
from atcsense_train.corpus.phonemes import PHONEMES
from atcsense_train.recipe import SEARCH
from atcsense_train.stages import SLOTS, Trainer
from atcsense_train.training_loop import minimise_losses

_PHONEME_LM = manifest.RecurrentFiles(file="phoneme_lm.onnx", vocabulary="phoneme_lm.json", weight=0.5, bonus=0.5)
_TRANSLATOR = manifest.TranslatorFiles(file="translator.onnx", lexicon="translator_lexicon.json")
_WORD_LM = manifest.RecurrentFiles(file="word_lm.onnx", vocabulary="word_lm.json", weight=0.3, bonus=0.5)

_ACOUSTIC_WIDTH = 128
_ACOUSTIC_LAYER_COUNT = 2
_ACOUSTIC_LEARNING_RATES = LearningRates(encoder=2e-3, ctc=2e-3)
_PHONEME_LM_WIDTH = 160
_TRANSLATOR_WIDTH = 192
_WORD_LM_WIDTH = 192
_TEXT_LEARNING_RATE = 6e-3
_VOCABULARY_SIZE = 2400


class CascadeTrainer(Trainer):
    """Runs the stages of the cascade recipe."""

    front_end = "mfcc-40"
    slots = manifest.Slots(
        am=manifest.AcousticGraph(file="conv_blstm.onnx"), plm=_PHONEME_LM, pm=_TRANSLATOR, wlm=_WORD_LM, ciu=SLOTS.ciu
    )
    search = SEARCH.model_copy(update={"blank_penalty": 0.5, "max_hypotheses": 50})

    def build_acoustic_model(self) -> None:
        """Train the acoustic model from random weights, and write it."""
        torch.manual_seed(self.recipe.seed)
        network = ConvBlstm(_ACOUSTIC_WIDTH, _ACOUSTIC_LAYER_COUNT, len(PHONEMES))
        schedule = self._create_schedule(self.recipe.phases)
        network.load_state_dict(self._train_network(network, _ACOUSTIC_LEARNING_RATES, schedule))
        (self.output_directory / self.slots.am.file).write_bytes(network.cpu().export_graph().SerializeToString())

    def build_language_models(self) -> None:
        """Train the phoneme LM, the word LM and the translator, and write them with their vocabularies."""
        rng = Random(f"{self.recipe.seed}/cascade")
        sentence_indices = track_progress(range(self.recipe.lm_sentence_count), "Generating text")
        sentences = text.generate_sentences(sentence_indices, self.transcripts, rng)
        lexicon = text.build_lexicon(sentences, _VOCABULARY_SIZE)
        lexicon.save(self.output_directory / _TRANSLATOR.lexicon)
        phoneme_vocabulary = [*RESERVED_TOKENS, *PHONEMES]
        for slot, vocabulary in ((_PHONEME_LM, phoneme_vocabulary), (_WORD_LM, lexicon.tokens)):
            (self.output_directory / slot.vocabulary).write_text(json.dumps(vocabulary, ensure_ascii=False), "utf-8")

        torch.manual_seed(self.recipe.seed)
        phoneme_lm = LanguageModel(len(phoneme_vocabulary), _PHONEME_LM_WIDTH)
        word_lm = LanguageModel(len(lexicon.tokens), _WORD_LM_WIDTH)
        translator = Translator(len(PHONEMES), len(lexicon.tokens), _TRANSLATOR_WIDTH)

        def compute_phoneme_lm_loss(batch: Sequence[text.Sentence]) -> Tensor:
            return phoneme_lm.compute_loss([text.encode_phoneme_tokens(sentence, lexicon) for sentence in batch])

        def compute_word_lm_loss(batch: Sequence[text.Sentence]) -> Tensor:
            return word_lm.compute_loss([text.encode_word_tokens(sentence, lexicon) for sentence in batch])

        def compute_translator_loss(batch: Sequence[text.Sentence]) -> Tensor:
            return translator.compute_loss([text.draw_noisy_example(sentence, lexicon, rng) for sentence in batch])

        def train_and_export(
            model: LanguageModel | Translator, file_name: str, compute_loss: Callable[[Sequence[text.Sentence]], Tensor]
        ) -> None:
            batches = text.build_batches(sentences, lexicon, rng)
            losses = map(compute_loss, track_progress(batches, f"Training {file_name}"))
            minimise_losses(model, losses, len(batches), _TEXT_LEARNING_RATE)
            (self.output_directory / file_name).write_bytes(model.export_graph().SerializeToString())

        train_and_export(phoneme_lm, _PHONEME_LM.file, compute_phoneme_lm_loss)
        train_and_export(word_lm, _WORD_LM.file, compute_word_lm_loss)
        train_and_export(translator, _TRANSLATOR.file, compute_translator_loss)
