"""Reads and writes video files one frame at a time, with PyAV."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import UsageError, wrap_errors
from ..utils.dependencies import require_modules

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
)
# FFmpeg's demuxers for those suffixes. It selects one by a file's content, and others, such as
# those of playlists, would open the files and URLs that the content names.
DEMUXERS = "asf,avi,flv,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo,ogg"
# For a stream that states no frame rate, as in FFmpeg.
DEFAULT_FRAME_RATE = Fraction(25)
# A file is truncated if its packets end this many seconds, or frames, before its stated duration.
MAX_MISSING_SECONDS = 0.25
MAX_MISSING_FRAMES = 2
TS_PACKET_SIZES = (188, 192, 204)
# The unit of the written timestamps, in seconds: a divisor of every common frame duration.
TIME_BASE = Fraction(1, 360_000)
# The value that stands for BT.709 in each of FFmpeg's color enumerations.
BT709 = 1


def is_video_file(path: Path) -> bool:
    """Return whether ``path`` has the suffix of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True)
class Frame:
    """A video frame, in the orientation in which a player shows it.

    Attributes:
        rgb: uint8, (height, width, 3).
        time: The seconds since the first frame.
        pixel_aspect_ratio: The displayed width of a pixel, divided by its height.
    """

    rgb: np.ndarray
    time: Fraction
    pixel_aspect_ratio: Fraction = Fraction(1)


def _open_container(path: Path) -> Any:
    import av

    # In a relative path, FFmpeg would take the text before a colon for a protocol.
    open_file: Any = partial(
        av.open, str(path.absolute()), container_options=dict(format_whitelist=DEMUXERS)
    )
    try:
        return open_file()
    except UnicodeDecodeError:
        # PyAV 17, the last for Python 3.10, rejects tags that are not UTF-8 by default.
        return open_file(metadata_errors="ignore")


def _convert_to_fraction(rational: Any, default: Fraction) -> Fraction:
    """Return one of PyAV's rational numbers, or ``default`` if it is unknown."""
    return Fraction(rational.numerator, rational.denominator) if rational else default


def _get_orientation(frame: Any) -> tuple[bool, bool, bool]:
    """Return whether to transpose ``frame``, then to flip it horizontally, and vertically."""
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, False, False
    # A stored pixel (p, q) is displayed at (a p + c q, b p + d q).
    (a, b, _), (c, d, _), _ = np.frombuffer(side_data, np.int32).reshape(3, 3).tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


class VideoReader:
    """Iterating over it yields each :class:`Frame` of a video file, once. It is a context manager.

    If the file is truncated or damaged, it yields every frame that can be decoded, and then raises
    a ``UsageError``.

    Attributes:
        frame_rate: The frames per second, or their mean if the rate varies.
        frame_count: The number of frames that the file states, or None.
    """

    def __init__(self, path: Path) -> None:
        require_modules("av")
        self.path = path
        hint = ""
        if path.is_file() and path.suffix.lower() in (".3gp", ".m4v", ".mov", ".mp4"):
            hint = " (it may be truncated before its index, without which no frame can be read)"
        with wrap_errors(f"{path} is not a readable video{hint}"):
            self.container = _open_container(path)
        self.stream: Any = self.container.streams.best("video")
        if self.stream is None or self.stream.codec_context is None:
            self.container.close()
            raise UsageError(f"{path} has no video stream that can be decoded")
        self.time_base = _convert_to_fraction(self.stream.time_base, TIME_BASE)
        nominal_rate = _convert_to_fraction(self.stream.guessed_rate, DEFAULT_FRAME_RATE)
        self.frame_rate = _convert_to_fraction(self.stream.average_rate, nominal_rate)
        self.frame_count = self.stream.frames or None
        self._is_damaged = False
        self._end_time = 0.0

    def __enter__(self) -> "VideoReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def _iter_packets(self) -> Iterator[Any]:
        """Yield the video's intact packets, and record the time at which any stream ends."""
        import av

        try:
            for packet in self.container.demux():
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None and packet.time_base:
                    end_time = (timestamp + (packet.duration or 0)) * float(packet.time_base)
                    self._end_time = max(self._end_time, end_time)
                if packet.stream.index != self.stream.index or not packet.size:
                    continue
                if packet.is_corrupt:
                    self._is_damaged = True
                else:
                    yield packet
        except av.FFmpegError:
            self._is_damaged = True
        yield None  # Flushes the decoder.

    def _iter_decoded_frames(self) -> Iterator[Any]:
        import av

        for packet in self._iter_packets():
            try:
                frames = self.stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._is_damaged = True
                continue
            self._is_damaged |= any(frame.is_corrupt for frame in frames)
            yield from frames

    def _check_complete(self, frame_count: int) -> None:
        import av

        if not frame_count:
            raise UsageError(f"{self.path} has no frame that can be decoded")
        duration = (self.container.duration or 0) / av.time_base
        if self.container.format.name == "avi":
            # FFmpeg scales the duration of a truncated AVI to its size, but keeps the frame count.
            duration = float(self.stream.frames * self.time_base)
        tolerance = max(MAX_MISSING_SECONDS, MAX_MISSING_FRAMES / float(self.frame_rate))
        if self._end_time < duration - tolerance:
            raise UsageError(
                f"{self.path} is truncated: it ends at {self._end_time:.1f} of {duration:.1f} "
                f"seconds, after {frame_count} frames"
            )
        if self.container.format.name == "mpegts":
            # It states no duration, but consists of packets of one size.
            self._is_damaged |= all(self.container.size % size for size in TS_PACKET_SIZES)
        if self._is_damaged:
            raise UsageError(
                f"{self.path} is truncated or damaged: {frame_count} frames could be decoded"
            )

    def __iter__(self) -> Iterator[Frame]:
        frame_count = 0
        time = -1 / self.frame_rate
        offset = None
        aspect_ratio = _convert_to_fraction(self.stream.sample_aspect_ratio, Fraction(1))
        for frame in self._iter_decoded_frames():
            stated_time = None if frame.pts is None else frame.pts * self.time_base
            if stated_time is not None and offset is not None and stated_time - offset > time:
                time = stated_time - offset
            else:
                # The first frame, a raw stream, or a jump back where two recordings were joined.
                time += 1 / self.frame_rate
                offset = None if stated_time is None else stated_time - time
            is_transposed, flips_x, flips_y = _get_orientation(frame)
            rgb = frame.to_ndarray(format="rgb24")
            rgb = cv2.transpose(rgb) if is_transposed else rgb
            rgb = cv2.flip(rgb, 1) if flips_x else rgb
            rgb = cv2.flip(rgb, 0) if flips_y else rgb
            frame_count += 1
            yield Frame(rgb, time, 1 / aspect_ratio if is_transposed else aspect_ratio)
        self._check_complete(frame_count)


class VideoWriter:
    """Writes H.264 in MP4, with 4:2:0 chroma and its index first, which every browser plays.

    It is a context manager. The first frame creates the file, and sets its size.

    Args:
        path: The file.
        frame_rate: The nominal frames per second. Each frame keeps its own time.
    """

    def __init__(self, path: Path, frame_rate: Fraction) -> None:
        self.path = path
        self.frame_rate = frame_rate
        self.container: Any = None

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        if self.container is not None:
            with self.container:
                self._encode(None)

    def _open(self, width: int, height: int, pixel_aspect_ratio: Fraction) -> None:
        import av

        options = dict(movflags="+faststart")
        self.container = av.open(str(self.path.absolute()), "w", "mp4", container_options=options)
        self.stream = self.container.add_stream(
            "libx264", self.frame_rate, options=dict(preset="veryfast", crf="20")
        )
        self.stream.time_base = TIME_BASE
        codec = self.stream.codec_context
        codec.width = width
        codec.height = height
        codec.pix_fmt = "yuv420p"
        codec.time_base = TIME_BASE
        codec.sample_aspect_ratio = pixel_aspect_ratio
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709

    def _encode(self, frame: Any) -> None:
        for packet in self.stream.encode(frame):
            # Otherwise the last frame would have no duration, and players would skip it.
            packet.duration = round(1 / self.frame_rate / float(packet.time_base))
            self.container.mux(packet)

    def write_frame(self, frame: Frame) -> None:
        """Append ``frame``. It is resized if the first frame had another size."""
        import av

        # 4:2:0 chroma needs even sides.
        height, width = frame.rgb.shape[:2]
        rgb: Any = cv2.copyMakeBorder(frame.rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self.container is None:
            self._open(rgb.shape[1], rgb.shape[0], frame.pixel_aspect_ratio)
        converted = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
            self.stream.codec_context.width,
            self.stream.codec_context.height,
            "yuv420p",
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
        )
        converted.time_base = TIME_BASE
        converted.pts = round(frame.time / TIME_BASE)
        self._encode(converted)
