"""The audio front end, against TFLite Micro."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import circlet
from circlet import InputError, LimitError, ModelError, UnsupportedError
from tests.support import peers
from tests.support.models import (
    PALS,
    OneOperator,
    assert_matches_peer,
    assert_outputs,
    assert_same,
    code_range,
    const,
    feed,
    random_values,
    result,
    rngs,
)

few = settings(max_examples=8)
outer_shapes = st.sampled_from([(), (1,), (3,), (2, 2)])
SCHEMA_TYPES = {"float32": 0, "int32": 2, "int16": 7}


def signal(name, inputs, outputs, **options):
    return OneOperator(f"Signal{name}", inputs, outputs, custom=True, **options)


def samples(rng, shape, type="int16"):
    return random_values(rng, type, shape, *((-(2**30), 2**30) if type == "int32" else ()))


def magnitudes(rng, count, type="uint32"):
    """Unsigned numbers of every bit length."""
    bits = np.iinfo(type).bits
    return rng.integers(0, 2**bits, count, type) >> rng.integers(0, bits, count, type)


def stream(rng, shape, type="int16", steps=9):
    return [[samples(rng, shape, type)] for _ in range(steps)]


@few
@given(rngs, outer_shapes, st.integers(1, 20), st.integers(0, 45))
def test_delay(rng, outer, size, delay):
    steps = stream(rng, (*outer, size))
    op = signal("Delay", [feed(steps[0][0])], [result("int16", (*outer, size))], delay_length=delay)
    assert_matches_peer(op.model, steps)


def framer(x, size, step, prefill):
    outputs = [result("int16", (*x.shape[:-1], x.shape[-1] // step, size)), result("bool")]
    return signal("Framer", [feed(x)], outputs, frame_size=size, frame_step=step, prefill=prefill)


def assert_valid_outputs_match(model, steps):
    """TFLite Micro leaves the data unwritten while its flag is false."""
    expected = peers.tflm(model, steps)
    assert any(is_valid for _, is_valid in expected)
    for pal in ("reference", "native"):
        interpreter = circlet.Interpreter(model, pal=pal)
        for inputs, outputs in zip(steps, expected, strict=True):
            first = 0 if outputs[1] else 1
            assert_same(interpreter.run(*inputs)[first:], outputs[first:])


@settings(max_examples=15)
@given(rngs, outer_shapes, st.integers(2, 7), st.integers(0, 12), st.integers(1, 3), st.booleans())
def test_framer(rng, outer, step, overlap, frames, prefill):
    steps = stream(rng, (*outer, frames * step))
    assert_valid_outputs_match(framer(steps[0][0], step + overlap, step, prefill).model, steps)


def test_framer_gives_zeros_until_a_frame_is_full():
    x = np.arange(1, 7, dtype=np.int16)
    framer(x, 3, 2, False).expect(np.int16([[0, 0, 0], [1, 2, 3], [3, 4, 5]]), np.array(False))


@settings(max_examples=15)
@given(rngs, st.integers(1, 20), st.integers(0, 3), st.integers(0, 3), st.integers(1, 4))
def test_stacker(rng, channels, left, right, step):
    steps, frames = stream(rng, (channels,), steps=12), left + right + 1
    op = signal(
        "Stacker",
        [feed(steps[0][0])],
        [result("int16", (frames * channels,)), result("bool")],
        num_channels=channels,
        stacker_left_context=left,
        stacker_right_context=right,
        stacker_step=min(step, frames),
    )
    assert_valid_outputs_match(op.model, steps)


@few
@given(rngs, st.sampled_from(["int16", "float32"]), outer_shapes, st.integers(1, 9), st.integers(0, 20))
def test_overlap_add(rng, type, outer, step, overlap):
    frames = int(rng.integers(1, 4))
    steps = stream(rng, (*outer, frames, step + overlap), type)
    out = result(type, (*outer, frames * step))
    op = signal("OverlapAdd", [feed(steps[0][0])], [out], T=SCHEMA_TYPES[type], frame_step=step)
    assert_matches_peer(op.model, steps)


@few
@given(rngs, outer_shapes, st.integers(1, 40), st.integers(0, 16), st.booleans())
def test_window(rng, outer, size, shift, is_constant):
    inputs = [feed(samples(rng, (*outer, size))), feed(samples(rng, size)).as_constant(is_constant)]
    signal("Window", inputs, [result("int16", (*outer, size))], shift=shift).check()


def auto_scale(x):
    return signal("FftAutoScale", [feed(x, "int16")], [result("int16", np.shape(x)), result("int32")])


def test_auto_scale_at_every_level():
    rng = np.random.default_rng(0)
    steps = [[random_values(rng, "int16", 37, 1 - 2**bits, 2**bits - 1)] for bits in range(16)]
    assert_matches_peer(auto_scale(steps[0][0]).model, steps)


def test_auto_scale_counts_the_lowest_sample_as_loud():
    """TFLite Micro forgets it, and shifts it out."""
    auto_scale([-32768, 1]).expect(np.int16([-32768, 1]), np.int32(0))


def fft(name, x, length):
    shape = (*x.shape[:-1], length + 2 * (name == "Rfft"))
    type = x.dtype.name
    return signal(name, [feed(x)], [result(type, shape)], T=SCHEMA_TYPES[type], fft_length=length)


@pytest.mark.parametrize("name", ["Rfft", "Irfft"])
@pytest.mark.parametrize(
    ("type", "length"),
    [("int16", n) for n in (4, 6, 10, 64, 240, 512)] + [("int32", 8), ("int32", 120), ("float32", 120)],
)
def test_fft(name, type, length):
    rng = np.random.default_rng(length)
    x = samples(rng, (3, length + 2 if name == "Irfft" else length - length // 5), type)
    if type != "float32":
        x[0] = rng.choice(code_range(type), x.shape[1])
    fft(name, x, length).check(**({"atol": 1e-5} if type == "float32" else {}))


def test_fixed_point_fft_at_every_length_up_to_1024():
    rng = np.random.default_rng(0)
    smooth = {2**i * 3**j * 5**k for i in range(1, 11) for j in range(6) for k in range(4)}
    for length in sorted(n for n in smooth if 4 <= n <= 1024):
        op = fft("Rfft", samples(rng, length), length)
        assert_same(op.run(), op.peer_outputs("tflm"), label=f"length {length}")


def test_fft_of_length_two():
    """TFLite Micro crashes."""
    fft("Rfft", np.float32([3, 1]), 2).expect(np.float32([4, 0, 2, 0]))
    fft("Irfft", np.float32([4, 0, 2, 0]), 2).expect(np.float32([3, 1]))


@few
@given(rngs, st.integers(1, 40))
def test_energy(rng, bins):
    start, end = sorted(rng.integers(0, bins + 1, 2))
    x = feed(samples(rng, 2 * bins))
    op = signal("Energy", [x], [result("uint32", (bins,))], start_index=start, end_index=end)
    expected = np.zeros(bins, np.uint32)
    expected[start:end] = op.peer_outputs("tflm")[0][start:end]  # it leaves the rest unwritten
    op.expect(expected)


def filter_bank(x, weights, first_bins, first_weights, widths, is_constant=True):
    tables = [
        feed(table, "int16").as_constant(is_constant)
        for table in (*weights, first_bins, first_weights, widths)
    ]
    channels = len(widths) - 1
    return signal("FilterBank", [feed(x), *tables], [result("uint64", (channels,))], num_channels=channels)


@few
@given(rngs, st.integers(1, 20), st.integers(0, 9), st.booleans())
def test_filter_bank(rng, channels, widest, is_constant):
    layout = [rng.integers(0, high + 1, channels + 1) for high in (40 - widest, 30 - widest, widest)]
    filter_bank(magnitudes(rng, 41), samples(rng, (2, 31)), *layout, is_constant).check()


def square_root(x, bits):
    inputs = [feed(x, "uint64"), feed(bits, "int32")]
    return signal("FilterBankSquareRoot", inputs, [result("uint32", (len(x),))])


@pytest.mark.parametrize("bits", [0, 5])
def test_square_root_at_rounding_boundaries(bits):
    rng = np.random.default_rng(0)
    roots = [*range(1, 12), 2**16 - 1, 2**16, 2**32 - 1, *magnitudes(rng, 200).tolist()]
    edges = [max(r * r + gap, 0) for r in roots for gap in (-1, 0, r, r + 1, 2 * r)]
    square_root([*edges, *magnitudes(rng, 200, "uint64").tolist()], bits).check()


@pytest.mark.parametrize("pal", PALS)
def test_square_root_takes_its_one_shift_at_any_rank(pal):
    """TFLite Micro takes only a scalar."""
    x = [4, 900, 2**40]
    assert_same(square_root(x, [[1]]).run(pal), square_root(x, 1).peer_outputs("tflm"))


def spectral_subtraction(rng, channels, clamping):
    bits = int(rng.integers(8, 17))
    even, odd, least = rng.integers(0, 2**bits, 3)
    return signal(
        "FilterBankSpectralSubtraction",
        [feed(np.zeros(channels, np.uint32))],
        [result("uint32", (channels,))] * 2,
        num_channels=channels,
        smoothing=even,
        one_minus_smoothing=2**bits - even,
        alternate_smoothing=odd,
        alternate_one_minus_smoothing=2**bits - odd,
        min_signal_remaining=least,
        smoothing_bits=rng.integers(0, 12),
        spectral_subtraction_bits=bits,
        clamping=clamping,
    )


@few
@given(rngs, st.integers(1, 40), st.booleans())
def test_spectral_subtraction(rng, channels, clamping):
    steps = [[magnitudes(rng, channels)] for _ in range(6)]
    assert_matches_peer(spectral_subtraction(rng, channels, clamping).model, steps)


@few
@given(rngs, st.integers(0, 20))
def test_pcan(rng, shift):
    inputs = [
        feed(magnitudes(rng, 500)),
        feed(magnitudes(rng, 500)),
        const(samples(rng, 125) >> rng.integers(3), "int16"),
    ]
    signal("PCAN", inputs, [result("uint32", (500,))], snr_shift=shift).check()


@few
@given(rngs, st.integers(0, 6), st.sampled_from([1, 64, 1600, 5000]))
def test_log(rng, bits, scale):
    x, out = feed(magnitudes(rng, 2000)), result("int16", (2000,))
    signal("FilterBankLog", [x], [out], input_correction_bits=bits, output_scale=scale).check()


@pytest.mark.parametrize("pal", ["reference", "native"])
def test_private_state_resets_pickles_and_stays_out_of_batches(pal):
    steps = stream(np.random.default_rng(0), (4,), steps=3)
    model = framer(steps[0][0], 7, 2, True).model
    expected = peers.tflm(model, steps)
    interpreter = circlet.Interpreter(model, pal=pal)
    interpreter.run(*steps[0])
    batch = interpreter.run_batch(np.stack([steps[0][0]] * 2))
    assert_same([stack[1, ...] for stack in batch], expected[0])
    assert_same(pickle.loads(pickle.dumps(interpreter)).run(*steps[1]), expected[1])
    interpreter.reset()
    assert_same(interpreter.run(*steps[0]), expected[0])


def test_a_stream_may_arrive_in_pieces_of_any_length():
    x = feed(np.zeros(2, np.int16), signature=[-1])
    op = signal("Delay", [x], [result("int16")], delay_length=2)
    pieces = [[np.int16(piece)] for piece in ([1], [], [2, 3, 4])]
    assert_outputs(op.model, pieces, [[np.int16(piece)] for piece in ([0], [], [0, 1, 2])])


def test_signatures():
    x = feed(np.zeros((2, 8), np.int16), signature=[-1, 8])
    outputs = [result("int16"), result("bool")]
    assert signal("Framer", [x], outputs, frame_size=6, frame_step=4).signatures() == [(-1, 2, 6), ()]
    assert signal("Rfft", [x], outputs[:1], fft_length=16).signatures() == [(-1, 18)]
    assert signal("OverlapAdd", [x], outputs[:1], frame_step=4).signatures() == [(-1,)]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("Delay", {}, ModelError, "delay_length is missing"),
        ("Delay", {"delay_length": "3"}, ModelError, "not str"),
        ("Delay", {"delay_length": -1}, ModelError, "from 0 to"),
        ("Delay", {"delay_length": 2**31 - 1}, LimitError, "history"),
        ("OverlapAdd", {"frame_step": 9}, ModelError, "from 1 to 8"),
        ("Rfft", {"fft_length": 9}, ModelError, "must be even"),
        ("Rfft", {"fft_length": 4}, ModelError, "more than its fft_length"),
        ("Rfft", {"fft_length": 14}, UnsupportedError, "prime factor"),
        ("Rfft", {"fft_length": 2**30}, UnsupportedError, "up to"),
        ("Irfft", {"fft_length": 8}, ModelError, r"not \[2, 10\]"),
    ],
)
def test_bad_options_are_refused(name, options, error, message):
    signal(name, [feed(np.zeros((2, 8), np.int16))], [result("int16")], **options).refused(error, message)


def test_bad_tables_and_shifts_are_refused():
    x, weights = np.zeros(4, np.uint32), np.ones((2, 4))
    filter_bank(x, weights, [0, 3], [0, 0], [2, 2]).refused(ModelError, "outside 'in0'")
    filter_bank(x, weights, [0, 0], [-1, 0], [2, 2], False).fails(InputError, "outside 'in1'")
    pcan = signal("PCAN", [feed(x), feed(x), const(np.zeros(9, np.int16))], [result("uint32")], snr_shift=6)
    pcan.refused(ModelError, "table of gains")
    square_root([4], 32).fails(InputError, "from 0 to 31")
    framer(np.zeros(5, np.int16), 4, 2, True).refused(ModelError, "does not divide")
