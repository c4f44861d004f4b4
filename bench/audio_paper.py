"""The paper's Table 1 on the two simulated NAO scenes with GRID speech, and experiments on why it differs.

python bench/audio_paper.py [--runs N]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from audio_scenes import NAO_RATIOS, code_fingerprint, load_scene, read_speech
from audio_tables import print_table
from results import cached

from egonoise_node import nmf, paper
from egonoise_node.evaluation import Mixture, bss_eval, mix
from egonoise_node.motors import FrequencyMap
from egonoise_node.paper import PaperModel, PaperSettings
from egonoise_node.paper_atoms import HarmonicAtoms
from selfnoise_common.arrays import Floats

SCENARIOS = {"I": "sim_nao_seen", "II": "sim_nao_unseen"}
SNR = -3.0
LAG = 0.032  # s, the simulation's own
ALL_JOINTS = {joint: FrequencyMap.from_ratio(ratio) for joint, ratio in NAO_RATIOS.items()}
SHOULDER = {"RShoulderPitch": ALL_JOINTS["RShoulderPitch"]}  # the only joint that the paper uses
# SDR, SIR and SAR in Scenario I, and then in Scenario II.
PUBLISHED = {
    "unprocessed": (-3.0, -2.96, 275.16, -3.0, -2.99, 279.15),
    "proposed, K_R = 0": (5.39, 9.28, 7.60, 5.2, 8.6, 7.49),
    "proposed, K_R = 5": (6.05, 11.42, 7.8, 5.44, 9.91, 7.58),
    "proposed, K_R = 10": (6.20, 11.61, 7.78, 5.56, 11.1, 7.62),
    "proposed, K_R = 20": (6.31, 13.05, 7.9, 5.81, 12.1, 7.81),
    "proposed, K_R = 30": (6.47, 13.0, 7.86, 5.89, 12.29, 7.76),
    "audio only, K = 5": (2.41, 4.19, 7.3, -0.42, -1.1, 6.3),
    "audio only, K = 10": (5.75, 10.64, 7.6, -0.37, -0.9, 6.43),
    "audio only, K = 20": (6.2, 15.5, 7.93, 0.39, 0.91, 6.28),
    "audio only, K = 30": (5.76, 16.5, 7.45, 1.2, 5.21, 6.68),
}
CODE = code_fingerprint("nmf.py", "paper*.py", "motors*.py", "evaluation.py")

Method = Callable[[str, Mixture, int], Floats]  # scene's name, mixture, seed


def mixture_of(name: str, run: int) -> Mixture:
    """Each run has the sentences in another order."""
    sentences = read_speech("grid/*.flac")
    order = np.random.default_rng(run).permutation(len(sentences))
    return mix(load_scene(name, "test"), np.concatenate([sentences[index] for index in order]), SNR)


def trained(name: str, seed: int, maps: dict[str, FrequencyMap], settings: PaperSettings) -> PaperModel:
    return paper.learn_residual([load_scene(name, "train")], maps, LAG, replace(settings, seed=seed))


def as_published(maps: dict[str, FrequencyMap], settings: PaperSettings) -> Method:
    return lambda name, mixture, seed: paper.suppress(mixture.scene, trained(name, seed, maps, settings), {})


def power_of(mixture: Mixture, samples: Floats) -> Floats:
    return np.abs(paper.analyse(replace(mixture.scene.sound, samples=samples.astype(np.float32)))) ** 2


def shoulder_atoms(mixture: Mixture, power: Floats) -> HarmonicAtoms:
    lines = paper.fundamental_bins(mixture.scene, SHOULDER, LAG, len(power), smooth=False)
    return HarmonicAtoms(lines, power.shape[1], PaperSettings.harmonics, PaperSettings.harmonic_width)


def with_known_noise(name: str, mixture: Mixture, seed: int) -> Floats:
    """An oracle: H_P and H_R are fitted to the noise alone and then held, so that they cannot take any speech."""
    model = trained(name, seed, SHOULDER, PaperSettings())
    residual = model.residual_dictionary
    noise, noise_scale = nmf.normalised(power_of(mixture, mixture.noise))
    harmonic = shoulder_atoms(mixture, noise)
    harmonic.start(noise)
    known = nmf.Factorisation(np.ones((len(noise), len(residual)), np.float32), residual, len(residual), harmonic)
    known.fit(noise, model.settings.training_iterations)
    spectra = paper.analyse(mixture.scene.sound)
    power, scale = nmf.normalised(np.abs(spectra) ** 2)
    held = nmf.FixedPart(known.model() * noise_scale / scale)
    return paper.filtered(mixture.scene.sound, spectra, paper.speech_filter(power, held, residual[:0], model.settings))


def measure(label: str, method: Method, runs: int) -> Floats:
    """(runs, 6): SDR, SIR and SAR in each scenario."""

    def run(seed: int) -> list[float]:
        mixtures = {name: mixture_of(name, seed) for name in SCENARIOS.values()}
        return [
            ratio
            for name, mixture in mixtures.items()
            for ratio in bss_eval(mixture.speech, mixture.noise, method(name, mixture, seed))
        ]

    return np.array([cached(f"audio/paper-{CODE}/{label}/{seed}", partial(run, seed)) for seed in range(runs)])


def cells(label: str, method: Method, runs: int) -> list[str]:
    results = measure(label, method, runs)
    row = [f"{mean:.1f}" for mean in results.mean(axis=0)]
    for column in (0, 3):
        row[column] += f" ± {results[:, column].std():.1f}"
    if label in PUBLISHED:
        row = [f"{ours} ({theirs:.1f})" for ours, theirs in zip(row, PUBLISHED[label], strict=True)]
    return [label, *row]


def table_one() -> Iterator[tuple[str, Method]]:
    yield "unprocessed", lambda name, mixture, seed: mixture.scene.sound.samples
    for size in (0, 5, 10, 20, 30):
        yield f"proposed, K_R = {size}", as_published(SHOULDER, PaperSettings(residual_atoms=size))
    for size in (5, 10, 20, 30):
        yield f"audio only, K = {size}", as_published({}, PaperSettings(residual_atoms=size))


def variations() -> Iterator[tuple[str, Method]]:
    yield "200 updates on the mixture", as_published(SHOULDER, PaperSettings(iterations=200))
    yield "I = 20", as_published(SHOULDER, PaperSettings(harmonics=20))
    smoothed = PaperSettings(harmonics=20, smooth_speeds=True)
    yield "I = 20, smoothed speeds", as_published(SHOULDER, smoothed)
    yield "I = 20, smoothed speeds, w = 0.5", as_published(SHOULDER, replace(smoothed, harmonic_width=0.5))
    yield "all six joints", as_published(ALL_JOINTS, PaperSettings())
    yield "oracle activations", with_known_noise


def coverage(name: str) -> list[str]:
    """The share of the speech's and of the noise's energy that lies where the shoulder's atoms reach half height."""
    mixture = mixture_of(name, 0)
    powers = [power_of(mixture, samples) for samples in (mixture.speech, mixture.noise)]
    covered = shoulder_atoms(mixture, powers[0]).power() > 0.5
    return [name, f"{covered.mean():.0%}", *(f"{power[covered].sum() / power.sum():.0%}" for power in powers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=5, help="random starts and orders of sentences; default 5")
    runs = parser.parse_args().runs
    header = ["", *(f"{scenario}: {ratio}" for scenario in SCENARIOS for ratio in ("SDR", "SIR", "SAR"))]
    print_table("Table 1 in dB, with the paper's in brackets", header, (cells(*row, runs) for row in table_one()))
    print_table("Variations on K_R = 20", header, (cells(*row, runs) for row in variations()))
    print_table("Under the harmonic atoms", ["", "bins", "speech", "noise"], map(coverage, SCENARIOS.values()))


if __name__ == "__main__":
    main()
