"""What a front end computes: the kinds of features, their settings, and presets for published models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from circlet.errors import InputError, quoted

_LONGEST_FFT = 2**14
_MOST_CHANNELS = 1024


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of `circlet front-end` with the same name. Lengths are in samples of sound."""

    kind: str
    rate: int = 16000
    window: int = 480
    hop: int = 160
    fft: int = 512
    power: int = 1
    """1 for the spectrum's magnitudes, 2 for their squares."""
    channels: int = 40
    low: float = 125
    high: float = 7500
    """The edges of the mel scale, in Hz."""
    log_offset: float = 1e-6
    """Added before the logarithm."""
    coefficients: int = 13
    no_pcan: bool = False
    int8: bool = False
    """Give the codes that micro_speech and ESPHome feed their models, not floats."""

    @property
    def features(self) -> int:
        """The values in a frame."""
        return {"spectrogram": self.fft // 2 + 1, "mfcc": self.coefficients}.get(self.kind, self.channels)

    def __post_init__(self) -> None:
        obeyed = OBEYED[self.kind]
        # The microfrontend's logarithm needs an FFT of 64, and TFLite Micro crashes on one of 2.
        shortest = 33 if self.kind == "microfrontend" else 4
        rules = (
            ("rate", self.rate >= 1, "1 or more"),
            ("hop", self.hop >= 1, "1 or more"),
            ("window", shortest <= self.window <= _LONGEST_FFT, f"from {shortest} to {_LONGEST_FFT}"),
            ("fft", self.window <= self.fft <= _LONGEST_FFT, f"from --window to {_LONGEST_FFT}"),
            (
                "fft",
                self.fft % 2 == 0 and 30**14 % max(self.fft, 1) == 0,
                "even, with no prime factor above 5",
            ),
            ("power", self.power in (1, 2), "1 or 2"),
            ("channels", 1 <= self.channels <= _MOST_CHANNELS, f"from 1 to {_MOST_CHANNELS}"),
            ("high", self.high <= self.rate / 2, "at most half of --rate"),
            ("low", 0 <= self.low < self.high, "from 0 to below --high"),
            ("log_offset", 1e-37 < self.log_offset < 1e37, "above 0, so that silence has a logarithm"),
            ("coefficients", 1 <= self.coefficients <= self.channels, "from 1 to --channels"),
        )
        for name, holds, rule in rules:
            if name in obeyed and not holds:
                raise InputError(f"{flag(name)} must be {rule}, not {getattr(self, name):g}")


_FRAMING = ("rate", "window", "hop")
_MEL = ("channels", "low", "high")
OBEYED = {
    "spectrogram": (*_FRAMING, "fft", "power"),
    "log-mel": (*_FRAMING, "fft", "power", *_MEL, "log_offset"),
    "mfcc": (*_FRAMING, "fft", "power", *_MEL, "log_offset", "coefficients"),
    "microfrontend": (*_FRAMING, *_MEL, "no_pcan", "int8"),
}
"""The settings of each kind."""

PRESETS = {
    "mlperf-kws": Settings("mfcc", hop=320, low=20, high=4000, coefficients=10),
    "microwakeword": Settings("microfrontend", int8=True),
}


def settings_for(name: str, **changes: Any) -> Settings:
    """A kind's defaults or a preset, with `changes`. By default the FFT is the next power of two."""
    if name not in OBEYED and name not in PRESETS:
        raise InputError(f"there is no front end {quoted(name)}; there are: {', '.join([*OBEYED, *PRESETS])}")
    start = PRESETS.get(name) or Settings(name)
    if ignored := [flag(change) for change in changes if change not in OBEYED[start.kind]]:
        raise InputError(f"{' and '.join(ignored)} would have no effect on {name}")
    changes.setdefault("fft", 1 << (changes.get("window", start.window) - 1).bit_length())
    return replace(start, **changes)


def flag(name: str) -> str:
    """The command-line flag for a setting."""
    return f"--{name.replace('_', '-')}"
