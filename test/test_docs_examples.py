"""Every Python example in the README and the docs runs.

A page's examples run in order in one namespace. One that begins with a comment such as `# my_moves.py` is that file.
"""

import re
from pathlib import Path
from textwrap import dedent

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^ *```py(?:thon)?\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
REQUIRED_MODULES = {"robot.md": ("rclpy", "py_trees")}
PAGES = [page for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")] if EXAMPLE.search(page.read_text())]


def test_examples_are_found():
    assert len(EXAMPLE.findall((CHECKOUT / "docs/library.md").read_text())) > 5


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_page_examples_run(page, tmp_path, monkeypatch):
    for module in REQUIRED_MODULES.get(page.name, ()):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        code = dedent(example[1])
        if file := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / file[1]).write_text(code)
            monkeypatch.syspath_prepend(tmp_path)
        exec(compile("\n" * text.count("\n", 0, example.start(1)) + code, page, "exec"), namespace)
