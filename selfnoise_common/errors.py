"""The exception family. Each message is one line that names the cause, ready to show to a user."""


class SelfnoiseError(Exception):
    """Something that the user can put right."""


class RecordingError(SelfnoiseError):
    """A recording or a message is missing, damaged, ambiguous or past a limit."""


class ModelError(SelfnoiseError):
    """A model file is missing, damaged or of the wrong kind."""


class SettingError(SelfnoiseError):
    """A setting has a value that its declaration forbids."""
