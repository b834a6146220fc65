"""Names the checkout's configs. In a wheel, the `conf` folder itself takes this module's place."""

from pathlib import Path

CONFIG_FOLDER = Path(__file__).resolve().parents[2] / "conf"
