from pathlib import Path

import pytest

from fpt_plugin.config.files import find_config, is_user_config, read_config
from fpt_plugin.errors import UsageError
from fpt_plugin.shipped import CONFIG_ROOT
from tests.support.running import DETECTOR


@pytest.mark.parametrize("prefix", ["", "fpt/", "configs/fpt/", "fpt_plugin::fpt/"])
def test_a_builtin_config_is_found_from_any_directory(in_tmp_path, prefix):
    path = find_config(f"{prefix}{DETECTOR}.py")
    assert path == CONFIG_ROOT / f"fpt/{DETECTOR}.py" and not is_user_config(path)


def test_a_user_file_takes_precedence(in_tmp_path):
    Path(f"{DETECTOR}.py").touch()
    assert is_user_config(find_config(f"{DETECTOR}.py"))


@pytest.mark.parametrize(
    "name, message",
    [
        (f"other/{DETECTOR}.py", "neither a file, a work directory nor a built-in config"),
        (DETECTOR.replace("rcnn", "rcn"), f"include:\n  {DETECTOR}\n"),
        ("mmdet::missing.py", "mmdet has no config missing.py"),
    ],
)
def test_a_missing_config_is_rejected(name, message):
    with pytest.raises(UsageError, match=message):
        find_config(name)


@pytest.mark.parametrize(
    "name, message", [("a.pth", "is not a config"), ("a.py", "could not read .*SyntaxError")]
)
def test_an_invalid_file_is_rejected(tmp_path, name, message):
    (tmp_path / name).write_text("model = (")
    with pytest.raises(UsageError, match=message):
        read_config(tmp_path / name)
