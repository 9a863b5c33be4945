import shutil
from pathlib import Path

from PIL import Image

from fpt_launcher import main
from tests.support.user_data import HEIGHT, WIDTH


def test_show_dir_overwrites_none_of_the_users_files(detector, in_tmp_path, capsys):
    shutil.copytree(detector[0], "dataset")
    command = ["test", *map(str, detector[1:]), "--data-root", "dataset", "--work-dir", "run"]
    original = Path("dataset/val/0.png").read_bytes()
    assert main([*command, "--show-dir", "dataset/val"]) == 1
    assert "contains the test images" in capsys.readouterr().err
    assert Path("dataset/val/0.png").read_bytes() == original
    Path("shown").mkdir()
    Path("shown/0.png").write_text("user's file")
    assert main([*command, "--show-dir", "shown"]) == main([*command, "--show-dir", "shown"]) == 0
    assert [path.read_text() for path in Path("shown").glob("kept-*/*")] == ["user's file"]
    # The ground truth is beside the prediction.
    assert Image.open("shown/0.png").size == (2 * WIDTH, HEIGHT)
