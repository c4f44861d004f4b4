"""Telling the forms of recording apart."""

from pathlib import Path

from selfnoise_common.errors import RecordingError
from selfnoise_common.recordings.bundles import bag_files, is_bag_file, open_bundle
from selfnoise_common.recordings.file_recording import FileRecording
from selfnoise_common.recordings.recording import Recording


def open_recording(path: Path) -> Recording:
    """Open a bag, an ASL or scene folder, an archive of such a folder, a sound file or an IMU's CSV file."""
    path = Path(path).expanduser()  # the shell leaves the ~ in a launch argument
    if not path.exists():
        raise RecordingError(f"there is no recording {path}")
    if not path.is_dir() and not path.stat().st_size:
        raise RecordingError(f"{path} is empty")
    if not _is_bag(path):
        bundle = open_bundle(path)
        # A folder of plain files stays that when a result is written into it as a bag.
        if bundle.members or not path.is_dir() or not bag_files(path):
            return FileRecording(path, bundle)
    from selfnoise_common.recordings.bags.bag_recording import BagRecording

    return BagRecording(path.parent if path.name == "metadata.yaml" else path)


def _is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and bool(bag_files(path))
    return path.name == "metadata.yaml" or is_bag_file(path)
