"""The errors that Mien raises on purpose."""


class MienError(Exception):
    """A problem that the user can fix. The message is one line that names the cause."""


class Cancelled(MienError):
    """The user stopped a job. What was finished is kept, and the job can resume."""
