import io
import os
import tarfile
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from liftbench.runtime.sandbox.limits import Output
from liftbench.runtime.sandbox.transfers import unpack_folder

paths = st.lists(st.sampled_from(["a", "b", "..", ".", "", "secret"]), min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
archives = st.lists(st.tuples(kinds, paths, paths), max_size=10)


def archive(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for kind, name, link in [(tarfile.DIRTYPE, ".", ""), *members]:
            member = tarfile.TarInfo(f"top/{name}")
            member.type, member.mode = kind, 0o4777
            member.linkname = f"top/{link}" if kind == tarfile.LNKTYPE else link
            tar.addfile(member)
    stream.seek(0)
    return stream


@given(st.lists(archives, max_size=3))
def test_no_series_of_archives_touches_or_points_to_anything_outside(tmp_path_factory, series):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "secret").write_text("secret")
    root = outside / "root"
    root.mkdir()
    for members in series:
        with suppress(OSError):
            unpack_folder(archive(members), root)
    assert (sorted(os.listdir(outside)), (outside / "secret").read_text()) == (["root", "secret"], "secret")
    for folder, _, names in root.walk():
        for path in (folder / name for name in names):
            assert os.path.commonpath([os.path.realpath(path), root]) == str(root)
            assert path.is_symlink() or (path.is_file(), path.stat().st_mode & 0o7022, path.read_text()) == (
                True,
                0,
                "",
            )


@given(st.lists(st.text("ab", max_size=12), max_size=8))
def test_output_keeps_its_start_and_end_however_it_is_cut(pieces):
    output, whole = Output(20), "".join(pieces)
    for piece in pieces:
        output.add(piece.encode())
    cut = f"{whole[:10]}\n[{len(whole) - 20} bytes left out]\n{whole[-10:]}"
    assert output.text() == (whole if len(whole) <= 20 else cut)
