"""The report in a real browser."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from browser import count_layer_pixels, get_colour_at, is_in_view, launch_browser, open_page, record_canvas_text
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.map_writer import save_grid
from probloc_ros.io.messages import parse_transform
from probloc_ros.maps.grid import OCCUPIED
from probloc_ros.report.scene import COLOURS, DARK_COLOURS
from probloc_ros.simulation.buildings import generate_building
from recordings import read_pose_rows, record_bag, run_probloc, simulate_drive

MARKUP = "</script><!--<img src=x onerror=document.title='run'>{data}&amp;"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


def replay_to_report(directory, bag, *options):
    """Return the report, moved out of the output directory to show that it is self-contained."""
    assert run_probloc("replay", bag, "--out", directory / "out", *options).status == 0
    return (directory / "out/report.html").rename(directory / "alone.html")


@pytest.fixture(scope="module")
def kidnap(tmp_path_factory):
    """A kidnap, on a rotated map whose origin is 500 km away, with markup in the names."""
    directory, run, offset = (
        tmp_path_factory.mktemp("page"),
        simulate_drive(16.0, kidnap_period=10.0),
        Pose(5e5, 1e5, 0.7),
    )
    grid = replace(run.map, origin=offset.compose(run.map.origin))
    frames, topics = ("odom", MARKUP, "base", MARKUP + "lidar"), ("scan", "tf", "tf_static", "map")
    bag = record_bag(directory / "<b>café $x^$", run._replace(map=grid), frames=frames, topics=topics)
    return (
        replay_to_report(directory, bag, "--initial-pose", *offset.compose(run.start)),
        grid,
        read_pose_rows(directory / "out"),
    )


@pytest.fixture
def page(browser, kidnap):
    with open_page(browser, kidnap[0]) as page:
        yield page


def get_position(page):
    return [float(word) for word in page.inner_text("#estimate dd").removesuffix(" m").split(",")]


def get_distance(page):
    return float(page.inner_text("#figures div:has-text('Driven') dd").split()[0])


def compute_path_length(run):
    return np.hypot(*np.diff(run.truth.poses[:2])).sum()


def get_visible_state(page):
    """Return the page state that the URL must preserve."""
    script = """() => [getElement('clock').textContent, getElement('slider').value,
        getElement('follow').getAttribute('aria-pressed'),
        [...document.querySelectorAll('#legend input')].map(box => box.checked), [...view.hiddenLayers],
        [...view.centre, view.span].map(value => value.toFixed(1))]"""
    return page.evaluate(script)


def find_kidnap_event(page):
    return page.locator("#events button", has_text="Kidnapped").first


def test_names_are_escaped_and_map_and_poses_are_aligned(page, kidnap):
    _, grid, rows = kidnap
    assert (page.inner_text("h1"), page.title()) == ("<b>café $x^$", "<b>café $x^$: probloc replay")
    assert MARKUP in page.inner_text("#inputs")
    assert page.locator("img, h1 b").count() == 0
    assert get_position(page) == pytest.approx([float(rows[-1][axis]) for axis in "xy"], abs=0.006)

    page.fill("#slider", "4")
    position = [float(rows[40][axis]) for axis in "xy"]
    assert get_position(page) == pytest.approx(position, abs=0.006)
    page.click("#follow")
    page.click("#zoom-in")
    assert count_layer_pixels(page, "explained") > 300
    for layer in ("Scan on the map", "Scan off the map", "Particles"):
        page.get_by_label(layer).uncheck()
    walls = grid.to_points(np.array(np.nonzero(grid.cells == 100)[::-1]))
    assert get_colour_at(page, walls[:, np.hypot(*(walls.T - position).T).argmin()]) == COLOURS["wall"]
    assert get_colour_at(page, get_position(page)) == COLOURS["tracking"]


def test_arrow_key_steps_one_frame_regardless_of_focus(page):
    page.click("#fitness", position={"x": 40, "y": 20})
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#clock") == "0:00.1"
    page.press("#slider", "ArrowRight")
    assert page.inner_text("#clock") == "0:00.2"
    page.click("#play")
    page.wait_for_function("() => view.frame.time > 0.3")
    page.evaluate("playbackTimer && getElement('play').click()")
    scan = page.evaluate("view.frame.scan")
    page.keyboard.press("ArrowLeft")
    assert page.evaluate("view.frame.scan") == scan - 1


def test_clicking_event_pauses_at_its_scan_with_robot_in_view(page, kidnap):
    row = 100  # The kidnap is at 10 s.
    page.evaluate("view.setView([0, 0], 2)")
    page.click("#play")
    find_kidnap_event(page).click()
    assert (page.inner_text("#play"), page.evaluate("[playbackTimer, view.frame.scan]")) == ("Play", [None, row])
    assert is_in_view(page, [get_position(page)])


def test_url_restores_state_after_reload_back_and_sharing(browser, page):
    page.get_by_label("Particles").uncheck()
    page.fill("#slider", "4")
    page.click("#follow")
    before = get_visible_state(page)
    find_kidnap_event(page).click()
    page.get_by_label("Hypotheses").uncheck()
    at_event = get_visible_state(page)
    assert at_event[0] != before[0]
    page.reload()
    assert get_visible_state(page) == at_event
    with open_page(browser, page.url) as sent:
        assert get_visible_state(sent) == at_event
    page.goto("about:blank")
    page.go_back()
    assert get_visible_state(page) == at_event
    page.go_back()
    page.wait_for_function("clock => getElement('clock').textContent === clock", arg=before[0])
    assert get_visible_state(page) == before
    page.goto(page.url.partition("#")[0] + "#scan=1e9&at=x&span=-1&change=7")
    page.wait_for_function("() => view.frame === data.frames.at(-1)")


def test_url_follows_playback_and_reload_keeps_the_frame_on_screen(page):
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    page.click("#play")
    page.clock.run_for(1000)  # 20 frames
    assert 12 < int(re.search(r"scan=(\d+)", page.url)[1]) <= 20
    page.reload()
    assert page.inner_text("#clock") == "0:02.0"
    page.click("#play")
    page.clock.run_for(150)
    page.evaluate("dispatchEvent(new Event('blur'))")  # as when the address bar is clicked
    assert page.evaluate("location.hash").startswith("#scan=23&")


def test_map_labels_overlap_neither_each_other_nor_the_toolbar(page):
    script = """const [x, y] = view.centre, corner = view.toPoint([30, 30]);
        const hypotheses = [0.3, 0.2, 0.15, 0.1, 0.06, 0.04].map((probability, i) => [x + 0.01 * i, y, 0, probability]);
        view.frame = { ...view.frame, hypotheses: [...hypotheses, [...corner, 0, 0.02]] };
        view.selectedChange = { kind: 'glass', points: [view.toPoint(view.toPixel([x, y]).map((value) => value + 5))] };
        view.draw()"""
    labels = record_canvas_text(page, script)
    assert {"Seen through: glass?", "30 %", "20 %"} <= {text for _, text, *_ in labels}
    toolbar = page.locator(".toolbar").first.evaluate(
        "bar => [bar.offsetLeft, bar.offsetTop, bar.offsetLeft + bar.offsetWidth, bar.offsetTop + bar.offsetHeight]"
    )
    for first, second in combinations([toolbar, *(label[2:] for label in labels)], 2):
        assert (np.maximum(first[:2], second[:2]) >= np.minimum(first[2:], second[2:])).any()


def test_ellipse_has_a_legend_entry_that_hides_it(page):
    page.evaluate("showFrame({ ...view.frame, covariance: [1, 0, 0.5, 0.01] })")
    assert count_layer_pixels(page, "ellipse") > 100
    page.get_by_label("95 % ellipse").uncheck()
    assert count_layer_pixels(page, "ellipse") == 0


def test_page_and_map_follow_the_dark_colour_scheme(page):
    def get_brightness(property):
        colour = page.evaluate("property => getComputedStyle(document.body)[property]", property)
        return np.mean(list(map(int, re.findall(r"\d+", colour))))

    assert (get_brightness("backgroundColor") > 200, count_layer_pixels(page, "free") > 50_000) == (True, True)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("colour => colours.free === colour", arg=DARK_COLOURS["free"])
    assert (get_brightness("backgroundColor") < 50, get_brightness("color") > 200) == (True, True)
    assert count_layer_pixels(page, "free") > 50_000
    assert get_colour_at(page, get_position(page)) == DARK_COLOURS["tracking"]


def test_each_kidnap_has_one_event_and_the_list_marks_it_without_moving(browser, tmp_path):
    run = simulate_drive(39.0, kidnap_period=10.0)

    def cover_at_first(scan):
        return scan._replace(ranges=np.full(180, np.inf)) if scan.stamp < run.truth.stamps[13] else scan

    bag = record_bag(tmp_path / "bag", run, alter=cover_at_first)
    with open_page(browser, replay_to_report(tmp_path, bag), height=560) as page:
        headline, events = page.inner_text("#headline"), page.locator("#events button")
        rows = [text.split("\n") for text in events.all_inner_texts()]
        assert "Detected 3 kidnaps." in headline
        assert [row[0] for row in rows] == ["Found", "Kidnapped", "Kidnapped", "Kidnapped"]
        assert [float(row[-1].removeprefix("0:")) for row in rows[1:]] == pytest.approx([10, 20, 30], abs=0.15)
        assert float(re.search(r"First found after (\S+) s", headline)[1]) == float(rows[0][-1].removeprefix("0:"))

        page.evaluate("scrollTo(0, getElement('stage').getBoundingClientRect().top + 60)")
        box = page.locator("#events").bounding_box()
        for index in (1, 0, 2):
            events.nth(index).click()
            assert page.locator("#events [aria-current]").all_inner_texts() == [events.nth(index).inner_text()]
            page.evaluate(
                "fillEstimate({ ...view.frame, remedies: 'drift, grid, block, backtrack, search, relocate' })"
            )
            assert page.locator("#events").bounding_box() == box
        assert page.locator("#estimate dd").last.evaluate("cell => cell.scrollHeight <= cell.parentNode.clientHeight")
        page.fill("#slider", "35")
        assert events.nth(3).get_attribute("aria-current") == "true"


def test_calibration_advice_has_options_that_can_be_copied_and_fix_the_fault(browser, tmp_path):
    run = simulate_drive(30.0)
    bag = record_bag(tmp_path / "bag", run, alter=lambda scan: scan._replace(stamp=scan.stamp + 0.15))
    start = ("--initial-pose", *run.start)
    with open_page(browser, replay_to_report(tmp_path, bag, *start), permissions=["clipboard-read"]) as page:
        page.locator("#advice article", has_text="calibration").get_by_text("Copy").click()
        options = page.evaluate("navigator.clipboard.readText()")
    assert float(options.removeprefix("--set scan_time_offset=")) == pytest.approx(-0.15, abs=0.03)
    rerun = run_probloc("replay", bag, *start, *options.split(), "--no-report", "--out", tmp_path / "out")
    assert (rerun.status, "! " in rerun.out) == (0, False)


def test_wheel_zoom_is_proportional_and_bounded(page):
    swipe = """([count, deltaY]) => {
        for (let i = 0; i < count; i++) getElement('map').dispatchEvent(new WheelEvent('wheel', { deltaY }));
        return view.span;
    }"""
    span = page.evaluate("view.span")
    assert 1.05 < page.evaluate(swipe, [30, 3]) / span < 1.3
    assert page.evaluate(swipe, [60, 100]) < 100


def test_touch_layout_pinch_zoom_and_scrolling(browser, kidnap):
    def swipe(*fingers):
        for fraction in np.linspace(0, 1, 6):
            points = [
                {"x": x + fraction * dx, "y": y + fraction * dy, "id": i} for i, (x, y, dx, dy) in enumerate(fingers)
            ]
            touch.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if fraction else "touchStart", "touchPoints": points}
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def scroll_to_centre(selector):
        page.locator(selector).evaluate("part => part.scrollIntoView({ block: 'center' })")
        box = page.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    with open_page(browser, kidnap[0], 390, 660, has_touch=True, is_mobile=True) as page:
        touch = page.context.new_cdp_session(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#slider").bounding_box()["y"] - page.locator("#map").bounding_box()["y"] < 450
        (x, y), span = scroll_to_centre("#map"), page.evaluate("view.span")
        swipe((x - 40, y, -40, 0), (x + 40, y, 40, 0))
        page.wait_for_function("span => Math.abs(view.span / span - 0.5) < 0.05", arg=span)
        page.touchscreen.tap(*scroll_to_centre("#fitness"))
        page.wait_for_function("() => Math.abs(view.frame.time - 7) < 2")
        clock, (x, y) = page.inner_text("#clock"), scroll_to_centre("#fitness")
        scrolled = page.evaluate("scrollY")
        swipe((x + 90, y, 4, -120))
        page.wait_for_function("before => scrollY > before", arg=scrolled)
        assert page.inner_text("#clock") == clock


def test_wrong_map_shows_no_confirmed_pose_or_event(browser, tmp_path):
    run = simulate_drive(16.0)
    save_grid(generate_building(3, 7.0, 5.0).to_grid(), tmp_path / "other.yaml")
    with open_page(
        browser, replay_to_report(tmp_path, record_bag(tmp_path / "bag", run), "--map", tmp_path / "other.yaml")
    ) as page:
        assert get_distance(page) == pytest.approx(compute_path_length(run), rel=0.05)
        assert (page.inner_text("#state").strip(), count_layer_pixels(page, "explained")) == ("Lost", 0)
        assert " cm" not in page.inner_text("#estimate") + page.inner_text("#figures")
        assert (page.inner_text("#odometry"), "Not known" in page.inner_text("#odometry-note")) == ("", True)
        assert page.locator("#events button").all_inner_texts()[0].startswith("Never localized")
        assert page.locator("#events button").count() == 1
        assert page.locator("#events .dot").evaluate("dot => dot.style.background") == "var(--lost)"
        chart_text = [text[:2] for text in record_canvas_text(page, "drawTimeline(0)")]
        assert ["uncertainty", "Lost: may be anywhere"] in chart_text
        assert "The scans do not fit the map" in page.inner_text("#advice")
        assert is_in_view(
            page, [(float(row["x"]), float(row["y"])) for row in read_pose_rows(tmp_path / "out") if row["x"]]
        )


def test_map_changes_can_be_selected_stepped_through_and_cleared(browser, tmp_path):
    run = simulate_drive(30.0, glass=0.25)
    cells, box = run.map.cells.copy(), run.truth.poses[:2, 150]
    column, row = run.map.to_cells(box[:, None])[:, 0].astype(int)
    cells[row - 5 : row + 5, column - 5 : column + 5] = OCCUPIED
    bag = record_bag(tmp_path / "monday/bag", run._replace(map=replace(run.map, cells=cells)))
    with open_page(
        browser, replay_to_report(tmp_path, bag, "--initial-pose", *run.start, "--set", "beams=150")
    ) as page:
        assert page.title() == "monday/bag (beams=150): probloc replay"
        assert page.inner_text("#settings").split() == ["beams", "150"]
        assert page.locator("#changes button", has_text="glass").count() > 0
        assert "sees through glass" in page.inner_text("#changes-note")
        page.get_by_label("Gone").uncheck()
        unmarked = count_layer_pixels(page, "gone")
        page.locator("#changes button", has_text="Gone").click()  # It fails if there are several.
        assert (unmarked, count_layer_pixels(page, "gone") > 20, is_in_view(page, [box, get_position(page)])) == (
            0,
            True,
            True,
        )
        assert np.hypot(*(get_position(page) - box)) < 1.5

        page.click("#clear-change")
        assert (count_layer_pixels(page, "gone"), "change=" in page.url) == (0, False)
        assert page.locator("#changes [aria-current]").count() == 0
        count = page.locator("#changes button").count()
        for button, number in (("next", 1), ("next", 2), ("previous", 1), ("previous", count)):
            page.click(f"#{button}-change")
            assert page.inner_text("#change-position") == f"Map change {number} of {count}"
            assert page.locator("#changes button").nth(number - 1).get_attribute("aria-current") == "true"
            assert is_in_view(page, page.evaluate("index => data.changes[index].points", number - 1))
        page.keyboard.press("Escape")
        assert page.inner_text("#change-position") == f"{count} map changes"


def test_lidar_only_run_has_distance_and_no_odometry_errors(browser, tmp_path):
    run = simulate_drive()
    bag = record_bag(tmp_path / "bag", run, topics=("scan", "tf_static", "map"))
    with open_page(browser, replay_to_report(tmp_path, bag, "--initial-pose", *run.start, "--mcap")) as page:
        assert get_distance(page) == pytest.approx(compute_path_length(run), rel=0.05)
        assert (page.inner_text("#odometry"), page.locator("#advice article").count()) == ("", 1)
        assert "came from the scans" in page.inner_text("#odometry-note")
    with Bag(tmp_path / "out/results.mcap") as results:
        links = [
            parse_transform(each) for _, _, message in results.read_messages(["/tf"]) for each in message.transforms
        ]
    corrections = np.array([link.rigid[:2] for link in links if link.parent == "map"])
    assert np.ptp(corrections, axis=0).max() < 0.2  # The motion is in the odometry frame.


def test_run_without_any_pose_states_the_cause(browser, tmp_path):
    bag = record_bag(
        tmp_path / "bag", simulate_drive(1.0), alter=lambda scan: scan._replace(ranges=np.full(180, np.inf))
    )
    with open_page(browser, replay_to_report(tmp_path, bag)) as page:
        assert "never located" in page.inner_text("#headline")
        assert "The scans are almost empty" in page.inner_text("#advice")
        assert page.inner_text("#state").strip() == "Lost"
