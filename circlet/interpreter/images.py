"""Finds the images of a model's programs: in the cache, from a child process, or from the compiler.

A second start of a model gets no further than this module, which imports no kernel and no compiler. Beside
images, the cache holds the few facts about a model that would otherwise take its kernels to learn.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from circlet.interpreter.state import State, StateLayout, adopt, layout_of
from circlet.limits import Limits
from circlet.numerics import Numerics
from circlet.pal import cache, processor
from circlet.pal.image import file
from circlet.pal.image.format import Image, from_document, to_document
from circlet.pal.interface import Arrays
from circlet.pal.ir.constants import aligned_copy
from circlet.pal.ir.extents import LEAST_SYMBOL
from circlet.pal.ir.views import Array, Buffer, Extents
from circlet.pal.runtime.background import Job
from circlet.pal.runtime.executable import ImageSource, NativeExecutable, Shapes, Variant
from circlet.pal.runtime.resources import Resources
from circlet.schema.model import Tensor

T = TypeVar("T")

MOST_VARIANTS = 32
"""Of programs that differ in their guards alone."""
_LARGEST_SENT_MODEL = 64 * 2**20
"""A child process holds the model and its packed weights a second time, so a larger one gets none."""


class Settings(NamedTuple):
    """With the model, the processor and circlet's source, these decide every image."""

    numerics: Numerics
    target: str
    threads: int
    limits: dict[str, Any]


class Recipe(NamedTuple):
    """How any process can record a program again, given the shapes of its inputs."""

    subgraph: int
    wanted: Sequence[int]
    inputs: Sequence[int]
    state: StateLayout
    """What state there was before it was recorded."""
    part: tuple[int, int, Sequence[int]] | None = None
    """Unless it is the whole graph: the nodes where it starts and stops, and the tensors that it gives."""
    values: Sequence[tuple[int, Sequence[int], str]] = ()
    """Each tensor whose value it depends on, with its shape and its bytes in hexadecimal."""


Family: TypeAlias = Sequence[Sequence[int | None]]
"""The `closed_extents` of each input."""
CompileExact: TypeAlias = Callable[[Recipe, Variant], tuple[Image, Sequence[Buffer]]]
"""Gives the image, and the state that it uses."""


def closed_extents(tensor: Tensor, shape: Extents) -> tuple[int | None, ...]:
    """`shape` with None for each axis that becomes a symbol.

    That follows from the call alone, not from earlier ones, so the same call always runs the same program.
    """
    if not len(shape) == len(tensor.shape) == len(tensor.shape_signature):
        return tuple(None if size >= LEAST_SYMBOL else size for size in shape)
    return tuple(
        None if size >= LEAST_SYMBOL and (declared < 0 or size not in (declared, stored)) else size
        for size, declared, stored in zip(shape, tensor.shape_signature, tensor.shape, strict=True)
    )


class Entries:
    """The cache's entries for one model and its settings. A model that is not on disk gets none."""

    def __init__(self, model: bytes, is_on_disk: bool, settings: Settings) -> None:
        self.model, self.is_on_disk, self.settings = model, is_on_disk, settings
        digest = hashlib.sha256(model).hexdigest() if is_on_disk else None
        self._name = digest, settings, processor.identity()

    def key(self, *name: object) -> str:
        return cache.key(self._name, name)

    def read(self, *name: object) -> Any:
        return cache.read(self.key(*name), self.model) if self.is_on_disk else None

    def write(self, document: object, *name: object) -> None:
        if self.is_on_disk:
            cache.write(key := self.key(*name), file.dump(key, document, self.model))

    def remembered(self, compute: Callable[[], T], *name: object) -> T:
        """What `compute` gives, or gave in an earlier process. Its tuples may come back as lists."""
        if (found := self.read(*name)) is None:
            self.write(found := [compute()], *name)
        result: T = found[0]
        return result


class Images:
    """Makes the executables of one interpreter."""

    def __init__(self, entries: Entries, state: State, limits: Limits) -> None:
        self.entries, self.state = entries, state
        self.resources = Resources(entries.settings.threads, limits)
        self.has_background = len(entries.model) <= _LARGEST_SENT_MODEL

    def stored(
        self, recipe: Recipe, family: Family, arguments: Arrays, compile_exact: CompileExact
    ) -> NativeExecutable | None:
        """One for these arguments, if the cache has its image."""
        is_fixed = all(None not in extents for extents in family)
        exact = self.entries.read(recipe, Variant(tuple(x.shape for x in arguments))) if is_fixed else None
        for document in [exact] if exact else self._provisional(recipe, family):
            named = dict(self.state)  # an image for other shapes may bring state of another size
            image, state = from_document(document["image"]), adopt(named, document["state"])
            source = _Source(self, recipe, document["state"], compile_exact)
            if (executable := NativeExecutable(image, state, source, self.resources)).accepts(arguments):
                self.state.update(named)
                return executable
        return None

    def store(self, recipe: Recipe, family: Family, image: Image, state: Sequence[Buffer]) -> None:
        """Put a program's first image in the cache."""
        if image.is_exact:  # so no axis is open, and the family is the shapes
            name: tuple[object, ...] = (Variant(cast(Shapes, family)),)
        else:
            name = family, min(sum(1 for _ in self._provisional(recipe, family)), MOST_VARIANTS - 1)
        self.entries.write(self.document(image, state), recipe, *name)

    def _provisional(self, recipe: Recipe, family: Family) -> Iterator[Any]:
        """The stored ones of a family, which differ in their guards."""
        return takewhile(bool, (self.entries.read(recipe, family, number) for number in range(MOST_VARIANTS)))

    def document(self, image: Image, state: Sequence[Buffer]) -> dict[str, Any]:
        return {"image": to_document(image), "state": layout_of(self.state, state)}

    def executable(
        self, recipe: Recipe, image: Image, state: Sequence[Buffer], compile_exact: CompileExact
    ) -> NativeExecutable:
        source = _Source(self, recipe, layout_of(self.state, state), compile_exact)
        return NativeExecutable(image, state, source, self.resources)


class _Source(ImageSource):
    def __init__(
        self, images: Images, recipe: Recipe, state: StateLayout, compile_exact: CompileExact
    ) -> None:
        self._images, self._recipe, self._compile_exact = images, recipe, compile_exact
        self.has_background = images.has_background
        self._state = json.loads(json.dumps(state, default=int))

    def compile(self, variant: Variant) -> Image:
        image, state = self._compile_exact(self._recipe, variant)
        self._images.entries.write(self._images.document(image, state), self._recipe, variant)
        return image

    def stored(self, variant: Variant) -> Image | None:
        return _image_of(self._images.entries.read(self._recipe, variant), self._state)

    def start_job(self, variant: Variant, loaded: Sequence[Array]) -> Job:
        entries = self._images.entries
        request = json.dumps([entries.is_on_disk, entries.settings, self._recipe, variant], default=int)
        decode = partial(_decode, entries.key(self._recipe, variant), entries.model, self._state, loaded)
        return Job("circlet.interpreter.worker", [request.encode(), entries.model], decode)


def _image_of(document: Any, state: object) -> Image | None:
    """None unless it uses the same state as the image that it is to take over from."""
    return from_document(document["image"]) if document and document["state"] == state else None


def _decode(key: str, model: bytes, state: object, loaded: Sequence[Array], data: Array) -> Image | None:
    image = _image_of(file.load(key, data, model), state)
    return _sharing(image, loaded, data) if image and loaded else image


def _sharing(image: Image, loaded: Sequence[Array], data: Array) -> Image:
    """`image` with those of the `loaded` constants that equal its own, and with nothing left in `data`."""
    alike = {
        (constant.nbytes, constant[:64].tobytes(), constant[-64:].tobytes()): constant for constant in loaded
    }

    def own(array: Array) -> Array:
        return aligned_copy(array) if np.may_share_memory(array, data) else array

    def shared(constant: Array) -> Array:
        twin = alike.get((constant.nbytes, constant[:64].tobytes(), constant[-64:].tobytes()))
        return twin if twin is not None and np.array_equal(twin, constant) else own(constant)

    return image._replace(
        code=image.code._replace(bytes=own(image.code.bytes)),
        words=own(image.words),
        relocations=own(image.relocations),
        constants=list(map(shared, image.constants)),
        state=list(map(own, image.state)),
    )
