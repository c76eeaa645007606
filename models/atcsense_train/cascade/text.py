"""Prepares the training text and the lexicon of the cascade's three text networks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from random import Random
from string import ascii_lowercase

from atcsense.phraseology.alphabet import LETTER_WORDS
from atcsense.recognition.lexicon import CONTEXT_CLASSES, Lexicon
from atcsense.recognition.recurrent import RESERVED_TOKENS, UNKNOWN_TOKEN
from atcsense_train.cascade.translator import TranslationExample
from atcsense_train.corpus.phonemes import PHONEMES
from atcsense_train.corpus.pronunciation import format_pronunciation, split_lexicon_words
from atcsense_train.grammar.generator import generate_any_dialect

_BATCH_SIZE = 32
_MAX_WORDS_PER_SENTENCE = 40
_MAX_PHONEMES_PER_WORD = 20
_MAX_PHONEME_ERROR_RATE = 0.45

Sentence = list[str]


def generate_sentences(sentence_indices: Iterable[int], transcripts: Iterable[str], rng: Random) -> list[Sentence]:
    """Return a generated sentence for each of `sentence_indices`, then `transcripts`, omitting empty and long ones."""
    sentences = [generate_any_dialect(rng).words for _ in sentence_indices]
    sentences += [split_lexicon_words(transcript) for transcript in transcripts]
    return [sentence for sentence in sentences if 0 < len(sentence) <= _MAX_WORDS_PER_SENTENCE]


def build_lexicon(sentences: Iterable[Sentence], vocabulary_size: int) -> Lexicon:
    """Return a lexicon with a token for each of the `vocabulary_size` most frequent words.

    The other words have pronunciations, but are translated to the unknown token.
    """
    word_counts = Counter(word for sentence in sentences for word in sentence)
    tokens = [*RESERVED_TOKENS, *CONTEXT_CLASSES, *(word for word, _ in word_counts.most_common(vocabulary_size))]
    words = sorted({*word_counts, *ascii_lowercase, *LETTER_WORDS.values()})
    return Lexicon(list(PHONEMES), tokens, {word: format_pronunciation(word) for word in words}, {})


def build_batches(sentences: Sequence[Sentence], lexicon: Lexicon, rng: Random) -> list[list[Sentence]]:
    """Return shuffled batches, each with sentences of similar phoneme count to minimise padding."""
    sorted_sentences = sorted(
        sentences, key=lambda sentence: sum(len(lexicon.get_phoneme_ids(word)) for word in sentence)
    )
    batches = [list(batch) for batch in batched(sorted_sentences, _BATCH_SIZE, strict=False)]
    rng.shuffle(batches)
    return batches


def encode_word_tokens(sentence: Sentence, lexicon: Lexicon) -> list[int]:
    """Return the token IDs of `sentence` in the word LM's vocabulary."""
    return [lexicon.token_index.get(word, UNKNOWN_TOKEN) for word in sentence]


def encode_phoneme_tokens(sentence: Sentence, lexicon: Lexicon) -> list[int]:
    """Return the token IDs of `sentence` in the phoneme LM's vocabulary."""
    return [len(RESERVED_TOKENS) + phoneme for word in sentence for phoneme in lexicon.get_phoneme_ids(word)]


def draw_noisy_example(sentence: Sentence, lexicon: Lexicon, rng: Random) -> TranslationExample:
    """Return `sentence` with an acoustic model's phoneme errors simulated. Each word retains at least one phoneme."""
    pronunciations = [lexicon.get_phoneme_ids(word)[:_MAX_PHONEMES_PER_WORD] for word in sentence]
    error_rate = _MAX_PHONEME_ERROR_RATE * rng.random()
    replacement_phonemes = b"".join(pronunciations) or b"\1"
    phonemes = []
    word_ends = []
    for pronunciation in pronunciations:
        phonemes += _corrupt_pronunciation(pronunciation, error_rate, replacement_phonemes, rng)
        word_ends.append(len(phonemes) - 1)
    return TranslationExample(phonemes, encode_word_tokens(sentence, lexicon), word_ends)


def _corrupt_pronunciation(
    pronunciation: bytes, error_rate: float, replacement_phonemes: bytes, rng: Random
) -> list[int]:
    phonemes = []
    for phoneme in pronunciation:
        if rng.random() >= error_rate:
            phonemes.append(phoneme)
            continue
        substitution = [rng.choice(replacement_phonemes)]
        deletion: list[int] = []
        insertion = [phoneme, rng.choice(replacement_phonemes)]
        phonemes += rng.choices([substitution, deletion, insertion], [5, 4, 1])[0]
    if not phonemes:
        return [rng.choice(pronunciation or replacement_phonemes)]
    return phonemes[:_MAX_PHONEMES_PER_WORD]
