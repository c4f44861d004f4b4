"""Telling the forms of recording apart."""

from pathlib import Path

from selfnoise_common.errors import RecordingError
from selfnoise_common.recordings.bundles import open_bundle
from selfnoise_common.recordings.file_recording import FileRecording
from selfnoise_common.recordings.recording import Recording


def open_recording(path: Path) -> Recording:
    """Open a bag, an ASL or scene folder, an archive of such a folder, a sound file or an IMU's CSV file."""
    path = Path(path)
    if not path.exists():
        raise RecordingError(f"there is no recording {path}")
    if not path.is_dir() and not path.stat().st_size:
        raise RecordingError(f"{path} is empty")
    return FileRecording(path, open_bundle(path))
