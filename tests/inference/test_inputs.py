from pathlib import Path

import pytest

from fpt_plugin.data.images import read_image
from fpt_plugin.errors import UsageError
from fpt_plugin.inference.inputs import list_input_files
from tests.support.user_data import HEIGHT, WIDTH, make_image, save_image


def test_a_directory_lists_every_file_that_can_be_read_singly(in_tmp_path):
    formats = {"a.jp2": "JPEG2000", "b.pnm": "PPM", "c.jpe": "JPEG", "d.gif": "GIF", "e": "PNG"}
    formats |= {"f.svs": "TIFF", "g/h.JPG": "JPEG"}
    for name, image_format in formats.items():
        save_image(make_image(0), Path("photos", name), format=image_format)
    for name in ("notes.txt", "labels.json", "P1", ".hidden.png"):
        Path("photos", name).write_text("not an image")
    paths = list_input_files([Path("photos")])
    assert paths == [Path("photos", name) for name in formats]
    assert read_image(Path("photos/e")).shape == (HEIGHT, WIDTH, 3)


def test_unreadable_photos_are_listed_so_that_they_are_reported(in_tmp_path):
    for name in ("a.HEIC", "b.jpg"):
        Path(name).write_text("not decodable")
    assert list_input_files([Path()]) == [Path("a.HEIC"), Path("b.jpg")]


def test_each_file_is_listed_once_and_excluded_directories_only_on_request(in_tmp_path):
    for name in ("a/1.png", "a/excluded/2.png"):
        save_image(make_image(0), Path(name))
    excluded = [Path("a/excluded")]
    assert list_input_files([Path("a/../a/1.png"), Path("a")], excluded) == [Path("a/../a/1.png")]
    assert list_input_files(excluded, excluded) == [Path("a/excluded/2.png")]


def test_a_directory_lists_its_videos(in_tmp_path):
    for name in ("a.MP4", "b.webm", "script.ts"):
        Path(name).touch()
    assert list_input_files([Path()]) == [Path("a.MP4"), Path("b.webm")]


def test_a_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="contains no images"):
        list_input_files([tmp_path])
