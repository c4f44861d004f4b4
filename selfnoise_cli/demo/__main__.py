"""What `scripts/demo` runs."""

import argparse
import tempfile
from pathlib import Path

from selfnoise_cli.main import Parser, guarded, run_command
from selfnoise_common.errors import SettingError


def parse() -> argparse.Namespace:
    parser = Parser(prog="scripts/demo", description="Play a recording through both nodes, and show before and after.")
    parser.add_argument("recording", nargs="?", type=Path, metavar="RECORDING", help="by default, a simulated robot")
    parser.add_argument("--gyro-model", default="", metavar="MODEL", help="a file, or euroc or tumvi")
    parser.add_argument("--audio-model", default="", metavar="MODEL", help="a file")
    parser.add_argument("--speed", type=float, default=2, metavar="N", help="times faster than real time (default 2)")
    parser.add_argument("--out", type=Path, default=Path("demo-output"), metavar="FOLDER", help="default demo-output")
    return parser.parse_args()


def demo() -> None:
    arguments = parse()

    from selfnoise_cli.demo.report import report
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
        print("\nStarting the nodes, and playing the recording to them.", flush=True)
        heard = rehearse(recording, gyro_model, audio_model, arguments.speed)
        arguments.out.mkdir(parents=True, exist_ok=True)
        print(f"\n{title}")
        report(recording, heard, speech, title, arguments.out)


raise SystemExit(guarded(demo))
