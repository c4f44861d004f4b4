"""What `scripts/demo` runs."""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path

from dedrl_denoiser_node.settings import ReadingSettings
from selfnoise_cli.main import Parser, guarded, run_command
from selfnoise_cli.options import add_settings, as_options, read_settings
from selfnoise_cli.player.settings import PlaySettings
from selfnoise_common.errors import SettingError
from selfnoise_common.messages.settings import SceneSettings


def parse() -> argparse.Namespace:
    parser = Parser(prog="scripts/demo", description="Play a recording through both nodes, and show before and after.")
    parser.add_argument("recording", nargs="?", type=Path, metavar="RECORDING", help="by default, a simulated robot")
    parser.add_argument("--gyro-model", default="", metavar="MODEL", help="a file, or euroc or tumvi")
    parser.add_argument("--audio-model", default="", metavar="MODEL", help="a file")
    parser.add_argument("--speed", type=float, default=2, metavar="N", help="times faster than real time (default 2)")
    parser.add_argument("--out", type=Path, default=Path("demo-output"), metavar="FOLDER", help="default demo-output")
    parser.add_argument("--imu-topic", default="", metavar="NAME", help="a bag's IMU topic, if it has several")
    parser.add_argument("--truth-topic", default="", metavar="NAME", help="a bag's ground truth, if it has several")
    for kind in (ReadingSettings, SceneSettings):
        add_settings(parser, kind)
    return parser.parse_args()


def demo() -> None:
    arguments = parse()
    reading, scene = read_settings(arguments, ReadingSettings), read_settings(arguments, SceneSettings)
    playing = PlaySettings(speed=arguments.speed, imu_topic=arguments.imu_topic, truth_topic=arguments.truth_topic)

    from dedrl_denoiser_node.training.runs import load_runs
    from dedrl_denoiser_node.training.settings import SourceSettings
    from selfnoise_cli.demo.report import Played, outputs, report
    from selfnoise_cli.demo.robot import record_robot
    from selfnoise_cli.player.rehearsal import rehearse
    from selfnoise_common.recordings import open_recording

    with tempfile.TemporaryDirectory() as folder:
        gyro_model, audio_model, speech = arguments.gyro_model, arguments.audio_model, None
        if arguments.recording:
            recording = open_recording(arguments.recording)
            title = recording.name
            if "imu" in recording.contents and not gyro_model:
                print("The gyro node has no model. For EuRoC, add --gyro-model euroc.")
        elif gyro_model or audio_model:
            raise SettingError("a model needs a recording: the simulated robot's are trained on the spot")
        else:
            print("Simulating a robot, and training its two models on a calibration run.", flush=True)
            robot = record_robot(Path(folder))
            gyro_model, audio_model = f"{folder}/gyro.safetensors", f"{folder}/audio.safetensors"
            run_command(["gyro", "train", str(robot.calibration), "--out", gyro_model])
            run_command(["audio", "train", str(robot.calibration), "--out", audio_model])
            recording, speech, title = open_recording(robot.run), robot.speech, "A simulated robot"

        # Whatever is wrong with the recording or the output folder shows now, and not after it has played.
        run, count, sound = None, 0, None
        if "imu" in recording.contents:
            (run,) = load_runs([recording], SourceSettings(playing.imu_topic, playing.truth_topic), reading)
            count = sum(len(block.stamps) for block in recording.imu_blocks(playing.imu_topic))
        if "sound" in recording.contents:
            sound = recording.scene(scene).sound
        arguments.out.mkdir(parents=True, exist_ok=True)
        for path in outputs(arguments.out):
            recording.check_output(path)

        print("\nStarting the nodes, and playing the recording to them.", flush=True)
        options = [*as_options(playing), *as_options(scene)]
        heard = rehearse(recording, {"model": gyro_model, **asdict(reading)}, {"model": audio_model}, options)
        print(f"\n{title}")
        report(Played(title, run, count, sound, speech), heard, arguments.out)


raise SystemExit(guarded(demo))
