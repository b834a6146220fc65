import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import Stage, child_environment, make_video


@pytest.fixture
def clip(tmp_path):
    """Two shapes. `places` has their centres in each frame."""
    stage, places = Stage(objects=2), [((70 + 4 * t, 70), (270 - 4 * t, 120)) for t in range(6)]
    images, labels = zip(*(stage.frame(*each) for each in places), strict=True)
    path = make_video(tmp_path / "<b>clip & co.mp4", [each[:, :340] for each in images])
    return SimpleNamespace(path=path, places=places, labels=[each[:, :340] for each in labels])


@pytest.fixture
def serve(tmp_path):
    """Starts `movos ui`, and gives its process, which has its `address`."""
    servers = []

    def start(*arguments):
        command = [sys.executable, "-m", "movos", "ui", *map(str, arguments), "--no-browser", "--engine", "torch"]
        home = str(tmp_path / "home")
        environment = child_environment(XDG_DATA_HOME=home)
        servers.append(
            server := subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=tmp_path)
        )
        server.address = server.stdout.readline().strip()
        return server

    yield start
    for server in servers:
        server.kill()
        server.communicate()
