"""Every form of recording behind one type."""

from selfnoise_common.recordings.opening import open_recording
from selfnoise_common.recordings.recording import Recording

__all__ = ["Recording", "open_recording"]
