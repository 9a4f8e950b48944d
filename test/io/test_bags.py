import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest
import yaml
from mcap import reader as mcap_reader
from mcap import writer as mcap_writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.messages import parse_grid, parse_scan, parse_transform
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.models.scan import Scan

SCAN_COUNT = 120
STAMPS = [1700000000 + i / 8 for i in range(SCAN_COUNT)]
RANGES = np.random.default_rng(0).uniform(1, 9, (SCAN_COUNT, 3000)).astype(np.float32)  # enough for two MCAP chunks
LINK = Transform(STAMPS[0], "base", "laser", to_se3(Pose(1, 2, 3)))
GRID = OccupancyGrid(np.array([[0, 100, -1], [0, 0, 50]], dtype=np.int8), 0.05, Pose(5e5, -3.0, 1.0))


def write_bag(path, storage="mcap", rows=range(SCAN_COUNT)):
    with BagWriter(path, storage) as bag:
        bag.write_transforms([LINK], static=True)
        bag.write_grid(STAMPS[0], GRID)
        for row in rows:
            bag.write_scan(Scan(STAMPS[row], RANGES[row], 0.0, 0.001))
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def convert_bag(source, target, storage, compression=None):
    """Copy a bag through rosbags, adding a camera topic whose messages cannot be deserialized."""
    writer = rosbag2.Writer(target, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression or "NONE"], rosbag2.CompressionFormat.ZSTD)
    store = get_typestore(Stores.ROS2_HUMBLE)
    with rosbag2.Reader(source) as reader, writer:
        copies = {c.id: writer.add_connection(c.topic, c.msgtype, typestore=store) for c in reader.connections}
        camera = writer.add_connection("/camera", "vendor/msg/Video", msgdef="not a definition", rihs01="RIHS01_0")
        for connection, stamp, data in reader.messages():
            writer.write(copies[connection.id], stamp, data)
            writer.write(camera, stamp, b"invalid")
    return next(file for file in target.iterdir() if file.name != "metadata.yaml")


def convert_to_ros1(source, target, compression=None):
    """Use ROS 1's older type for /tf, and topics without a leading slash."""
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(target)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf/msg/tfMessage"))
    writer.chunk_threshold, convert = 200_000, get_typestore(Stores.ROS2_HUMBLE).cdr_to_ros1
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with rosbag2.Reader(source) as reader, writer:
        message_types = {c.id: c.msgtype.replace("tf2_msgs/msg/TF", "tf/msg/tf") for c in reader.connections}
        copies = {
            c.id: writer.add_connection(c.topic[1:], message_types[c.id], typestore=store) for c in reader.connections
        }
        for connection, stamp, data in reader.messages():
            writer.write(copies[connection.id], stamp, convert(data, connection.msgtype))
    return target


def read_scans(path):
    """Check each scan against what was written; return the number of scans and the bag's warnings."""
    with Bag(path) as bag:
        scans = [parse_scan(message) for _, _, message in bag.read_messages(["/scan"])]
        assert {parse_transform(message.transforms[0]) for _, _, message in bag.read_messages(["/tf_static"])} == {LINK}
        assert [scan.stamp for scan in scans] == STAMPS[: len(scans)]
        assert np.array_equal([scan.ranges for scan in scans], RANGES[: len(scans)])
        return len(scans), " ".join(bag.warnings)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "original")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_written_bag_round_trips_through_each_path_form(tmp_path, storage):
    file = write_bag(tmp_path / "run", storage)
    for path in (file, file.parent, file.with_name("metadata.yaml")):
        assert read_scans(path) == (SCAN_COUNT, "")
    file.with_name("metadata.yaml").unlink()
    assert read_scans(file.parent.rename(tmp_path / "50%25 of run #2?")) == (SCAN_COUNT, "")


def test_occupancy_grid_round_trips(original):
    with Bag(original) as bag:
        ((_, _, message),) = bag.read_messages(["/map"])
    grid = parse_grid(message)
    assert (grid.cells.tolist(), grid.resolution) == (GRID.cells.tolist(), 0.05)
    assert grid.origin == pytest.approx(GRID.origin, abs=1e-9)


def test_latched_topics_use_humble_compatible_qos(tmp_path):
    metadata = yaml.safe_load(write_bag(tmp_path / "run", "sqlite3", [0]).with_name("metadata.yaml").read_text())
    topics = [each["topic_metadata"] for each in metadata["rosbag2_bagfile_information"]["topics_with_message_count"]]
    durability = {each["name"]: yaml.safe_load(each["offered_qos_profiles"])[0]["durability"] for each in topics}
    assert durability == {"/tf_static": 1, "/map": 1, "/scan": 2}


def test_writer_never_overwrites_and_cleans_up_on_failure(tmp_path, original):
    with pytest.raises(InputError, match="already exists"):
        BagWriter(original.parent)
    with pytest.raises(IndexError):
        write_bag(tmp_path / "run", rows=[0, SCAN_COUNT])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("storage", "compression"), [("MCAP", "STORAGE"), ("MCAP", "FILE"), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")]
)
def test_compressed_bag_with_undecodable_topic_is_read(tmp_path, original, storage, compression):
    file = convert_bag(original, tmp_path / "run", storage, compression)
    assert read_scans(file.parent) == read_scans(file) == (SCAN_COUNT, "")


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_ros1_bag_is_read(tmp_path, original, compression):
    assert read_scans(convert_to_ros1(original, tmp_path / "run.bag", compression)) == (SCAN_COUNT, "")


@pytest.mark.parametrize(
    ("profile", "compression"),
    [("ros2", "NONE"), ("ros2", "LZ4"), ("ros1", "ZSTD")],
)
def test_mcap_with_out_of_order_receive_times_is_read(tmp_path, original, profile, compression):
    options = {"compression": mcap_writer.CompressionType[compression], "use_chunking": compression != "NONE"}
    convert = get_typestore(Stores.ROS2_HUMBLE).cdr_to_ros1 if profile == "ros1" else lambda data, _: data
    with original.open("rb") as source, (tmp_path / "run.mcap").open("wb") as target:
        writer, channels = mcap_writer.Writer(target, **options), {}
        writer.start(profile)
        for schema, channel, message in mcap_reader.make_reader(source).iter_messages():
            if channel.topic not in channels:
                key = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.topic] = writer.register_channel(channel.topic, "cdr", key)
            time = message.log_time + 10**9 * (channel.topic == "/map")
            writer.add_message(channels[channel.topic], time, bytes(convert(message.data, schema.name)), time)
        writer.finish()
    assert read_scans(tmp_path / "run.mcap") == (SCAN_COUNT, "")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_corrupt_region_is_reported_and_skipped(tmp_path, original, storage):
    file = (
        convert_to_ros1(original, tmp_path / "run.bag") if storage == "ros1" else write_bag(tmp_path / "run", storage)
    )
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)  # in the first of the two MCAP chunks, which is lost whole
        stream.write(bytes(30_000))
    with Bag(file) as bag:
        stamps = [parse_scan(message).stamp for _, _, message in bag.read_messages(["/scan"])]
    assert stamps[-1] == STAMPS[-1]
    assert (10 if storage == "mcap" else 100) < len(stamps) < SCAN_COUNT
    assert "is damaged" in " ".join(bag.warnings)


def test_truncated_sqlite_page_yields_no_duplicate_rows(tmp_path):
    with BagWriter(tmp_path / "run", "sqlite3") as bag:
        for index in range(300):
            bag.write_transforms([LINK._replace(stamp=index)])
    data = (file := tmp_path / "run/run.db3").read_bytes()
    file.write_bytes(data[: len(data) // 8192 * 4096 + 2000])
    with Bag(file) as bag:
        stamps = [message.transforms[0].header.stamp.sec for _, _, message in bag.read_messages(["/tf"])]
    assert (stamps[:20], stamps) == (list(range(20)), sorted(set(stamps)))


def test_split_bag_is_ordered_and_missing_part_is_reported(tmp_path):
    (directory := tmp_path / "run").mkdir()
    names = [f"run_{part}.mcap" for part in range(12)]
    for part, name in enumerate(names):
        write_bag(tmp_path / str(part), rows=range(10 * part, 10 * part + 10)).rename(directory / name)
    assert read_scans(directory) == (SCAN_COUNT, "")
    (directory / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": {"relative_file_paths": names}}))
    (directory / names[-1]).unlink()
    assert read_scans(directory) == (
        110,
        "run_11.mcap is listed in metadata.yaml but missing. The other files were used.",
    )


@pytest.mark.parametrize(
    "variant", ["MCAP", "MCAP STORAGE", "MCAP FILE", "SQLITE3", "SQLITE3 FILE", "ROS1", "ROS1 LZ4"]
)
def test_truncated_bag_is_recovered_with_warning(tmp_path, original, variant):
    storage, compression = [*variant.split(), None][:2]
    if storage == "ROS1":
        file = convert_to_ros1(original, tmp_path / "run.bag", compression).rename(tmp_path / "run.bag.active")
    else:
        file = convert_bag(original, tmp_path / "run", storage, compression)
    file.write_bytes(cut := file.read_bytes()[: file.stat().st_size // 2])
    count, warnings = read_scans(file.parent)
    assert 0.3 * SCAN_COUNT < count < 0.55 * SCAN_COUNT
    assert "truncated" in warnings
    assert file.read_bytes() == cut


def test_unclosed_ros1_chunk_is_read(tmp_path, original):
    data = bytearray(convert_to_ros1(original, tmp_path / "run.bag").read_bytes()[:150_000])
    size = 4117 + 4 + int.from_bytes(data[4117:4121], "little")  # The first chunk follows the padded file header.
    data[size : size + 4] = bytes(4)
    (tmp_path / "run.bag").write_bytes(data)
    assert read_scans(tmp_path / "run.bag")[0] == 11


def test_write_ahead_log_is_read_without_modifying_the_bag(tmp_path):
    complete, start = write_bag(tmp_path / "whole", "sqlite3"), write_bag(tmp_path / "start", "sqlite3", range(10))
    with closing(sqlite3.connect(start)) as database:
        database.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; ATTACH '{complete}' AS complete;"
        )
        database.executescript("INSERT OR IGNORE INTO main.messages SELECT * FROM complete.messages;")
        crashed = shutil.copytree(start.parent, tmp_path / "crashed")
    before = {file: file.read_bytes() for file in crashed.iterdir()}
    count, warnings = read_scans(crashed)
    assert (count, "never closed" in warnings) == (SCAN_COUNT, True)
    assert {file: file.read_bytes() for file in crashed.iterdir()} == before


def test_undecodable_message_is_skipped_with_warning(tmp_path):
    file = write_bag(tmp_path / "run", "sqlite3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript("UPDATE messages SET data = x'00010000' WHERE id = (SELECT max(id) FROM messages);")
    count, warnings = read_scans(file)
    assert (count, "on /scan are not valid" in warnings) == (SCAN_COUNT - 1, True)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        ([], "absent", "no such bag"),
        (["notes.txt"], "notes.txt", "not a bag"),
        ([], "", "contains no recording"),
        (["inner/a.mcap"], "", "Give one of .*inner"),
        (["a.bag", "b.bag"], "", "several recordings.*a.bag.*b.bag"),
        (["0_a_2027_01_05-10_00_00.mcap", "1_b_2027_01_05-10_00_05.mcap"], "", "several recordings"),
        (["0_a_2027_01_05-10_00_00.mcap", "0_a_2027_01_06-10_00_00.mcap"], "", "several recordings"),
        *(([name], name, "no readable message") for name in ("a.mcap", "a.db3", "a.bag", "a.db3.zstd")),
    ],
)
def test_invalid_bag_path_is_rejected(tmp_path, files, given, message):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=message):
        read_scans(tmp_path / given)


@pytest.mark.parametrize(
    "variant", ["MCAP", "MCAP STORAGE", "SQLITE3", "SQLITE3 MESSAGE", "ROS1", "ROS1 LZ4", "ROS1 BZ2"]
)
def test_random_corruption_never_crashes(tmp_path, variant):
    storage, compression = [*variant.split(), None][:2]
    with BagWriter(tmp_path / "small") as bag:
        for stamp in STAMPS[:20]:
            bag.write_scan(Scan(stamp, RANGES[0, :20], 0.0, 0.001))
    if storage == "ROS1":
        file = convert_to_ros1(tmp_path / "small", tmp_path / "run.bag", compression)
    else:
        file = convert_bag(tmp_path / "small", tmp_path / "run", storage, compression)
    complete, rng, outcomes = np.fromfile(file, np.uint8), np.random.default_rng(0), set()
    for _ in range(25):
        data = complete.copy()
        data[rng.choice(np.flatnonzero(complete), 3)] = rng.integers(256, size=3)
        data[: rng.choice([len(data), rng.integers(len(data))])].tofile(file)
        with suppress(InputError), Bag(file) as bag:
            arrivals = [received for _, received, _ in bag.read_messages(["/scan"])]
            outcomes.add((len(arrivals) > 0, bool(bag.warnings)))
    assert (True, True) in outcomes


def test_library_api_change_is_not_reported_as_corruption(original, monkeypatch):
    monkeypatch.setattr(mcap_reader.SeekingReader, "get_summary", lambda self, new_argument: None)
    with pytest.raises(TypeError, match="new_argument"):
        read_scans(original)


def test_overlapping_chunks_are_merged_in_time_order(tmp_path, original):
    with original.open("rb") as source, (tmp_path / "run.mcap").open("wb") as target:
        writer = mcap_writer.Writer(target, chunk_size=100_000)
        writer.start("ros2")
        scans = list(mcap_reader.make_reader(source).iter_messages("/scan"))
        channel = writer.register_channel("/scan", "cdr", writer.register_schema(scans[0][0].name, "ros2msg", b""))
        for _, _, message in scans[1::2] + scans[::2]:
            writer.add_message(channel, message.log_time, message.data, message.log_time)
        writer.finish()
    with Bag(tmp_path / "run.mcap") as bag:
        assert [parse_scan(message).stamp for _, _, message in bag.read_messages(["/scan"])] == STAMPS


@pytest.mark.parametrize(
    "name_format",
    ["{index}_run_2_2027_10_31-02_{minute}_00.mcap", "run_2027-10-31-02-{minute}-00_{index}.mcap", "7_{index}.mcap"],
    ids=["lyrical", "ros1", "numeric prefix"],
)
def test_split_bag_without_metadata_is_ordered_by_part_index(tmp_path, name_format):
    (directory := tmp_path / "run").mkdir()
    for index in range(12):
        name = name_format.format(index=index, minute=59 - index)  # Local time can go backwards.
        write_bag(tmp_path / str(index), rows=[index]).rename(directory / name)
    (directory / f"._{name}").write_text("macOS metadata")
    assert read_scans(directory) == (12, "")


def test_sqlite_bag_with_undefined_message_type_is_read_without_warning(tmp_path, original):
    file = convert_bag(original, tmp_path / "run", "SQLITE3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript(
            "UPDATE message_definitions SET encoding = 'unknown', encoded_message_definition = ''"
            " WHERE topic_type = 'vendor/msg/Video';"
        )
        assert database.total_changes == 1
    assert read_scans(file.parent) == (SCAN_COUNT, "")


def test_sqlite_bag_is_read_in_time_order_whatever_the_row_order(tmp_path):
    assert read_scans(write_bag(tmp_path / "run", "sqlite3", [3, 0, 2, 1])) == (4, "")


FULL_DISK_SCRIPT = """
import resource, sys
from probloc_ros.errors import InputError
from probloc_ros.io.bag_writer import BagWriter
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for storage, message_count in (("sqlite3", 20), ("sqlite3", 500), ("mcap", 500)):
    try:
        with BagWriter(sys.argv[1], storage) as bag:
            for stamp in range(message_count):
                bag.write("/text", stamp, bag.create_message("std_msgs/String", "x" * 10_000))
    except InputError as error:
        print(error)
"""


def test_full_disk_gives_one_line_error_and_leaves_no_files(tmp_path):
    """A file size limit makes the writes fail: for sqlite3 once on closing, and once before."""
    command = [sys.executable, "-c", FULL_DISK_SCRIPT, tmp_path / "bag"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout.count("cannot write there")) == (0, 3), result.stderr
    assert not list(tmp_path.iterdir())
