"""TUM files and poses.csv, as other programs and spreadsheets save them."""

from pathlib import Path

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.io.results import read_poses_csv
from probloc_ros.io.trajectories import read_tum

ROW = "1.5 2 3 0 0 0 0.6 0.8"
POSES_CSV = Path(__file__).parents[1] / "released/0.2.0/replay/poses.csv"


@pytest.mark.parametrize(
    "text",
    [
        f"# timestamp tx ty tz qx qy qz qw\n{ROW}",
        f"# format: timestamp tx ty tz qx qy qz qw\n{ROW}",
        f"timestamp tx ty tz qx qy qz qw\r\n{ROW}\r\n",
        f'Run 3, ground truth\n\n"time [s]","x [m]","y [m]","z [m]",q_x,q_y,q_z,q_w\n{ROW.replace(" ", ",")}\n,,,,,,,',
        "t;x;y;z;qx;qy;qz;qw\n1,5;2;3;0;0;0;0,6;0,8",
        "label,qw,qz,qy,qx,z,y,x,timestamp\nfirst pose,0.8,0.6,0,0,0,3,2,1.5",
        f"stamp x y z qx qy qz qw\ns m m m - - - -\n{ROW}",
        "1.5,\t2,\t3,\t0,\t0,\t0,\t0.6,\t0.8 # start",
        "index,t,v_x,yaw,x,y,z,qx,qy,qz,qw\n7,1.5,9,9,2,3,0,0,0,0.6,0.8",
        "t x y z qw qx qy qz\n1.5 2 3 0 0.8 0 0 0.6",
        "#timestamp, p_x [m], p_y [m], p_z [m], q_w [], q_x [], q_y [], q_z []\n1.5,2,3,0,0.8,0,0,0.6",
    ],
)
def test_tum_header_and_separator_variants_give_the_same_pose(tmp_path, text):
    (tmp_path / "poses.tum").write_text(text, "utf-8-sig")
    trajectory = read_tum(tmp_path / "poses.tum")
    assert [*trajectory.stamps, *trajectory.poses.ravel()] == pytest.approx([1.5, 2, 3, 2 * np.arcsin(0.6)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"index x y z qx qy qz qw\n{ROW}", 'the header "index x y z qx qy qz qw" has no column "stamp"'),
        (f"stamp x y z qx qy qz qw\nabout {ROW}", "line 2"),
        (f"{ROW}\nstamp x y z qx qy qz qw", "line 2"),
        (f"1.5 2 x 0 0 0 0 1\n{ROW}", "line 1"),
        ("stamp x y z qx qy qz qw", "contains no poses"),
    ],
)
def test_invalid_tum_file_error_names_the_cause(tmp_path, text, message):
    (tmp_path / "poses.tum").write_text(text)
    with pytest.raises(InputError, match=message):
        read_tum(tmp_path / "poses.tum")


@pytest.mark.parametrize(("delimiter", "decimal_mark"), [(",", "."), (";", ","), ("\t", ".")])
def test_poses_csv_saved_by_a_spreadsheet_gives_the_same_poses(tmp_path, delimiter, decimal_mark):
    text = POSES_CSV.read_text().replace(",", delimiter).replace(".", decimal_mark)
    (tmp_path / "poses.csv").write_text(f"Run 3\n\n{text}{delimiter * 15}\n", "utf-8-sig", newline="\r\n")
    actual, expected = read_poses_csv(tmp_path / "poses.csv"), read_poses_csv(POSES_CSV)
    assert np.array_equal(actual.poses, expected.poses)
    assert np.array_equal(actual.stamps, expected.stamps)


def test_truncated_poses_csv_error_names_the_line(tmp_path):
    (tmp_path / "poses.csv").write_text(POSES_CSV.read_text()[:-100])
    with pytest.raises(InputError, match=r"line 11: .* the row has \d of 16 columns"):
        read_poses_csv(tmp_path / "poses.csv")
