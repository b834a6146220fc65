"""`movos bench`. Its code is for contributors, so it stays in the clone that movos was installed from."""

import json
import os
import sys
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname


def main() -> None:
    origin = urlparse(json.loads(distribution("movos").read_text("direct_url.json") or "{}").get("url", ""))
    clone = Path(url2pathname(origin.path))
    if origin.scheme != "file" or not (clone / "tools/bench").is_dir():
        sys.exit("movos: error: The benchmark lies in a clone of movos. Run `python -m tools.bench` in one.")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(clone), os.environ.get("PYTHONPATH")]))
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tools.bench", *sys.argv[1:]])
