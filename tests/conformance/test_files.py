import os

import pytest
from tests.conformance.bench import sh, write


async def test_a_file_goes_in_and_out_unchanged(bench):
    source, copy = bench.folder / "in put", bench.folder / "new" / "out put"
    source.write_bytes(os.urandom(3_000_000))
    source.chmod(0o755)
    async with bench.sandbox() as sandbox:
        await sandbox.upload_file(source, "/new/fol der/é's")
        assert await sh(sandbox, "stat -c '%a %U' /new/*/*") == "755 root"
        await sandbox.download_file("/new/fol der/é's", copy)
        with pytest.raises(Exception, match="missing"):
            await sandbox.download_file("/missing", bench.folder / "missing")
    assert copy.read_bytes() == source.read_bytes()
    assert not (bench.folder / "missing").exists()


async def test_a_folder_goes_in_and_out_whole_and_merges_with_what_is_there(bench):
    source = write(bench.folder / "in", {"a": "new", ".hidden": "h", "deep/b c": "b"})
    (source / "empty").mkdir()
    (source / "deep/link").symlink_to("../a")
    copy = write(bench.folder / "out", {"a": "stale", "mine": "kept"})
    async with bench.sandbox() as sandbox:
        await sh(sandbox, "mkdir /data; echo old > /data/a; printf there > /data/there; ln /data/there /data/twin")
        await sandbox.upload_dir(source, "/data")
        assert [await sandbox.is_dir(path) for path in ("/data/empty", "/data/a", "/missing")] == [True, False, False]
        await sandbox.download_dir("/data", copy)
    files = {str(path.relative_to(copy)): path.read_text() for path in copy.rglob("*") if path.is_file()}
    expected = {"a": "new", ".hidden": "h", "deep/b c": "b", "deep/link": "new", "mine": "kept"}
    assert files == expected | {"there": "there", "twin": "there"}
    assert (copy / "empty").is_dir()


async def test_a_folder_can_be_downloaded_without_some_of_its_files(bench):
    async with bench.sandbox() as sandbox:
        await sh(sandbox, "mkdir /app/cache; touch /app/{kept,left.tmp,cache/left}")
        await sandbox.download_dir_with_exclusions(
            source_dir="/app", target_dir=bench.folder / "out", exclude=["*.tmp", "cache"]
        )
    assert os.listdir(bench.folder / "out") == ["kept"]


async def test_a_mount_is_read_only_when_it_says_so(bench):
    program = write(bench.folder, {"program": "#!/bin/sh\necho mounted\n"}) / "program"
    program.chmod(0o755)
    mount = {"type": "bind", "source": str(program), "target": "/usr/local/bin/tool", "read_only": True}
    async with bench.sandbox(config={"mounts": [mount]}) as sandbox:
        assert await sh(sandbox, "tool") == "mounted"
        for change in ("echo >> /usr/local/bin/tool", "chmod 600 /usr/local/bin/tool"):
            assert (await sandbox.exec(change)).return_code != 0
    assert program.stat().st_mode & 0o777 == 0o755


async def test_changes_vanish_with_the_sandbox(bench):
    async with bench.sandbox() as sandbox:
        await sh(sandbox, "touch /app/left; rm -r /usr/local/lib/python3.12/json; mkdir /usr/local/lib/python3.12/json")
        assert await sh(sandbox, "ls /usr/local/lib/python3.12/json") == ""
    async with bench.sandbox() as sandbox:
        assert await sh(sandbox, "ls /app; python3 -c 'import json; json.loads'") == ""
