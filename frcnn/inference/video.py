"""Reading and writing video files frame by frame, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from frcnn import drawing
from frcnn.files import replacing

# Playlists and the like are left out: they would open other files, or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg"
# Before 19, which Python 3.10 cannot have, PyAV must be told to accept tags that are not UTF-8.
_ANY_TAGS: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_USUAL_RATE = Fraction(25)
_MAX_PIXELS = 2**26  # of a frame; 8K has half as many
_BT709, _LIMITED_RANGE = 1, 1


class Frame(NamedTuple):
    picture: Image.Image  # as a player shows it
    time: Fraction  # in seconds from the first frame
    duration: Fraction


class Reader:
    """The frames of a file's main video stream. Once they are read, `damage` tells of any lost."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, ""
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        try:
            self._container: Any = av.open(f"file:{path}", container_options=options, **_ANY_TAGS)
        except av.FFmpegError as error:
            raise ValueError(f"{path} cannot be read as a video: {error.strerror}") from None
        stream: Any = self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            self.close()
            raise ValueError(f"{path} holds no video that can be decoded")
        stream.codec_context.options = {"max_pixels": str(_MAX_PIXELS)}
        self._stream = stream
        self.count: int | None = stream.frames or None
        self.rate: Fraction = stream.guessed_rate or stream.average_rate or _USUAL_RATE

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        unit, aspect = self._stream.time_base, self._stream.sample_aspect_ratio or 1
        origin = last = None
        for frame in self._decoded():
            # AVI has no times of showing, and those that FFmpeg makes up are out of order.
            stamp = frame.dts if self._container.format.name == "avi" else frame.pts
            time = Fraction(0) if last is None else last.time + last.duration
            if stamp is not None:
                stamp *= unit
                # Joined recordings start their clocks again.
                if origin is None or (last and stamp - origin <= last.time):
                    origin = stamp - time
                time = stamp - origin
            if last is None:  # Later frames take this size, should the stream change its own.
                size = max(1, round(frame.width * aspect)), frame.height
                turn = _turn(frame)
                if size[0] * size[1] > _MAX_PIXELS:
                    raise ValueError(f"{self.path} has frames of over {_MAX_PIXELS} pixels")
            pixels = frame.to_ndarray(width=size[0], height=size[1], format="rgb24")
            picture = Image.fromarray(turn(pixels))
            last = Frame(picture, time, (frame.duration or 0) * unit or 1 / self.rate)
            yield last
        if last is None:
            raise ValueError(f"{self.path} has no frame that can be decoded")

    def _decoded(self) -> Iterator[Any]:
        """Goes on past damage, as players do."""
        spoilt, end = 0, 0.0
        try:
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
                if packet.stream is not self._stream:
                    continue
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    spoilt += 1
                    continue
                spoilt += sum(frame.is_corrupt for frame in frames)
                yield from frames
        except av.FFmpegError as error:
            self.damage = f"it breaks off after {float(end):.1f} seconds ({error.strerror})"
        stated = (self._container.duration or 0) / av.time_base
        if end and end < stated - max(0.5, 2.0 / self.rate):
            self.damage = f"it ends after {float(end):.1f} of its {stated:.1f} seconds"
        elif spoilt:
            self.damage = f"{spoilt} of its frames are lost or spoilt"


def _turn(frame: Any) -> Callable[[np.ndarray], np.ndarray]:
    """What the frame's display matrix asks for: quarter turns and mirrors."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        return lambda pixels: pixels.swapaxes(0, 1)[:: -1 if b < 0 else 1, :: -1 if c < 0 else 1]
    return lambda pixels: pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


@contextmanager
def writing(path: Path, rate: Fraction) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame to an MP4 file, which appears when it is whole."""
    unit = Fraction(1, 90_000)
    with replacing(path) as partial, ExitStack() as stack:
        # With the index first, so is the signature.
        options = {"movflags": "+faststart"}
        container: Any = av.open(f"file:{partial}", "w", "mp4", container_options=options)
        stack.enter_context(container)
        stream = container.add_stream("h264", rate, {"preset": "veryfast", "bf": "0"})
        stream.metadata["handler_name"] = drawing.SIGNATURE.decode()
        coder = stream.codec_context
        coder.time_base, coder.colorspace, coder.color_range = unit, _BT709, _LIMITED_RANGE
        durations: dict[int, int] = {}

        def encode(frame: Any) -> None:
            try:
                packets = stream.encode(frame)
            except av.FFmpegError as error:
                raise ValueError(
                    f"{path} cannot be encoded as H.264 at {stream.width}x{stream.height} "
                    f"({error.strerror}); --no-pictures gives the detections alone"
                ) from None
            for packet in packets:
                packet.duration = durations.pop(packet.pts, 0)
                container.mux(packet)

        def write(frame: Frame) -> None:
            width, height = frame.picture.size
            # Players need even sides.
            pixels = np.pad(
                np.asarray(frame.picture), ((0, height % 2), (0, width % 2), (0, 0)), "edge"
            )
            if not coder.is_open:
                stream.height, stream.width = pixels.shape[:2]
            coded = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            coded.pts, coded.time_base = round(frame.time / unit), unit
            durations[coded.pts] = round(frame.duration / unit)
            encode(coded)

        yield write
        encode(None)
