"""The lake in a real S3 store: SeaweedFS, on loopback."""

from pathlib import Path

import pyarrow.fs
import pytest

from benchmarks.made_up_episodes import needle_of, write_episodes
from envserver.lake import Filter, Lake, LakeError
from envserver.lake.location import settle_on
from tests.command_line import run_envserver
from tests.lake.contents import ids_of, rows_in, stored

pytestmark = pytest.mark.slow


def test_two_machines_write_one_lake_and_a_third_reads_it(planted, bucket, tmp_path):
    other, reader = tmp_path / "other", tmp_path / "reader"
    made_up = write_episodes(other, range(30))
    rows = [a + b for a, b in zip(rows_in(other), rows_in(planted.data), strict=True)]
    records = stored(planted.data, planted.ids["forks"])
    for data in (planted.data, other):
        settle_on(data, bucket)
        with Lake(data) as lake:
            lake.compact()
        assert not [*data.glob("lake/*"), *data.glob("journal/*/*"), *data.glob("blobs/*/*")]

    assert rows_in(reader, bucket) == rows
    assert stored(planted.data, planted.ids["forks"]) == records
    with Lake(reader, bucket) as lake:
        assert ids_of(lake.search(needle_of(3))) == [made_up[3]]
        assert lake.export("dpo", tmp_path / "pairs", pairs="forks")["rows"] == 2
        assert lake.prune(Filter(environment="coding", result="unscored"))["episodes"] == 4
        assert len(lake.episodes()) == len(rows[0]) - 4
    shown = run_envserver(reader, "show", planted.one("long output"), "--lake", bucket)
    assert "4999" in shown.stdout


def test_a_lake_of_format_1_opens_among_the_folder_markers_that_arrow_leaves(
    s3_files, bucket, tmp_path
):
    earlier = Path(__file__).with_name("lake-format-1")
    pyarrow.fs.copy_files(str(earlier), bucket[5:], destination_filesystem=s3_files)
    s3_files.create_dir(f"{bucket[5:]}/blobs/00")
    assert rows_in(tmp_path, bucket) == rows_in(tmp_path, earlier) != [[], []]
    with Lake(tmp_path, bucket) as lake:
        assert lake.compact()["rebuilt"] == []
        assert lake.prune(Filter(environment="coding"))["episodes"] == 2
        assert lake.episodes() == lake.warnings == []


def test_a_damaged_object_is_named_and_rebuilt(s3_files, bucket, tmp_path):
    write_episodes(tmp_path, range(5))
    settle_on(tmp_path, bucket)
    with Lake(tmp_path) as lake:
        lake.compact()
    listing = s3_files.get_file_info(pyarrow.fs.FileSelector(f"{bucket[5:]}/steps", recursive=True))
    (path,) = (each.path for each in listing if each.is_file)
    with s3_files.open_output_stream(path) as file:
        file.write(b"not Parquet")
    with Lake(tmp_path) as lake:
        assert (len(lake.episodes()), lake.sql("FROM steps")) == (5, [])
        assert f"s3://{path} is damaged" in lake.warnings[0]
        assert lake.compact()["rebuilt"] == [f"s3://{path}"]
        assert len(lake.sql("FROM steps")) == 50


def test_with_a_wrong_key_the_episodes_stay_in_the_journal(bucket, tmp_path):
    ids = write_episodes(tmp_path, range(3))
    settle_on(tmp_path, bucket)
    refused = run_envserver(tmp_path, "lake", "compact", AWS_SECRET_ACCESS_KEY="wrong-secret")
    assert refused.returncode == 2
    assert "SignatureDoesNotMatch" in refused.stderr
    assert "wrong-secret" not in refused.stderr
    assert sorted(path.stem for path in tmp_path.glob("journal/*/*")) == ids
    with pytest.raises(LakeError, match="AWS_ACCESS_KEY_ID"):
        Lake(tmp_path, "s3://key:secret@bucket/lake")
