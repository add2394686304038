"""How processors cut an image into tokens. A family is one of these rules, and its figures."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple


class Cut(NamedTuple):
    """One image, as the encoder takes it."""

    tokens: int  # that the encoder gives
    markers: int  # further tokens of the prompt, around and between those
    tiles: int = 1  # parts that the encoder takes one by one


@dataclass(frozen=True)
class Fixed:
    """Every image is resized to the same square."""

    tokens: int
    markers: int = 0
    settings: ClassVar[dict[str, str]] = {}  # keys of --mm-processor-kwargs, and the fields that they set

    def cut(self, width: int, height: int) -> Cut:
        """Whatever its size."""
        return Cut(self.tokens, self.markers)


@dataclass(frozen=True)
class PixelBounds:
    """A token for each square of `side` pixels, once the image's area is brought within bounds."""

    side: int
    min_pixels: int
    max_pixels: int
    most_aspect_ratio: ClassVar[int] = 200  # the processor refuses a thinner image
    settings: ClassVar[dict[str, str]] = {
        "shortest_edge": "min_pixels",
        "longest_edge": "max_pixels",
        "min_pixels": "min_pixels",
        "max_pixels": "max_pixels",
    }

    def cut(self, width: int, height: int) -> Cut:
        """Edges go to the nearest square, but never past a bound."""
        edges, side = (width, height), self.side
        squares = [round(edge / side) for edge in edges]
        pixels = math.prod(squares) * side**2
        if pixels > self.max_pixels:
            shrink = math.sqrt(width * height / self.max_pixels)
            squares = [max(1, math.floor(edge / shrink / side)) for edge in edges]
        elif pixels < self.min_pixels:
            grow = math.sqrt(self.min_pixels / (width * height))
            squares = [math.ceil(edge * grow / side) for edge in edges]
        return Cut(math.prod(squares), 2)


@dataclass(frozen=True)
class PatchLimit:
    """The image only shrinks, to a number of patches in all and on an edge. Four patches make a token."""

    patch: int
    most_patches: int
    most_on_edge: int
    settings: ClassVar[dict[str, str]] = {}

    def cut(self, width: int, height: int) -> Cut:
        """It is then padded to whole tokens."""
        edges = (width, height)
        patches = math.prod(max(1, edge // self.patch) for edge in edges)
        scale = min(1.0, math.sqrt(self.most_patches / patches), self.most_on_edge * self.patch / max(edges))
        return Cut(math.prod(math.ceil(max(1, int(edge * scale)) / (2 * self.patch)) for edge in edges), 4)


@dataclass(frozen=True)
class TokenBudget:
    """The image grows or shrinks to the largest grid of its own shape within `tokens`."""

    tokens: int
    settings: ClassVar[dict[str, str]] = {"max_soft_tokens": "tokens"}

    def cut(self, width: int, height: int) -> Cut:
        """Only its shape matters."""
        columns, rows = (math.isqrt(self.tokens * a // b) for a, b in ((width, height), (height, width)))
        return Cut(columns * rows or self.tokens, 2)


@dataclass(frozen=True)
class LongestEdge:
    """A token for each square of `side` pixels, once the longer edge is at most `pixels`."""

    side: int
    pixels: int
    settings: ClassVar[dict[str, str]] = {"longest_edge": "pixels"}

    def cut(self, width: int, height: int) -> Cut:
        """Each row ends with a marker."""
        shrink = max(1.0, max(width, height) / self.pixels)
        columns, rows = (math.ceil(max(1, int(edge / shrink)) / self.side) for edge in (width, height))
        return Cut(columns * rows, rows)


@dataclass(frozen=True)
class Tiles:
    """A grid of tiles of `side` pixels and, if there are several, one more that shows the whole image."""

    side: int
    tile_tokens: int
    most_tiles: int
    by_shape: bool = False  # the grid most like the image's shape, and not the smallest that holds it
    markers: int = 2
    tile_markers: int = 0
    settings: ClassVar[dict[str, str]] = {"max_patches": "most_tiles", "max_dynamic_patch": "most_tiles"}

    def cut(self, width: int, height: int) -> Cut:
        """Grids are tried from the smallest up."""
        most = min(self.most_tiles, 256)  # the user's figure bounds this search
        grids = [(across, down) for across in range(1, most + 1) for down in range(1, most // across + 1)]
        grids.sort(key=math.prod)
        tiles = (self._most_alike if self.by_shape else self._tightest)(grids, width, height)
        if tiles == 1:
            return Cut(self.tile_tokens, self.markers)
        return Cut((tiles + 1) * self.tile_tokens, self.markers + tiles * self.tile_markers, tiles + 1)

    def _tightest(self, grids: list[tuple[int, int]], width: int, height: int) -> int:
        """The grid that enlarges the image least or, if none holds it, shrinks it least."""
        scales = [min(across * self.side / width, down * self.side / height) for across, down in grids]
        best = min((each for each in scales if each >= 1), default=max(scales))
        return math.prod(grids[scales.index(best)])

    def _most_alike(self, grids: list[tuple[int, int]], width: int, height: int) -> int:
        """Of equally good grids, the largest that the image would fill by half."""
        errors = [abs(width / height - across / down) for across, down in grids]
        least = min(errors)
        first, *others = (math.prod(g) for g, error in zip(grids, errors, strict=True) if error == least)
        return max((each for each in others if 2 * width * height > each * self.side**2), default=first)


ImageRule = Fixed | PixelBounds | PatchLimit | TokenBudget | LongestEdge | Tiles
