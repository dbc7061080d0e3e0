"""Write a front end: a model that turns a window of 16-bit sound into the features that another model takes.

kinds:
  spectrogram     the magnitudes of tf.signal.stft, for sound from -1 to 1
  log-mel         log(spectrogram @ tf.signal.linear_to_mel_weight_matrix + offset)
  mfcc            tf.signal.mfccs_from_log_mel_spectrograms of that
  microfrontend   TFLite Micro's integer library, with its noise reduction and gain control

presets:
  mlperf-kws      mfcc --hop 320 --low 20 --high 4000 --coefficients 10, for MLPerf Tiny's keyword spotter
  microwakeword   microfrontend --int8, for ESPHome's wake words and voice detector
"""

from __future__ import annotations

import argparse

from circlet.cli import options
from circlet.cli.display import print_json, print_notes
from circlet.errors import InputError, printable, quoted
from circlet.workbench.files import atomic_output
from circlet.workbench.front_ends.building import build_front_end
from circlet.workbench.front_ends.settings import OBEYED, Settings, flag, settings_for

EXAMPLES = """
  circlet front-end mlperf-kws -o mfcc.tflite
  circlet front-end log-mel --window 400 --hop 160 --channels 64 -o log_mel.tflite
  circlet run kws.tflite yes.wav --front-end mfcc.tflite --top 1
"""

_SETTINGS = {
    "rate": ("HZ", "the sound's sample rate"),
    "window": ("N", "the samples of sound in a frame"),
    "hop": ("N", "the samples from one frame's start to the next"),
    "fft": ("N", "the FFT's length"),
    "power": ("N", "1 for the spectrum's magnitudes, 2 for their squares"),
    "channels": ("N", "the mel channels"),
    "low": ("HZ", "where the lowest channel starts"),
    "high": ("HZ", "where the highest channel ends"),
    "log_offset": ("X", "what is added before the logarithm"),
    "coefficients": ("N", "the MFCCs to keep"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("kind", metavar="KIND", help="one of the kinds or presets above")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a .tflite or .circle file")
    add = parser.add_argument_group(
        "settings, which must be those that the model was trained with"
    ).add_argument
    for name, (metavar, meaning) in _SETTINGS.items():
        number = options.finite_number if name in ("low", "high", "log_offset") else options.whole_number(1)
        default = "the next power of two" if name == "fft" else getattr(Settings, name)
        add(flag(name), type=number, metavar=metavar, help=f"{meaning} (default: {default})")
    add("--no-pcan", action="store_true", default=None, help="microfrontend: leave out its gain control")
    add(
        "--int8",
        action="store_true",
        default=None,
        help="microfrontend: give codes as ESPHome does, not floats",
    )


def execute(args: argparse.Namespace) -> int:
    given = {name: getattr(args, name) for name in (*_SETTINGS, "no_pcan", "int8")}
    settings = settings_for(args.kind, **{name: value for name, value in given.items() if value is not None})
    if not args.output.lower().endswith((".tflite", ".circle")):
        raise InputError(f"-o takes a .tflite or .circle file, not {quoted(args.output)}")
    model = build_front_end(settings, "circle" if args.output.lower().endswith(".circle") else "tflite")
    with atomic_output(args.output) as file:
        file.write(model)
    if args.kind == "mlperf-kws":
        advice = "without --full-scale, or a gain in the firmware, its model gets about 83% right, not 91%"
        print_notes([f"MLPerf's training scales each clip to a peak of 1; {advice}"])
    used = {name: getattr(settings, name) for name in OBEYED[settings.kind]}
    if args.json:
        print_json({"kind": settings.kind, **used, "features": settings.features, "file": args.output})
        return 0
    words = [
        flag(name) + ("" if value is True else f" {value:g}")
        for name, value in used.items()
        if value is not False
    ]
    print(settings.kind, *words)
    print(f"wrote {printable(args.output)}: {settings.features} features for each window")
    return 0
