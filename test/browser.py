"""Opens reports in Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest


@contextmanager
def launch_browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def open_page(browser, url, width=1300, height=1000, **device):
    """Yield a page at a URL or path, and assert that it logged no error and made no request."""
    page, errors = browser.new_page(viewport={"width": width, "height": height}, offline=True, **device), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message))
    page.on("request", lambda request: request.is_navigation_request() or errors.append(request))
    page.goto(url if isinstance(url, str) else url.as_uri())
    yield page
    page.close()
    assert errors == []


def get_colour_at(page, point):
    script = "point => [...getElement('map').getContext('2d').getImageData(...view.toPixel(point), 1, 1).data]"
    return "#{:02x}{:02x}{:02x}".format(*page.evaluate(script, list(map(float, point))))


def count_layer_pixels(page, layer):
    """Count the map's pixels that have exactly the colour of `layer`."""
    script = """layer => {
        const { width, height } = getElement('map'), [red, green, blue] = parseColour(colours[layer]);
        const rgba = getElement('map').getContext('2d').getImageData(0, 0, width, height).data;
        let count = 0;
        for (let i = 0; i < rgba.length; i += 4) {
            count += rgba[i] === red && rgba[i + 1] === green && rgba[i + 2] === blue;
        }
        return count;
    }"""
    return page.evaluate(script, layer)


def is_in_view(page, points):
    pixels = np.array(page.evaluate("points => points.map(point => view.toPixel(point))", np.asarray(points).tolist()))
    box = page.locator("#map").bounding_box()
    return bool(((pixels > 0) & (pixels < (box["width"], box["height"]))).all())


def record_canvas_text(page, script):
    """Run `script`, and return the canvas id, text, and left, top, right and bottom of each string that it draws."""
    return page.evaluate(f"""() => {{
        const drawn = [], prototype = CanvasRenderingContext2D.prototype, {{ fillText }} = prototype;
        prototype.fillText = function (text, x, y) {{
            drawn.push([this.canvas.id, String(text), x, y - 10, x + this.measureText(text).width, y + 2]);
        }};
        {script};
        prototype.fillText = fillText;
        return drawn;
    }}""")
