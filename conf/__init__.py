"""The Hydra configs, installed as `movos.conf`."""

from pathlib import Path

CONFIG_FOLDER = Path(__file__).resolve().parent
