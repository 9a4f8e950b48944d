"""GIF animations by blitting: each frame redraws only the artists that change."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

from probloc_ros.tutorial.drawing import PALETTE_COLOURS


class Animation:
    """Frames drawn over the current contents of `figure`, with captions at the bottom."""

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self._canvas = FigureCanvasAgg(figure)
        self._caption = figure.supxlabel(" ", fontsize=10)
        self._canvas.draw()  # type: ignore[no-untyped-call]
        self._background = self._canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
        self._palette = _build_palette()
        self.frames: list[Image.Image] = []
        self._milliseconds: list[int] = []

    @contextmanager
    def record_frame(self, caption: str, seconds: float = 0.4) -> Iterator[list[Axes]]:
        """Record the artists added within the block as one frame of `seconds` duration, then remove them."""
        panels = self._figure.axes
        static_artists = {artist for axes in panels for artist in axes.get_children()}
        yield panels
        self._canvas.restore_region(self._background)  # type: ignore[no-untyped-call]
        self._caption.set_text(caption)
        self._figure.draw_artist(self._caption)
        artists = [artist for axes in panels for artist in axes.get_children() if artist not in static_artists]
        for artist in sorted(artists, key=lambda artist: artist.zorder):
            self._figure.draw_artist(artist)
            artist.remove()
        pixels = Image.fromarray(np.asarray(self._canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]
        self.frames.append(pixels.quantize(palette=self._palette, dither=Image.Dither.NONE))
        self._milliseconds.append(round(1000 * seconds))

    def save_gif(self, path: Path) -> None:
        """Write a looping GIF that pauses on its last frame."""
        first, *others = self.frames
        durations = [*self._milliseconds[:-1], 2500]
        first.save(path, save_all=True, append_images=others, duration=durations, loop=0)


def _build_palette() -> Image.Image:
    """Return a palette of tints of PALETTE_COLOURS. GIF frames that share a palette are stored as differences."""
    tints = 1 + np.linspace(0, 1, 12)[:, None, None] * (to_rgba_array(PALETTE_COLOURS)[:, :3] - 1)
    image = Image.new("P", (1, 1))
    image.putpalette(np.unique((255 * tints).round().astype(np.uint8).reshape(-1, 3), axis=0).tobytes())
    return image
