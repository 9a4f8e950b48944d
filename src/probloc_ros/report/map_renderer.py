"""Renders paths and changes over a map as a PNG, with Pillow: importing Matplotlib takes longer than a replay."""

from collections.abc import Sequence
from math import ceil, floor, log10
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from probloc_ros.arrays import Floats
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.report.overview import Overview
from probloc_ros.report.scene import COLOURS, LABELS, Scene, build_display_grid, crop_grid

_LONG_SIDE = 1100  # pixels of the map's longer side
_MIN_WIDTH = 760  # pixels
_LEFT, _TOP, _RIGHT, _BOTTOM = 78, 62, 24, 66  # margins in pixels
_SUPERSAMPLING = 2  # for antialiasing
_TEXT_COLOUR = COLOURS["wall"]


class MapRenderer:
    """Draws `grid` within `bounds`, the minimum and maximum x and y. Each layer is a key of COLOURS."""

    def __init__(self, grid: OccupancyGrid, bounds: Floats) -> None:
        span = bounds[1] - bounds[0]
        self._scale = _LONG_SIDE / span.max()  # pixels per metre
        self._size = np.maximum(np.rint(span * self._scale), (_MIN_WIDTH, 200)).astype(int)
        self._bounds = bounds.mean(axis=0) + np.outer([-0.5, 0.5], self._size / self._scale)
        self._background = self._render_background(grid)
        self._image = self._background.convert("RGB")
        self._canvas = ImageDraw.Draw(self._image)
        self._layers: dict[str, None] = {}

    def draw_line(self, layer: str, points: Floats) -> None:
        """Draw a polyline (2, n)."""
        self._layers[layer] = None
        pixels = (_SUPERSAMPLING * self._to_pixels(points)).T.ravel().tolist()
        self._canvas.line(pixels * (2 if len(pixels) == 2 else 1), COLOURS[layer], 5)

    def draw_cells(self, layer: str, points: Floats, side: float) -> None:
        """Draw squares of `side` metres, enlarged if too small to see, centred on `points` (2, n)."""
        half = _SUPERSAMPLING * max(side * self._scale / 2, 1.25)
        for x, y in (_SUPERSAMPLING * self._to_pixels(points)).T.tolist():
            self._layers[layer] = None
            self._canvas.rectangle((x - half, y - half, x + half, y + half), COLOURS[layer])

    def draw_dot(self, layer: str, point: Sequence[float], radius: float = 8.0) -> None:
        """Draw a disc of `radius` pixels at `point`."""
        self._layers[layer] = None
        self._canvas.ellipse(self._compute_box(point, radius), COLOURS[layer], "white", round(radius / 2))

    def draw_ring(self, point: Sequence[float], radius: float, label: str) -> None:
        """Draw a circle of `radius` metres around `point`, with `label` above it."""
        left, top, right, _ = box = self._compute_box(point, max(radius * self._scale, 16))
        self._canvas.ellipse(box, None, _TEXT_COLOUR, 3)
        font = ImageFont.load_default(15 * _SUPERSAMPLING)
        anchor = (left + right) / 2, top - 4
        self._canvas.text(anchor, label, _TEXT_COLOUR, font, "md", stroke_width=4, stroke_fill="white")

    def redraw_walls(self) -> None:
        """Draw the walls over the layers that have been drawn so far."""
        is_wall = Image.fromarray(np.asarray(self._background) == 2)
        self._image.paste(COLOURS["wall"], mask=is_wall)

    def save_png(self, path: Path, title: str, subtitle: str) -> None:
        """Write a PNG with axes in metres and a legend."""
        width, height = self._size.tolist()
        page = Image.new("RGB", (_LEFT + width + _RIGHT, _TOP + height + _BOTTOM), "white")
        page.paste(self._image.reduce(_SUPERSAMPLING), (_LEFT, _TOP))
        canvas = ImageDraw.Draw(page)
        font = ImageFont.load_default(14)
        canvas.rectangle((_LEFT, _TOP, _LEFT + width, _TOP + height), outline=_TEXT_COLOUR)
        canvas.text((_LEFT, 10), " ".join(title.split()), _TEXT_COLOUR, ImageFont.load_default(19))
        canvas.text((_LEFT, 37), subtitle, _TEXT_COLOUR, font)
        for value in self._compute_ticks(0):
            x = _LEFT + (value - self._bounds[0, 0]) * self._scale
            canvas.line((x, _TOP + height, x, _TOP + height + 4), _TEXT_COLOUR)
            canvas.text((x, _TOP + height + 8), f"{value:.10g}", _TEXT_COLOUR, font, "mt")
        for value in self._compute_ticks(1):
            y = _TOP + (self._bounds[1, 1] - value) * self._scale
            canvas.line((_LEFT - 4, y, _LEFT, y), _TEXT_COLOUR)
            canvas.text((_LEFT - 8, y), f"{value:.10g}", _TEXT_COLOUR, font, "rm")
        x = _LEFT
        y = page.height - 20
        for layer in self._layers:
            canvas.rectangle((x, y - 3, x + 14, y + 3), COLOURS[layer])
            canvas.text((x + 20, y), LABELS[layer], _TEXT_COLOUR, font, "lm")
            x += 38 + font.getlength(LABELS[layer])
        canvas.text((_LEFT - 8, y), "x, y in m", _TEXT_COLOUR, font, "rm")
        page.save(path, compress_level=3)

    def _compute_box(self, point: Sequence[float], radius: float) -> tuple[float, float, float, float]:
        """Return the supersampled bounding box of a circle of `radius` pixels."""
        x, y = (_SUPERSAMPLING * self._to_pixels(np.array(point)[:2, None]))[:, 0]
        radius *= _SUPERSAMPLING
        return x - radius, y - radius, x + radius, y + radius

    def _to_pixels(self, points: Floats) -> Floats:
        return np.array([points[0] - self._bounds[0, 0], self._bounds[1, 1] - points[1]]) * self._scale  # type: ignore[no-any-return]

    def _render_background(self, grid: OccupancyGrid) -> Image.Image:
        grid = build_display_grid(crop_grid(grid, self._bounds), _SUPERSAMPLING * _LONG_SIDE)
        (left, _), (_, top) = self._bounds.tolist()
        step = 1 / (_SUPERSAMPLING * self._scale)
        corner, right, down = grid.to_cells(np.array([[left, left + step, left], [top, top, top - step]])).T
        affine = np.column_stack([right - corner, down - corner, corner]).ravel().tolist()
        size = tuple((_SUPERSAMPLING * self._size).tolist())
        return _render_map_image(grid).transform(size, Image.Transform.AFFINE, affine)

    def _compute_ticks(self, axis: int) -> list[float]:
        min_step = 90 / self._scale
        step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10.0 ** floor(log10(min_step))) >= min_step)
        low, high = self._bounds[:, axis] / step
        return [step * count for count in range(ceil(low), floor(high) + 1)]


def _render_map_image(grid: OccupancyGrid) -> Image.Image:
    """Return an image with a pixel for each cell of a display grid, and row 0 at the top."""
    image = Image.fromarray((np.sign(grid.cells) + 1).astype(np.uint8))
    image.putpalette([level for name in ("unknown", "free", "wall") for level in ImageColor.getrgb(COLOURS[name])])
    return image


def draw_path(path: Path, scene: Scene, title: str) -> None:
    """Save a PNG of a replay's path, coloured by state, and of the detected map changes."""
    renderer = MapRenderer(scene.display_grid, scene.compute_bounds())
    overview = Overview.from_results(scene.results)
    for state, points in scene.paths:
        renderer.draw_line(state, points)
    for change in scene.changes:
        renderer.draw_cells(change.kind, change.points, change.resolution)
    if overview.last_pose:
        renderer.draw_dot(overview.last_state, overview.last_pose)
    renderer.save_png(path, title, overview.verdict())
