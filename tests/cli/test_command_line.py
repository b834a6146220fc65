import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from urllib.request import urlopen

import pytest
from support import ROOT, SMALL, child_environment, process, save_all, scene

from movos.cli.main import COMMANDS


@pytest.mark.parametrize("arguments", [[], *([command] for command in COMMANDS)])
def test_help_imports_no_torch(arguments):
    result = process("-X", "importtime", "-m", "movos", *arguments, "--help")
    assert result.returncode == 0
    assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)


def test_the_api_leaves_hydra_and_lightning_alone():
    code = "import sys; from movos import Segmenter; print({'hydra', 'pytorch_lightning', 'timm'} & set(sys.modules))"
    assert process("-c", code).stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["src.train", "+exp=tmo_mitb1"], r"DAVIS 2016 was not found .* paths\.data=DIR"),
        (["src.train", "trainer.max_step=2"], r"Did you mean trainer\.max_steps\?"),
        (["src.train", "+exp=tmo_mit"], r"Choose from .* tmo_mitb1"),
        (["src.train", "+data.batchsize=2"], r"batchsize"),
        (["src.train", "backbone=timm"], r"backbone\.name"),
        (["src.train", "+exp=finetune"], r"Add data\.videos\.root=VALUE"),
        (["src.train", "optimisation.optimizer.lr='0,001'"], r"lr is '0,001'"),
        (["src.train", "optimisation.optimizer=sgd"], r"optimizer is the text 'sgd', but it holds options"),
        (["src.train", "exp=demo"], r"with a plus: \+exp=demo"),
        (["src.eval", "stride=two"], r"stride cannot be used: .*'two'"),
        (["src.eval", "+exp=crf", "crf.settings.round=3"], r"Did you mean crf\.settings\.rounds\?"),
        (["src.eval", "crf.settings.rounds=3"], r"no crf is chosen"),
        (["src.eval", "+exp=best", "tracker.vot=false"], r"Did you mean tracker\.vote\?"),
        (["src.train", "+exp=demo", *SMALL[:5], "optimisation.optimizer.lr=1e30"], "The loss is"),
        (["src.train", "+exp=demo", *SMALL[:5], "trainer.accelerator=cpu", "trainer.devices=-1"], "should be an int"),
        (["src.eval", "crf=null"], "To leave it out"),
        (["src.eval", "protocl=flow"], r"Did you mean protocol\?"),
        (["src.eval", "weights={folder}/bad.ckpt", "benchmark=synthetic"], r"bad\.ckpt is damaged.* save it again"),
    ],
)
def test_a_mistake_ends_in_one_message(arguments, message, tmp_path):
    (tmp_path / "bad.ckpt").write_bytes(b"PK half a file")
    result = process("-m", *(text.format(folder=tmp_path) for text in arguments), f"paths.output={tmp_path}")
    assert result.returncode == 1
    assert re.fullmatch(f"movos: error: .*{message}.*\n", result.stderr)


def test_a_name_that_the_outputs_encoding_lacks_is_spelt_out(tmp_path):
    save_all(tmp_path / "猫", scene(3)[1])
    result = process("-m", "movos", "score", tmp_path, tmp_path, PYTHONIOENCODING="cp1252")
    assert (result.returncode, result.stderr) == (0, "")
    assert "\\u732b" in result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(origin, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for folder in ("src", "conf"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    if origin == "wheel":
        assert process("-m", "build", "--no-isolation", cwd=copy).returncode == 0
        (package,) = (copy / "dist").glob("*.whl")
        names = zipfile.ZipFile(package).namelist()
        weights = [each for each in zipfile.ZipFile(package).infolist() if each.filename.startswith("movos/weights/")]
        assert len(weights) == 4
        assert sum(each.file_size for each in weights) < 25e6
        assert [name for name in names if "bench" in name and name.endswith(".py")] == ["movos/cli/bench.py"]
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
            subprocess.run(["git", *step.split()], cwd=copy, check=True, capture_output=True)
        package = f"git+{copy.as_uri()}"
    installed = process("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    assert installed.returncode == 0, installed.stderr
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "movos"}

    # -S skips the .pth file that points at the checkout.
    paths = f"{site}:{sysconfig.get_path('purelib')}"

    def run(*arguments):
        result = process("-S", site / "bin/movos", *arguments, cwd=tmp_path, PYTHONPATH=paths)
        assert result.returncode == 0, result.stderr

    run("train", "+exp=demo", *SMALL, "trainer.max_steps=2", "hydra.run.dir=run")
    run("segment", "run/masks/test000", "-o", "out", "--weights", "run/weights.safetensors", "--engine", "torch")
    run("table", "run")
    ui = [sys.executable, "-S", site / "bin/movos", "ui", "--no-browser"]
    with subprocess.Popen(
        ui, stdout=subprocess.PIPE, text=True, cwd=tmp_path, env=child_environment(PYTHONPATH=paths)
    ) as server:
        try:
            address = server.stdout.readline().strip()
            for file in (ROOT / "src/movos/ui/static").iterdir():
                with urlopen(address + file.name) as response:
                    assert response.read() == file.read_bytes()
        finally:
            server.kill()
    assert (len(list((tmp_path / "out").iterdir())), (tmp_path / "run/table/table.md").is_file()) == (4, True)
