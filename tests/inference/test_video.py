from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from fpt_plugin.errors import UsageError
from fpt_plugin.inference.video import Frame, VideoReader, VideoWriter
from tests.support.browser import needs_chromium, render_in_chromium
from tests.support.video import decode_video, make_frame, write_video

pytestmark = pytest.mark.usefixtures("in_tmp_path")
CODECS = dict.fromkeys(["mp4", "mkv", "flv", "mts"], "libx264") | dict(webm="libvpx", avi="mjpeg")


def copy_video(path, output="copy.mp4"):
    with VideoReader(Path(path)) as reader, VideoWriter(Path(output), reader.frame_rate) as writer:
        for frame in reader:
            writer.write_frame(frame)
    return decode_video(output)


def assert_similar(actual, expected):
    assert actual.shape == expected.shape
    assert np.median(np.abs(actual.astype(int) - expected).max(2)) <= 6


@pytest.mark.parametrize(("suffix", "codec"), [*CODECS.items(), ("mov", "mpeg4")])
def test_a_copy_keeps_the_frames_and_their_rate(suffix, codec):
    frames, times, rate = copy_video(write_video(f"a:%d é.{suffix}", 12, codec=codec))
    assert len(frames) == 12 and float(rate) == pytest.approx(30000 / 1001, abs=0.05)
    assert times == pytest.approx([index * 1001 / 30000 for index in range(12)], abs=1e-3)
    for index in (0, 11):
        assert_similar(frames[index], make_frame(index))


def test_a_variable_frame_rate_keeps_each_frames_time():
    write_video("a.mp4", 5, rate=10, timestamps=[0, 1, 5, 6, 20])
    assert copy_video("a.mp4")[1] == pytest.approx([0, 0.1, 0.5, 0.6, 2])


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_oriented_as_a_player_shows_them(degrees, is_mirrored):
    write_video("a.mp4", 1, rotation=dict(degrees=degrees, hflip=is_mirrored))
    # FFmpeg's display matrix rotates counterclockwise, and then mirrors.
    expected = np.rot90(make_frame(0), degrees // 90)[:, :: -1 if is_mirrored else 1]
    (actual,), _, _ = copy_video("a.mp4")
    assert actual.shape == expected.shape
    assert ((actual[..., 0] > 110) == (expected[..., 0] > 110)).mean() > 0.97


def test_the_output_is_what_browsers_play_at_any_size():
    frames, _, _ = copy_video(write_video("a.mkv", 2, size=(33, 21)))
    assert frames[0].shape == (22, 34, 3)
    content = Path("copy.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open("copy.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


def test_saturated_colors_and_the_pixel_aspect_ratio_survive():
    rgb = np.full((32, 32, 3), (20, 200, 30), np.uint8)
    with VideoWriter(Path("a.mp4"), Fraction(25)) as writer:
        writer.write_frame(Frame(rgb, Fraction(0), Fraction(4, 3)))
        writer.write_frame(Frame(rgb[:16], Fraction(1, 25)))
    with VideoReader(Path("a.mp4")) as reader:
        first, second = reader
    assert first.pixel_aspect_ratio == Fraction(4, 3)
    assert_similar(first.rgb, rgb)
    assert_similar(second.rgb, rgb)


@pytest.mark.parametrize(("suffix", "codec"), CODECS.items())
def test_a_truncated_file_keeps_the_frames_before_the_cut(suffix, codec):
    path = Path(write_video(f"a.{suffix}", 60, codec=codec))
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3 | 1])
    with pytest.raises(UsageError, match=f"a.{suffix} is truncated"):
        copy_video(path)
    frames, _, _ = decode_video("copy.mp4")
    assert 20 < len(frames) < 50
    assert_similar(frames[15], make_frame(15))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_audio_that_outlasts_the_video_is_no_truncation(suffix):
    assert len(copy_video(write_video(f"a.{suffix}", 6, audio_seconds=2))[0]) == 6


def test_tags_need_not_be_utf8():
    path = Path(write_video("a.avi", codec="mjpeg"))
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", "Lavé".encode("latin-1")))
    assert len(copy_video(path)[0]) == 6


def test_an_mp4_that_is_cut_before_its_index_is_explained():
    path = Path(write_video("a.mp4", 30, has_leading_index=False))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UsageError, match="truncated before its index"):
        copy_video(path)


def test_a_file_that_is_no_video_is_rejected():
    write_video("other.mp4")
    Path("empty.avi").touch()
    Path("playlist.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    for name in ("empty.avi", "playlist.mp4", "missing.mkv"):
        with pytest.raises(UsageError, match=f"{name} is not a readable video"):
            copy_video(name)
    assert not Path("copy.mp4").exists()


@pytest.mark.slow
@needs_chromium
def test_a_browser_plays_the_output(in_tmp_path):
    copy_video(write_video("a.mov", 30, rate=10, rotation=dict(degrees=90)))
    # A video that is loading delays the page's load event until its first frame is decoded.
    script = "document.title = [this.videoWidth, this.videoHeight, this.duration]"
    page = in_tmp_path / "page.html"
    page.write_text(f'<video src="copy.mp4" preload="auto" onloadeddata="{script}"></video>')
    assert "<title>48,64,3</title>" in render_in_chromium(page, in_tmp_path / "profile")
