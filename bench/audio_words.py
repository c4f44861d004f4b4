"""The word error rate of openai/whisper-base on whole utterances."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import soundfile
from audio_scenes import RATE, SCENES, load_scene
from results import data_folder

from egonoise_node.evaluation import Mixture
from selfnoise_common.arrays import Floats

RECOGNISER = "openai/whisper-base"
PASSAGES_PER_SCENE = 3
PASSAGE_SECONDS = 29.0  # The recogniser's cost is that of 30 s, however little it is given.
PAUSE_SECONDS = 0.3
MAX_TOKENS = 140  # More than any passage needs. It ends the loops that noise can send the recogniser into.
LEVEL = 0.05  # RMS. The recogniser's features depend on the level, and no system should gain by that.


@dataclass(frozen=True)
class Passage:
    """One speaker's utterances, each mixed and denoised alone, and then recognised together."""

    mixtures: list[Mixture]
    transcript: str


def _mix_at_random(name: str, speech: Floats, snr: float, generator: np.random.Generator) -> Mixture:
    scene = load_scene(name, "test")
    sound = scene.sound
    start = int(generator.integers(len(sound.samples) - len(speech) + 1))
    noise = sound.samples[start : start + len(speech)]
    # Against the whole recording's level, so that nobody whispers just because the robot pauses.
    speech = speech * sound.samples.std() / speech.std() * 10 ** (snr / 20)
    heard = replace(sound, samples=(speech + noise).astype(np.float32), time=sound.time + start / RATE)
    return Mixture(speech, noise, replace(scene, sound=heard))


def passages(name: str, snr: float) -> list[Passage]:
    """The scenes take the test speakers in turn. No utterance is longer than the noise, so neither is cut or looped."""
    folder = data_folder("speech")
    with (folder / "index.csv").open() as file:
        index = [row for row in csv.DictReader(file) if row["file"].startswith("test/")]
    speakers = sorted({row["speaker"] for row in index})
    noise_length = len(load_scene(name, "test").sound.samples)
    first = SCENES.index(name) * PASSAGES_PER_SCENE
    result = []
    for turn in range(first, first + PASSAGES_PER_SCENE):
        generator = np.random.default_rng(turn)
        rows = [row for row in index if row["speaker"] == speakers[turn % len(speakers)]]
        mixtures, words, seconds = [], [], 0.0
        for position in generator.permutation(len(rows)):
            speech = soundfile.read(folder / rows[position]["file"])[0]
            if len(speech) <= noise_length and seconds + len(speech) / RATE <= PASSAGE_SECONDS:
                mixtures.append(_mix_at_random(name, speech, snr, generator))
                words.append(rows[position]["transcript"])
                seconds += len(speech) / RATE + PAUSE_SECONDS
        result.append(Passage(mixtures, " ".join(words)))
    return result


@cache
def _recogniser() -> tuple[Any, Any]:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    return WhisperProcessor.from_pretrained(RECOGNISER), WhisperForConditionalGeneration.from_pretrained(RECOGNISER)


def word_errors(transcripts: list[str], utterances: list[list[Floats]]) -> list[dict[str, Any]]:
    """Recognise each passage's utterances greedily, and count the errors after Whisper's own text normalisation."""
    import jiwer

    processor, model = _recogniser()
    joined = [np.concatenate([np.pad(one, (0, round(PAUSE_SECONDS * RATE))) for one in some]) for some in utterances]
    inputs = processor(
        [sound * LEVEL / sound.std() for sound in joined],
        sampling_rate=RATE,
        return_tensors="pt",
        return_attention_mask=True,
    )
    tokens = model.generate(**inputs, language="en", task="transcribe", max_new_tokens=MAX_TOKENS)
    results = []
    for transcript, heard in zip(transcripts, processor.batch_decode(tokens, skip_special_tokens=True), strict=True):
        counts = jiwer.process_words(processor.tokenizer.normalize(transcript), processor.tokenizer.normalize(heard))
        missed = counts.substitutions + counts.deletions
        results.append({"errors": missed + counts.insertions, "words": missed + counts.hits, "heard": heard})
    return results
