import pytest

from probloc_ros.errors import InputError
from probloc_ros.io import documents
from probloc_ros.io.documents import read_json, read_yaml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("read", "text"), [(read_yaml, "name: café\r\nsize:\t5e-2\r\n"), (read_json, '{"name": "café",\r\n"size": 5e-2}')]
)
def test_encodings_and_line_endings_are_accepted(tmp_path, read, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read(tmp_path / "file") == {"name": "café", "size": 0.05}


@pytest.mark.parametrize("read", [read_yaml, read_json])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"a": 1,\n"b": [}', "line 2"),
        (b'{"a": "caf\xe9 x"}', "UTF-8"),
        (b"[" * 33 + b"]" * 33, "nested deeper"),
        (b"[" * 200_000 + b"]" * 200_000, "nest(ed|ing) de"),
    ],
    ids=["syntax", "latin-1", "deep", "very deep"],
)
def test_invalid_text_gives_one_line_error(tmp_path, read, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path / "file")
    assert str(error.value).startswith(str(tmp_path))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("read", [read_yaml, read_json])
def test_size_and_depth_limits_are_exact(tmp_path, monkeypatch, read):
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 64)
    (tmp_path / "file").write_text("[" * 32 + "]" * 32)
    assert read(tmp_path / "file")
    (tmp_path / "file").write_text("[" * 32 + " " + "]" * 32)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path / "file")


def test_duplicate_json_key_is_rejected(tmp_path):
    (tmp_path / "file").write_text('{"rooms": {"hall": [], "lab": [], "lab": []}}')
    with pytest.raises(InputError, match='file: "lab" is given twice'):
        read_json(tmp_path / "file")


def test_tab_indentation_error_gives_hint(tmp_path):
    (tmp_path / "file").write_text("amcl:\n\talpha1: 0.2\n")
    with pytest.raises(InputError, match=r"line 2: .* not tabs"):
        read_yaml(tmp_path / "file")


def test_yaml_python_tags_are_rejected(tmp_path):
    (tmp_path / "file").write_text("a: !!python/name:math.pi")
    with pytest.raises(InputError, match="not valid YAML"):
        read_yaml(tmp_path / "file")


def test_no_break_space_error_gives_hint(tmp_path):
    (tmp_path / "file").write_text("image:\xa0map.pgm\nresolution: 0.05\n", "utf-8")
    with pytest.raises(InputError, match="no-break spaces"):
        read_yaml(tmp_path / "file")


def test_empty_json_file_is_named_as_empty(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is empty"):
        read_json(tmp_path / "file")
