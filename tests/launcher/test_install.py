"""`fpt install`, with a fake pip in place of the package index."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from fpt_launcher import install, main
from fpt_launcher.distributions import find_distributions, parse_distribution_name
from tests.support.helpers import ROOT


@pytest.fixture
def run_install(monkeypatch):
    """Return a function that gives the exit code, the pinned versions and pip's later calls."""

    def run_install(installed_names, dependencies=(), pip_exit_code=0):
        calls = []

        def run_fake_pip(*arguments):
            if "--report" not in arguments:
                calls.append(arguments)
                return 0
            constraints_path, *requirements = arguments[arguments.index("-c") + 1 :]
            calls.append(Path(constraints_path).read_text().split())
            names = [*map(parse_distribution_name, requirements), *dependencies]
            report = dict(install=[dict(metadata=dict(name=name, version="9")) for name in names])
            Path(arguments[arguments.index("--report") + 1]).write_text(json.dumps(report))
            return pip_exit_code

        installed = {name: SimpleNamespace(version="1") for name in installed_names}
        installed |= find_distributions("fpt-plugin")
        monkeypatch.setattr(install, "find_distributions", lambda name=None: installed)
        monkeypatch.setattr(install, "_run_pip_install", run_fake_pip)
        return main(["install"]), *calls

    return run_install


def test_missing_packages_are_added_and_the_rest_pinned(run_install):
    installed_names = ["mmcv", "torch", "numpy", "opencv-python-headless", "mmdet"]
    exit_code, pins, added = run_install(installed_names, dependencies=["opencv-python", "yapf"])
    assert exit_code == 0 and {"mmcv===1", "torch===1", "numpy===1"} <= set(pins)
    assert {"--no-deps", "mmsegmentation==9", "mmengine==9", "yapf==9"} <= set(added)
    unexpected = {"mmcv-lite==9", "opencv-python==9", "torch==9", "mmdet==9", "pytest==9"}
    assert unexpected.isdisjoint(added)


@pytest.mark.parametrize("missing", ["onedl-mmsegmentation", "onedl-mmcv"])
def test_a_fork_environment_gets_forked_libraries(run_install, missing):
    forks = {"onedl-mmengine", "onedl-mmcv", "onedl-mmdetection", "onedl-mmsegmentation"}
    *_, added = run_install(forks - {missing})
    assert [name for name in added if name.startswith(("mm", "onedl"))] == [f"{missing}==9"]


def test_nothing_changes_if_resolution_fails(run_install, capsys):
    exit_code, _, *installs = run_install(["torch"], pip_exit_code=1)
    assert exit_code == 1 and not installs and "Nothing changed" in capsys.readouterr().err


def test_without_any_pip_the_error_has_a_hint(monkeypatch, tmp_path):
    monkeypatch.setattr(install, "find_spec", lambda name: None)
    sysconfig = SimpleNamespace(get_path=lambda name: tmp_path, get_config_var=lambda name: None)
    monkeypatch.setattr(install, "sysconfig", sysconfig)
    with pytest.raises(install.InstallError, match="uv pip install pip"):
        install._find_pip_command()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the environment has a POSIX layout")
def test_an_environment_without_pip_gets_the_packages_and_no_pip(tmp_path):
    venv.create(tmp_path / "env", with_pip=False, symlinks=True)
    (site_packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (site_packages / "fpt_launcher").symlink_to(ROOT / "fpt_launcher")
    (site_packages / "fpt_plugin-1.dist-info").mkdir()
    (site_packages / "fpt_plugin-1.dist-info/METADATA").write_text(
        'Name: fpt-plugin\nVersion: 1\nRequires-Dist: six; extra == "all"'
    )
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    program = "import sys, fpt_launcher; sys.exit(fpt_launcher.main(['install']))"
    subprocess.run([tmp_path / "env/bin/python", "-c", program], cwd=tmp_path, env=env, check=True)
    assert (site_packages / "six.py").is_file() and not (site_packages / "pip").exists()


def test_pip_gets_the_environment_marker_of_a_requirement(monkeypatch):
    requires = ['onnxruntime; python_version < "3.15" and extra == "all"', 'onnx; extra == "all"']
    installed = {"fpt-plugin": SimpleNamespace(version="1", requires=requires)}
    calls = []
    monkeypatch.setattr(install, "find_distributions", lambda name=None: installed)
    monkeypatch.setattr(install, "_run_pip_install", lambda *args: calls.append(args) or 1)
    assert main(["install"]) == 1
    assert calls[0][-2:] == ('onnxruntime; python_version < "3.15"', "onnx")
