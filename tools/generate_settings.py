"""Regenerate the parameter files in config/ and the settings tables in docs/. Run it after changing a declaration.

A page marks a table with the lines `<!-- generated: NAME -->` and `<!-- end -->`. NAME is `localizer`, `amcl`,
or a settings dataclass such as `goals.GoalNodeSettings`.
"""

import pkgutil
import re
from pathlib import Path

from probloc_ros.settings import reference

ROOT = Path(__file__).resolve().parents[1]
_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_TABLES = {"localizer": reference.render_localizer_tables, "amcl": reference.render_amcl_table}


def _render_block(name: str) -> str:
    return (
        _TABLES[name]()
        if name in _TABLES
        else reference.render_table(pkgutil.resolve_name(f"probloc_ros.settings.{name}"))
    )


def find_outdated_files() -> dict[Path, str]:
    """Return the expected content of each generated file that differs from the declarations."""
    expected_contents = {
        ROOT / "config/probloc.yaml": reference.render_localizer_file(),
        ROOT / "config/simulator.yaml": reference.render_simulator_file(),
    }
    for page in ROOT.glob("docs/*.md"):
        expected_contents[page] = _BLOCK.sub(
            lambda block: f"{block[1]}{_render_block(block[2])}\n{block[3]}", page.read_text("utf-8")
        )
    return {
        path: text for path, text in expected_contents.items() if not path.exists() or path.read_text("utf-8") != text
    }


if __name__ == "__main__":
    for path, text in find_outdated_files().items():
        path.write_text(text, "utf-8")
        print(f"Wrote {path.relative_to(ROOT)}")
