import subprocess
import sys

import pytest
import torch

from kcfs.cli import COMMANDS
from tests.helpers import ROOT, write


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --cfg kfcs.yaml", "Did you mean 'kcfs.yaml'"),
        ("train --data gone.yaml", "gone.yaml: not found"),
        ("train --data nwpu.yaml --data-root gone", "not at"),
        ("train --cfg bad.yaml", "bad.yaml, line 2: not valid YAML"),
        ("train --hyp typo.yaml", "Did you mean 'mosaic'"),
        ("train --data set", "scene0.txt, line 1: class 2 is out of range"),
        ("train --weights gone.pt", "gone.pt: no such weights file"),
        (f"train --device {torch.cuda.device_count()}", "Use --device cpu"),
        ("train --epochs 0", "at least 1"),
        ("train --epochs many", "invalid int value"),
        ("train --time nan", "--time nan"),
        ("train --epoch 3", "Did you mean '--epochs'"),
        ("train --rect", "YOLOv5's --rect"),
        ("train --cache disk", "--cache disk"),
        ("train --resume", "no such run"),
        ("val --dnn", "YOLOv5's --dnn"),
        ("anchors --cfg orcnn-x-tiny.yaml", "no anchors to fit"),
        ("ablate", "required: STUDY"),
        ("ablate kcfs-tabel9.yaml", "Did you mean 'kcfs-table9.yaml'"),
        ("ablate kcfs-table2.yaml", "RSOD"),
        ("val --protocol voc", "Did you mean"),
        ("detect --source gone", "no such file or folder"),
        ("detect --source bad.yaml", "no images"),
        ("detect --source my folder", "in quotes"),
        ("dataset", "Give --data"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_no_run(cli, quick, tmp_path, arguments, message):
    write(tmp_path / "bad.yaml", "nc: 1\n\tbackbone: 2")
    write(tmp_path / "typo.yaml", "mosiac: 1")
    write(quick["data"] / "labels/scene0.txt", "2 0.5 0.5 0.1 0.1")
    error = cli(*arguments.split(), status=2).err
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_help(cli, capsys, command):
    assert command in cli("--help").out
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert f"usage: kcfs {command}" in capsys.readouterr().out


@pytest.mark.parametrize("script", ["val.py", "detect.py", "autoanchor_kmeanspp.py"])
def test_root_scripts_pass_on_the_exit_status(script):
    result = subprocess.run(
        [sys.executable, ROOT / script, "--imgsz", "1"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (
        2,
        "Error: --imgsz 1: it must be at least 64.\n",
    )
