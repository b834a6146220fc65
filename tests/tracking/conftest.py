import pytest

from movos.runtime.runtime import Runtime
from movos.tracking.fast import FastTracker
from movos.tracking.sam2 import Sam2Tracker


@pytest.fixture(scope="package")
def sam():
    """As in the `best` preset, at a size that keeps tests short."""
    return Sam2Tracker(Runtime("cpu", engine="torch"), size=224, references=3, recent=1, least_confidence=0.01)


@pytest.fixture(scope="package")
def fast():
    """As in the `fast` preset, at a size that keeps tests short."""
    return FastTracker(Runtime("cpu", engine="torch"), size=160, references=3)
