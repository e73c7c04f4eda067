"""How long jobs report where they are."""

from collections.abc import Callable

# Takes the stage in words and the share of the job that is done. It may raise to stop the job.
OnProgress = Callable[[str, float], None]


def unreported(stage: str, fraction: float) -> None:
    """For callers that show no progress."""


def stage(on_progress: OnProgress, name: str, start: float, end: float) -> Callable[[float], None]:
    """Begin a stage; the result reports a share of that stage as a share of the job."""
    on_progress(name, start)
    return lambda fraction: on_progress(name, start + fraction * (end - start))
