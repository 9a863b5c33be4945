"""Small video files, and their decoded frames."""

from fractions import Fraction

import av
import numpy as np

HEIGHT = 48
WIDTH = 64


def make_frame(index, height=HEIGHT, width=WIDTH):
    """Return a frame whose top left quarter is red, and whose green level is its index."""
    rgb = np.zeros((height, width, 3), np.uint8)
    rgb[: height // 2, : width // 2, 0] = 220
    rgb[..., 1] = 4 * index % 256
    # Noise gives each packet about the same size.
    rgb[-8:, :, 2] = np.random.default_rng(index).integers(0, 256, (8, width))
    return rgb


def write_video(
    path,
    frame_count=6,
    *,
    rate=Fraction(30000, 1001),
    codec="libx264",
    size=(WIDTH, HEIGHT),
    timestamps=None,
    rotation=None,
    has_leading_index=True,
    audio_seconds=0,
):
    """Write frames from `make_frame`. `rotation` has the arguments of `set_display_rotation`."""
    is_mp4 = str(path).endswith((".mp4", ".mov"))
    options = dict(movflags="+faststart") if is_mp4 and has_leading_index else {}
    with av.open(f"file:{path}", "w", container_options=options) as container:
        stream = container.add_stream(codec, rate)
        context = stream.codec_context
        context.width, context.height = size
        context.pix_fmt = (
            "yuvj420p" if codec == "mjpeg" else "yuv444p" if size[0] % 2 else "yuv420p"
        )
        if rotation:
            stream.set_display_rotation(**rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        for index in range(frame_count):
            frame = av.VideoFrame.from_ndarray(make_frame(index, *size[::-1]), "rgb24")
            frame.pts = timestamps[index] if timestamps else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate = 8000
            samples.pts = 0
            container.mux(audio.encode(samples) + audio.encode(None))
    return path


def decode_video(path):
    """Return the stored frames as RGB arrays, their times, and the mean frame rate."""
    with av.open(f"file:{path}") as container:
        frames = list(container.decode(video=0))
        rate = container.streams.video[0].average_rate
    return [frame.to_ndarray(format="rgb24") for frame in frames], [x.time for x in frames], rate
