"""`probloc check-map` and its report in a real browser."""

import json
from dataclasses import replace

import numpy as np
import pytest

from browser import count_layer_pixels, get_colour_at, is_in_view, launch_browser, open_page
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.map_writer import save_grid
from probloc_ros.maps.world import WallWorld
from probloc_ros.simulation.layouts import make_rectangle
from recordings import run_probloc

OFFSET = Pose(5e5, 1e5, 0.3)
ROOM = np.array([(0, 0), (7, 0), (8, 2), (5, 3), (4.5, 6), (1, 4.5), (0, 0)])
NAME = "<img src=x onerror=alert(1)>&amp;.yaml"


def to_map(x, y):
    return OFFSET.transform_points(np.array([[x], [y]]))[:, 0]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Check two equal rooms 15 m apart and a corridor, on a rotated map whose origin is 500 km away."""
    directory = tmp_path_factory.mktemp("check")
    outlines = [ROOM, ROOM + np.array([15, 0]), make_rectangle(0, 9, 30, 2)]
    grid = WallWorld(Segments.from_polylines(outlines)).to_grid()
    save_grid(replace(grid, origin=OFFSET.compose(grid.origin)), directory / "map.yaml")
    path = (directory / "map.yaml").rename(directory / NAME)
    run = run_probloc("check-map", path, "--out", directory / "out", "--range", 8, "--markers", 3)
    assert (run.status, "With 3 markers" in run.out) == (0, True), run.err
    return directory / "out"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, output_directory):
    with open_page(browser, output_directory / "report.html") as page:
        yield page


def click_map(page, point):
    x, y = page.evaluate("point => view.toPixel(point)", point.tolist())
    page.click("#map", position={"x": x, "y": y})


def get_selected_position(page):
    return [float(word) for word in page.inner_text("#selection-title")[3:-2].split(",")]


def test_summary_and_page_agree_and_the_name_is_escaped(page, output_directory):
    summary = json.loads((output_directory / "summary.json").read_text())
    assert (page.inner_text("h1").endswith(NAME), page.locator("img").count()) == (True, 0)
    assert f"unconstrained on {summary['unconstrained_percent']:g} %" in page.inner_text("#headline")
    (region,) = summary["unconstrained_regions"]
    assert [region["x"], region["y"]] == pytest.approx(to_map(15, 10), abs=1.5)
    page.get_by_role("button", name="With markers").click()
    assert page.locator("#findings button").count() == len(summary["markers"]) == 3
    page.locator("#findings button").nth(1).click()
    assert get_selected_position(page) == pytest.approx([summary["markers"][1][axis] for axis in "xy"], abs=0.06)
    assert count_layer_pixels(page, "marker") > 100
    page.get_by_label("Suggested markers").uncheck()
    assert count_layer_pixels(page, "marker") == 0


def test_unconstrained_corridor_is_coloured_and_names_its_direction(page):
    page.get_by_role("button", name="Unconstrained position").click()
    page.get_by_label("Suggested markers").uncheck()
    colours = page.evaluate("colours")
    assert colours["level3"] in {get_colour_at(page, to_map(x, 9.8)) for x in (14, 14.3, 14.6)}
    assert get_colour_at(page, to_map(3, 2)) == colours["free"]
    click_map(page, to_map(15, 10))
    assert "free along 17° from x" in page.inner_text("#selection")


def test_click_leads_to_the_alias_and_back_and_the_url_restores_it(page):
    page.get_by_role("button", name="Look-alike areas").click()
    assert page.is_disabled("#go-to-alias")
    click_map(page, to_map(3, 2))
    first = get_selected_position(page)
    assert first == pytest.approx(to_map(3, 2), abs=1)
    page.click("#go-to-alias")
    assert get_selected_position(page) == pytest.approx(to_map(18, 2), abs=1.5)
    assert is_in_view(page, [to_map(18, 2)])
    at_alias = page.inner_text("aside")
    page.reload()
    assert page.inner_text("aside") == at_alias
    page.go_back()
    page.wait_for_function("x => Math.abs(cells.position[view.selectedCell][0] - x) < 0.1", arg=first[0])
    page.goto(page.url.partition("#")[0] + "#overlay=constructor&cell=1e9&at=x")
    page.wait_for_function("() => view.selectedCell === -1")


def test_listed_pair_is_shown_whole_and_dragging_selects_nothing(page):
    page.get_by_role("button", name="Look-alike areas").click()
    page.drag_and_drop("#map", "#map", source_position={"x": 400, "y": 300}, target_position={"x": 900, "y": 500})
    assert page.evaluate("view.selectedCell") == -1
    page.locator("#findings button").filter(has_not_text="turned").first.click()
    assert is_in_view(page, [to_map(0, 0), to_map(23, 2)])
    assert page.locator("#findings [aria-current]").count() == 1


def test_dark_phone_layout_fits_the_screen(browser, output_directory):
    with open_page(browser, output_directory / "report.html", 390, 660, color_scheme="dark", is_mobile=True) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert (page.evaluate("colours.level4"), count_layer_pixels(page, "level4") > 500) == ("#e0487a", True)


def test_foreign_output_file_is_not_overwritten(output_directory, tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    run = run_probloc("check-map", output_directory.parent / NAME, "--out", tmp_path)
    assert (run.status, "summary.json" in run.err, (tmp_path / "summary.json").read_text()) == (1, True, "mine")
