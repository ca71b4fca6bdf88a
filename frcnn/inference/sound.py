"""Carrying a video's sound over into an MP4 file."""

import logging
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

log = logging.getLogger(__name__)

# What players take in an MP4 file. At lower rates it has no place for MP3.
_COPIED, _LOWEST_RATE = ("aac", "ac3", "alac", "eac3", "flac", "mp3", "opus"), 16_000
_RATE = 48_000  # of what is coded anew
_LEAD = Fraction(1, 10)  # The seconds before the first frame that a decoder needs to settle.


class Sound:
    """The packets of a file's sound that have been read, on the clock of its frames."""

    def __init__(self, stream: Any, path: Path) -> None:
        self.stream, self.path = stream, path
        self.packets: deque[Any] = deque()
        self.origin = Fraction(0)  # the time of the first frame

    def take(self, end: Fraction | float) -> Iterator[Any]:
        """Those that begin less than `end` seconds after the first frame, timed from that."""
        unit = self.stream.time_base
        shift = round(self.origin / unit)
        while self.packets and (self.packets[0].pts - shift) * unit < end:
            packet = self.packets.popleft()
            packet.pts = packet.dts = packet.pts - shift
            if (packet.pts + (packet.duration or 0)) * unit > -_LEAD:
                yield packet


class Track:
    """A stream of `container` that gets the packets of `sound`, or else their sound in AAC."""

    def __init__(self, sound: Sound, container: Any) -> None:
        self._sound, self._container = sound, container
        self._last: Fraction | None = None
        self._lost = 0
        coder = sound.stream.codec_context
        self._resampler: Any = None
        if coder.codec.canonical_name in _COPIED and coder.sample_rate >= _LOWEST_RATE:
            self._stream = container.add_stream_from_template(sound.stream, opaque=True)
        else:
            layout = "mono" if coder.channels == 1 else "stereo"
            self._stream = container.add_stream("aac", _RATE, layout=layout)
            self._resampler = av.AudioResampler("fltp", layout, _RATE)

    def write(self, end: Fraction | float) -> None:
        """Adds what begins before `end`, in seconds."""
        for packet in self._sound.take(end):
            try:
                if self._resampler:
                    for frame in packet.decode():
                        self._encode(frame)
                else:
                    self._add(packet)
            except OSError:
                raise
            except (av.FFmpegError, ValueError):
                self._lost += 1

    def finish(self) -> None:
        if self._resampler:
            self._encode(None)
        if self._lost:
            log.warning("%s: left out %d damaged pieces of sound", self._sound.path, self._lost)

    def _encode(self, frame: Any) -> None:
        for part in [*self._resampler.resample(frame), *([] if frame else [None])]:
            for packet in self._stream.encode(part):
                self._add(packet)

    def _add(self, packet: Any) -> None:
        time = packet.pts * packet.time_base
        # Joined recordings may overlap, and a track's times must grow by a sample or more.
        if self._last is None or (time - self._last) * self._stream.codec_context.sample_rate >= 1:
            self._last, packet.stream = time, self._stream
            self._container.mux(packet)
