"""`selfnoise gyro denoise`: stream a recording through `GyroDenoiser` into a file."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.settings import GyroSettings
from selfnoise_cli.options import add_settings, read_settings
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError, SelfnoiseError
from selfnoise_common.recordings import Recording, open_recording
from selfnoise_common.recordings.writers import write_attitudes
from selfnoise_common.samples import ImuSamples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a bag, an ASL folder or archive, or an IMU's CSV file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv file, or a bag")
    parser.add_argument("--model", help="a model file, or euroc or tumvi (default: no model)")
    parser.add_argument("--topic", default="", metavar="NAME", help="the IMU's topic, if the bag has several")
    add_settings(parser, GyroSettings)


def run(arguments: argparse.Namespace) -> None:
    settings = read_settings(arguments, GyroSettings)
    model = None if arguments.model is None else load_model(arguments.model)
    if model is not None and arguments.out.resolve() == Path(arguments.model).resolve():
        raise SelfnoiseError(f"cannot write {arguments.out}: it is the model")
    recording = open_recording(arguments.recording)
    recording.check_output(arguments.out)
    write_attitudes(arguments.out, _denoised(recording, arguments.topic, GyroDenoiser(model, settings)))


def _denoised(recording: Recording, topic: str, denoiser: GyroDenoiser) -> Iterator[tuple[ImuSamples, Floats]]:
    for block in recording.imu_blocks(topic):
        estimate = denoiser.process(block)
        yield ImuSamples(block.stamps, estimate.rate, estimate.acceleration, block.frame), estimate.attitude
    # This is still inside the writer, so a failure leaves no file.
    findings = denoiser.findings(recent=False, as_options=True)
    for finding in findings:
        if finding.fatal:
            raise RecordingError(f"{recording.path}: {finding.message}")
    for finding in findings:
        logging.getLogger(__name__).warning("%s", finding.message)
