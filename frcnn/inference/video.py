"""Reading and writing video files frame by frame, through PyAV."""

import logging
import math
from collections import Counter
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
from frcnn.inference.sound import Sound, Track

log = logging.getLogger(__name__)

# Playlists and the like are left out: they would open other files, or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg"
# Before 19, which Python 3.10 cannot have, PyAV must be told to accept tags that are not UTF-8.
_ANY_TAGS: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_USUAL_RATE = Fraction(25)
_MAX_PIXELS = 2**26  # of a frame; 8K has half as many
_TICK = Fraction(1, 1000)  # seconds between frames that claim the same time
_RESTART = Fraction(1, 10)  # A clock that goes back by more seconds has been started again.
_BT709, _LIMITED_RANGE = 1, 1


class Frame(NamedTuple):
    picture: Image.Image  # as a player shows it
    time: Fraction  # in seconds from the first frame
    duration: Fraction


class Reader:
    """The frames of a file's main video stream, and if asked its main `sound` along with them.

    Once all are read, `ended` is true and `damage` tells of any that were lost.
    """

    def __init__(self, path: Path, *, sound: bool = False) -> None:
        self.path, self.damage, self.ended = path, "", False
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
        self.sound: Sound | None = None
        audio = self._container.streams.best("audio") if sound else None
        if audio and (coder := audio.codec_context) and coder.sample_rate and coder.channels:
            self.sound = Sound(audio, path)
        elif sound and self._container.streams.audio:
            log.warning("the sound of %s cannot be decoded, and is left out", path)

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        unit, aspect = self._stream.time_base, self._stream.sample_aspect_ratio or 1
        origin = last = None
        # AVI has no times of showing, and those that FFmpeg makes up are out of order. Its sound
        # starts with its first frame.
        is_avi = self._container.format.name == "avi"
        for frame in self._decoded():
            stamp = frame.dts if is_avi else frame.pts
            time = Fraction(0) if last is None else last.time + last.duration
            if stamp is not None:
                origin = stamp * unit - time if origin is None else origin
                time = max(stamp * unit - origin, last.time + _TICK if last else time)
                if self.sound and not is_avi:
                    self.sound.origin = origin
            if last is None:  # Later frames take this size, should the stream change its own.
                size = max(1, round(frame.width * aspect)), frame.height
                turn = _turn(frame)
                if size[0] * size[1] > _MAX_PIXELS:
                    raise ValueError(f"{self.path} has frames of over {_MAX_PIXELS} pixels")
            try:
                pixels = frame.to_ndarray(width=size[0], height=size[1], format="rgb24")
            except av.FFmpegError as error:
                raise ValueError(
                    f"{self.path} has colours that cannot be turned into RGB ({error.strerror})"
                ) from None
            picture = Image.fromarray(turn(pixels))
            last = Frame(picture, time, (frame.duration or 0) * unit or 1 / self.rate)
            yield last
        if last is None:
            raise ValueError(f"{self.path} has no frame that can be decoded")
        self.ended = True

    def _decoded(self) -> Iterator[Any]:
        """Goes on past damage, as players do."""
        spoilt, end = 0, 0.0
        try:
            for packet in _on_one_clock(self._container.demux(), self.rate):
                if packet.pts is not None:
                    end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
                    if self.sound and packet.stream is self.sound.stream:
                        self.sound.packets.append(packet)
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


def _on_one_clock(packets: Iterator[Any], rate: Fraction) -> Iterator[Any]:
    """Joined recordings start their clocks again. All streams of one are moved by the same time."""
    shifts, end = [Fraction(0)], Fraction(0)
    parts, latest = Counter[int](), dict[int, Fraction]()  # by stream
    for packet in packets:
        if packet.pts is not None and packet.stream.type in ("video", "audio"):
            index, unit = packet.stream.index, packet.time_base
            if packet.dts is not None:  # Only these times are in order.
                time = packet.dts * unit
                parts[index] += time < latest.get(index, time) - _RESTART
                latest[index] = time
            if parts[index] == len(shifts):
                shifts.append(end - packet.pts * unit)
            packet.pts += round(shifts[parts[index]] / unit)
            end = max(end, packet.pts * unit + ((packet.duration or 0) * unit or 1 / rate))
        yield packet


def _turn(frame: Any) -> Callable[[np.ndarray], np.ndarray]:
    """What the frame's display matrix asks for: quarter turns and mirrors."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        return lambda pixels: pixels.swapaxes(0, 1)[:: -1 if b < 0 else 1, :: -1 if c < 0 else 1]
    return lambda pixels: pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


@contextmanager
def writing(path: Path, source: Reader) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame, with the sound so far, to an MP4 file.

    The file appears when the block ends.
    """
    unit = Fraction(1, 90_000)
    with replacing(path) as partial, ExitStack() as stack:
        # With the index first, so is the signature.
        options = {"movflags": "+faststart"}
        container: Any = av.open(f"file:{partial}", "w", "mp4", container_options=options)
        stack.enter_context(container)
        stream = container.add_stream("h264", source.rate, {"preset": "veryfast", "bf": "0"})
        stream.metadata["handler_name"] = drawing.SIGNATURE.decode()
        coder = stream.codec_context
        coder.time_base, coder.colorspace, coder.color_range = unit, _BT709, _LIMITED_RANGE
        durations: dict[int, int] = {}
        track = Track(source.sound, container) if source.sound else None

        def encode(frame: Any) -> None:
            try:
                packets = stream.encode(frame)
            except av.FFmpegError as error:
                raise ValueError(
                    f"{path} cannot be encoded as H.264 at {coder.width}x{coder.height} "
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
                coder.height, coder.width = pixels.shape[:2]
            coded = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            coded.pts, coded.time_base = round(frame.time / unit), unit
            durations[coded.pts] = round(frame.duration / unit)
            encode(coded)
            if track:
                track.write(frame.time + frame.duration)

        yield write
        encode(None)
        if track:
            if source.ended:  # The sound may outlast the frames.
                track.write(math.inf)
            track.finish()
