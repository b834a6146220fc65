import importlib
import os
import sys

import pytest
import torch
from hypothesis import settings
from support import FIXTURES, REAL_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test reads the user's data sets or caches, or reaches wandb's servers."""
    # Workers of pytest-xdist share one cache, and so each compiled graph.
    base = tmp_path_factory.getbasetemp()
    os.environ["MOVOS_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    os.environ["MOVOS_DATA"] = str(tmp_path_factory.mktemp("no_data"))
    os.environ["WANDB_MODE"] = "offline"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(f"needs samples of the real data sets in {REAL_DATA}")
    return REAL_DATA


@pytest.fixture(scope="session")
def movos():
    """Runs a command in this process, which saves importing torch again. A failure raises SystemExit."""

    def run(command, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [command, *map(str, arguments)])
            importlib.import_module(f"movos.cli.{command}").main()

    return run


@pytest.fixture(scope="session")
def demo_weights():
    """The demo's network, as movos 0.1.0 trained and stored it."""
    return FIXTURES / "format1/weights.safetensors"
