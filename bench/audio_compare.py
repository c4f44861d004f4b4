"""Compare selfnoise with RNNoise, GTCRN and DeepFilterNet3 on every scene, and show what each of its parts adds.

    python bench/audio_compare.py [SECTION...]

Results are kept in bench/cache/audio. Ours are measured again when the code or the network changes, the peers' never.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from audio_measures import PAPER_SNR, System, attenuation, quality, recognition
from audio_scenes import REAL, SCENES, SIMULATED, load_scene
from audio_systems import COMPARED, GENERAL, GENTLE, NO_MOTORS, PARTS, RATIOS_ONLY, SELFNOISE
from audio_tables import print_table

from selfnoise_common.arrays import Integers

ROOM = "mit_h010_Livingroom_31txts.flac"
GROUPS = {"real": REAL, "simulated": SIMULATED, "all": SCENES}
EACH = {name: (name,) for name in REAL} | {"**real**": REAL}
EACH |= {name: (name,) for name in SIMULATED} | {"**simulated**": SIMULATED, "**all**": SCENES}

Cell = Callable[[System, Sequence[str]], str]


def mean_quality(system: System, scenes: Sequence[str], snr: float = PAPER_SNR, room: str = "") -> list[float]:
    return np.mean([quality(system, name, snr, room) for name in scenes], axis=0).tolist()


def quality_cell(system: System, scenes: Sequence[str], snr: float = PAPER_SNR, room: str = "") -> str:
    return "{:.2f} / {:.3f}".format(*mean_quality(system, scenes, snr, room))


def level_cell(system: System, scenes: Sequence[str]) -> str:
    return f"{mean_quality(system, scenes)[2]:.1f}"


def attenuation_cell(system: System, scenes: Sequence[str]) -> str:
    return f"{np.mean([attenuation(system, name) for name in scenes]):.1f}"


def word_counts(system: System | None, scenes: Sequence[str], capped: bool = False) -> tuple[Integers, Integers]:
    """Each passage's errors and words. `capped` allows no more errors than words, however long the recogniser loops."""
    results = [passage for name in scenes for passage in recognition(system, name)]
    errors, words = (np.array([result[key] for result in results]) for key in ("errors", "words"))
    return np.minimum(errors, words) if capped else errors, words


def words_cell(system: System | None, scenes: Sequence[str], capped: bool = False) -> str:
    errors, words = word_counts(system, scenes, capped)
    return f"{100 * errors.sum() / words.sum():.1f}"


def lead_cell(system: System, scenes: Sequence[str]) -> str:
    """The 95% interval of this system's word error rate less ours, from drawing the passages again."""
    if system is SELFNOISE:
        return ""
    errors, words = word_counts(system, scenes)
    excess = errors - word_counts(SELFNOISE, scenes)[0]
    draws = np.random.default_rng(0).integers(len(words), size=(10_000, len(words)))
    return "{:+.1f} to {:+.1f}".format(*np.quantile(100 * excess[draws].sum(1) / words[draws].sum(1), [0.025, 0.975]))


def show(title: str, systems: Sequence[System], rows: Sequence[tuple[str, Sequence[str], Cell]]) -> None:
    cells = ([label, *(cell(system, scenes) for system in systems)] for label, scenes, cell in rows)
    print_table(title, ["", *(system.name for system in systems)], cells)


def grouped(label: str, cell: Cell) -> list[tuple[str, Sequence[str], Cell]]:
    return [(f"{label}, {group}", scenes, cell) for group, scenes in GROUPS.items()]


def headline() -> None:
    rows = [(label, scenes, quality_cell) for label, scenes in EACH.items()]
    show("SI-SDR in dB / ESTOI at −3 dB", COMPARED, [*rows, ("speech level in dB, all", SCENES, level_cell)])


def conditions() -> None:
    rows = [
        *grouped("+10 dB", partial(quality_cell, snr=10)),
        *grouped("+40 dB", partial(quality_cell, snr=40)),
        *grouped("−3 dB in a room", partial(quality_cell, room=ROOM)),
    ]
    show("SI-SDR in dB / ESTOI", COMPARED, rows)
    show("Attenuation in dB", COMPARED[1:], grouped("noise alone", attenuation_cell))


def parts() -> None:
    show("SI-SDR in dB / ESTOI at −3 dB", PARTS, [(label, scenes, quality_cell) for label, scenes in EACH.items()])
    logged = [name for name in SCENES if load_scene(name, "test").motors is not None]
    gain = mean_quality(SELFNOISE, logged)[0] - mean_quality(NO_MOTORS, logged)[0]
    print(f"\nMotor data adds {gain:.2f} dB on the {len(logged)} scenes with a log.")
    show("Before any training", [GENERAL, RATIOS_ONLY], [("sim_nao_unseen", ["sim_nao_unseen"], quality_cell)])


def words() -> None:
    rows = [
        *grouped("errors", words_cell),
        ("excess over selfnoise, 95% interval", SCENES, lead_cell),
        ("at most 100% for each passage, all", SCENES, partial(words_cell, capped=True)),
    ]
    show("Word error rate in % at −3 dB", [*COMPARED, GENTLE], rows)
    print(f"\nOn the clean speech: {words_cell(None, SCENES)}% of {word_counts(None, SCENES)[1].sum()} words.")
    print(f"SI-SDR / ESTOI with at most 10 dB: {quality_cell(GENTLE, SCENES)}")


SECTIONS = {section.__name__: section for section in (headline, conditions, parts, words)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default all")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    for name in chosen:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
