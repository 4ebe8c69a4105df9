"""fanfold's own exceptions. A mapper's exceptions keep their Python types."""


class Error(Exception):
    """The base of every error that fanfold raises on its own account."""


class CompileError(Error):
    """A function is outside the kernel language."""


class ArgumentError(Error, TypeError):
    """A job was given the wrong kind or number of things."""


class InputError(Error, ValueError):
    """A job was given something of the right kind whose value cannot be used."""


class MissingFileError(InputError, FileNotFoundError):
    """There is no such file, or no file matches a glob."""


class SpillError(Error, OSError):
    """Keys past the memory budget cannot be kept on disk."""


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


class CheckpointError(Error):
    """A checkpoint cannot be used for this job, or cannot be written."""


class DeviceError(Error, RuntimeError):
    """A device is unknown, missing or unable to run a job."""


class ServerError(Error, ConnectionError):
    """A stream's Redis, Kafka or Storm cannot be reached, or refuses what it is asked."""


class DeviceWarning(RuntimeWarning):
    """A device that shared a job failed or stalled. The others ran its records, so the value is the same."""
