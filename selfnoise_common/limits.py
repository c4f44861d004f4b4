"""What selfnoise accepts, from files and topics alike. Each check raises a `RecordingError` that states its limit."""

from selfnoise_common.errors import RecordingError

MAX_MESSAGE_BYTES = 4 * 2**20
MIN_SOUND_RATE, MAX_SOUND_RATE = 4_000, 192_000  # Hz
MAX_CHANNELS = 32
MAX_MOTORS = 64
MAX_QUEUE = 4000  # messages; past 5000, Fast DDS refuses new ones and stalls their publisher
MAX_LINE_CHARACTERS = 2**16


def check_message_size(size: int, source: str) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise RecordingError(f"{source} has {size} bytes, and the limit is {MAX_MESSAGE_BYTES >> 20} MiB")


def check_sound(rate: int, channels: int, source: str) -> None:
    if not MIN_SOUND_RATE <= rate <= MAX_SOUND_RATE:
        raise RecordingError(
            f"{source} has a sample rate of {rate} Hz, and the limits are {MIN_SOUND_RATE} to {MAX_SOUND_RATE} Hz"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise RecordingError(f"{source} has {channels} channels, and the limits are 1 to {MAX_CHANNELS}")


def check_motor_count(count: int, source: str) -> None:
    if count > MAX_MOTORS:
        raise RecordingError(f"{source} has {count} motors, and the limit is {MAX_MOTORS}")
