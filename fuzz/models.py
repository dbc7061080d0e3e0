"""Damages whole models, then loads and runs them on both PALs: python -m fuzz.models

A trial passes if the PALs refuse alike, with a CircletError, or agree. They must agree to the bit unless
the model sums floats, which each PAL does in its own order.
"""

import math
from functools import cache

import numpy as np

import circlet
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.native import NativePal
from circlet.pal.reference import ReferencePal
from fuzz import campaign
from fuzz.mutation import damage_bytes, damage_structure, pick, sprinkled
from fuzz.seeds import seeds
from tests.support.guarded import GuardedPal
from tests.support.models import assert_same, random_values

LIMITS = circlet.Limits(
    tensor_bytes=2**23, arena_bytes=2**27, table_bytes=2**24, operations=10**9, loop_iterations=300
)
"""Low enough that whatever passes them ends well within the time-out."""


class WatchfulPal(ReferencePal):
    """The reference PAL, noting whether a result depends on the order of float operations."""

    is_exact = True

    def reduce(self, how, terms, depth_rank, initial):
        self.is_exact &= terms.dtype.kind != "f" or how in ("minimum", "maximum")
        return super().reduce(how, terms, depth_rank, initial)

    def dot(self, x, weights, bound):
        self.is_exact &= x.dtype.kind != "f"
        return super().dot(x, weights, bound)

    def depthwise(self, x, weights, bound):
        self.is_exact &= x.dtype.kind != "f"
        return super().depthwise(x, weights, bound)


def any_native_pal(rng):
    """Mostly the best target, and mostly between guard pages."""
    target = pick(rng, [None, None, pick(rng, list(host_targets()))])
    return pick(rng, [NativePal(target), GuardedPal(target, at_start=True), *[GuardedPal(target)] * 2])


def attempt(action, *arguments, **settings):
    try:
        return action(*arguments, **settings)
    except circlet.CircletError as error:
        message = str(error)
    assert "not enough memory" not in message, f"the limits let it through: {message}"
    assert message.replace("\n  ", "").isprintable(), message
    return None


class Trials:
    def __init__(self, seeds):
        self.seeds = seeds
        # A large model takes longer and shows no more, so it is picked less often.
        weights = np.array([min(1, 5000 / len(seed.model)) for seed in seeds]) ** 0.75
        self.weights = weights / weights.sum()
        self.loaded = cache(circlet.load)

    def mutant(self, rng):
        seed = self.seeds[rng.choice(len(self.seeds), p=self.weights)]
        if rng.random() < 0.25:
            return seed, damage_bytes(rng, seed.model)
        return seed, damage_structure(rng, self.loaded(seed.model))

    def __call__(self, number, counts):
        rng = np.random.default_rng(number)
        seed, data = self.mutant(rng)
        settings = {"limits": LIMITS, "numerics": pick(rng, ["tflm", "tflm", "litert"])}
        watchful = WatchfulPal()
        reference = attempt(circlet.Interpreter, data, watchful, **settings)
        if reference is None:
            counts["refused at load"] += 1
            return
        native = circlet.Interpreter(reference.model, any_native_pal(rng), **settings)
        attempt(lambda: (reference.outputs, reference.arena.size))
        runs = 0
        for inputs in _input_sets(rng, reference.inputs, seed.inputs):
            expected, found = attempt(reference.run, *inputs), attempt(native.run, *inputs)
            if watchful.is_exact:
                assert (expected is None) == (found is None), f"{seed.name}: only one PAL refuses"
            if expected is None or found is None:
                counts["calls refused"] += 1
                continue
            runs += 1
            if watchful.is_exact:
                _assert_equal(found, expected, seed.name)
                counts["runs equal to the bit"] += 1
        counts.update({"runs on each PAL": runs, "models that ran": int(runs > 0)})


def _assert_equal(found, expected, label):
    for ours, theirs in zip(found, expected, strict=True):
        # In float64, NumPy's functions and the C library's may differ in the last place.
        assert_same([ours], [theirs], rtol=2.0**-51 * (ours.dtype == np.float64), label=label)


def _input_sets(rng, infos, known):
    """Inputs that are plausible, then extreme, then of any value and, where allowed, other extents."""
    if any(math.prod(info.shape) * info.dtype.itemsize > LIMITS.tensor_bytes for info in infos):
        return
    plausible = [
        known[at]
        if at < len(known) and (known[at].dtype, known[at].shape) == (info.dtype, info.shape)
        else random_values(rng, info.tensor.type.value.replace("resource", "int32"), info.shape, 0, 3)
        for at, info in enumerate(infos)
    ]
    yield plausible
    yield [pick(rng, [array, sprinkled(rng, array), sprinkled(rng, array)]) for array in plausible]
    free = pick(rng, [0, 1, 2, 3, 7])
    shapes = [[free if extent < 0 else extent for extent in info.shape_signature] for info in infos]
    if all(math.prod(shape) <= LIMITS.tensor_bytes for shape in shapes):
        yield [_noise(rng, info.dtype, shape) for info, shape in zip(infos, shapes, strict=True)]


def _noise(rng, dtype, shape):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


if __name__ == "__main__":
    parser = campaign.parser(__doc__)
    parser.add_argument("--seeds", metavar="FOLDER", help="more models to start from")
    options = parser.parse_args()
    campaign.main(Trials(seeds(options.seeds)), options)
