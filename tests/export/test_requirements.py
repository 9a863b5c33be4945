import sys

import pytest
import torch
from torch.torch_version import TorchVersion

from fpt_launcher import main
from fpt_plugin.export.requirements import MIN_TORCH_VERSION

ARGUMENTS = ["export", "pets.py", "-o", "pets.onnx"]


def test_an_old_torch_is_named(monkeypatch, capsys):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.1.2"))
    assert main(ARGUMENTS) == 1
    assert f"needs torch {MIN_TORCH_VERSION} or later, and this is 2.1.2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("version", "hint"), [((3, 14), "pip install 'onnxruntime'"), ((3, 15), "with Python 3.14")]
)
def test_a_missing_onnxruntime_gets_a_hint(monkeypatch, capsys, version, hint):
    from fpt_plugin.export import requirements

    monkeypatch.setattr(torch, "__version__", TorchVersion(MIN_TORCH_VERSION))
    monkeypatch.setattr(requirements, "sys", type("sys", (), dict(version_info=version)))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert main(ARGUMENTS) == 1
    assert hint in capsys.readouterr().err
