"""Manifests, chunks and packs, without a farm."""

import io
import os
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqi.errors import InputError, SqiError
from sqi.files.channel import Channel
from sqi.files.chunking import cut
from sqi.files.packs import DamagedError, PackWriter, hash_of, records_in
from sqi.files.sending import Sender, Source
from sqi.model.files.manifest import MAX_CHUNK_BYTES, Chunk, FileEntry, Manifest, check_manifest
from sqi.model.files.paths import parts_of, path_of
from sqi.protocol.files import Missing, Stored
from sqi.templates.asset_references import read_asset_references
from tests.support.uploads import noise

NAMES = ["..", ".", "", "a", "A", "C:", "c:x", "\\", "/", "?", "\0", "a b", "é"]


@given(
    st.sampled_from(["/", "C:\\", "\\\\", ""]),
    st.sampled_from("/\\"),
    st.lists(st.sampled_from(NAMES), max_size=4),
)
def test_a_path_that_is_taken_stays_in_the_copy(start, separator, names):
    path = start + separator.join(names)
    try:
        parts = parts_of(path)
    except InputError:
        return
    assert path_of(parts) == path
    place = PurePosixPath("/copy").joinpath(*parts)
    assert place.parts == ("/", "copy", *parts)
    assert ".." not in place.parts + PureWindowsPath(path).parts


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["/a/../b"], "`..`"),
        (["a/b"], "not a full path"),
        (["C:a"], "not a full path"),
        (["\\\\?\\C:\\a"], "not a full path"),
        (["/a\\..\\..\\b"], "not every system takes"),
        (["C:\\a\\D:\\b"], "not every system takes"),
        (["/a/é", "/a/E\u0301"], "differ at most in case"),
        (["/a/b", "/A/B/c"], "also a folder"),
        (["/" + "é" * 128], "255 bytes"),
        (["/a" * 101], "100 folders"),
        (["/a\udcff"], "not UTF-8"),
    ],
)
def test_a_bad_path_is_refused_with_the_cause(paths, cause):
    with pytest.raises(InputError, match=cause):
        check_manifest(Manifest(files=tuple(map(FileEntry, paths))))


def test_no_file_lies_below_a_link_and_no_job_is_over_the_limits():
    with pytest.raises(InputError, match="also a folder"):
        check_manifest(Manifest(files=(FileEntry("/share/a"),), links=("/share",)))
    with pytest.raises(InputError, match="200,000 files"):
        check_manifest(Manifest(folders=("/a",) * 200_001))
    huge = FileEntry("/a", (Chunk("0" * 64, MAX_CHUNK_BYTES),) * 120_000)
    with pytest.raises(InputError, match="500 GB"):
        check_manifest(Manifest(files=(huge,)))


def test_chunks_are_cut_where_stored_ones_were():
    content = noise(10_000_000)
    chunks = list(cut(io.BytesIO(content), len(content)))
    assert b"".join(chunks) == content
    assert [len(it) for it in chunks[:3]] == [1276868, 388073, 1278661]


@pytest.mark.parametrize("content", [b"a" * 1000, noise(1000)])
def test_any_damage_to_a_pack_is_noticed(content):
    writer = PackWriter()
    writer.add(hash_of(content), content)
    pack = b"".join(writer.pieces)
    assert [bytes(it.content()) for it in records_in(pack)] == [content]
    for damaged in (pack[:-1], pack + b"x", pack[:-3] + b"zzz", b"z" + pack[1:]):
        with pytest.raises(DamagedError):
            [it.content() for it in records_in(damaged)]


class FullStore(Channel):
    """It has every chunk."""

    def __init__(self):
        super().__init__(None, 0)

    def ask(self, *_):
        return Missing([], "")

    def pause(self, seconds=0):
        pass


@pytest.mark.parametrize("change_count", [1, 99])
def test_a_file_that_changes_while_it_is_read_is_read_again_or_refused(tmp_path, change_count):
    path, committed = tmp_path / "scene", []
    path.write_bytes(b"0")

    class Changing(io.FileIO):
        def read(self, size):
            content = super().read(size)
            if len(content) <= change_count:
                path.write_bytes(content + b"1")
            return content

    def commit(files):
        committed.extend(files)
        return Stored(id="snapshot")

    sender = Sender(FullStore(), "", lambda *_: None)
    sources = [Source(str(path), lambda: Changing(path), os.stat(path))]
    if change_count == 1:
        sender.store(sources, commit)
        assert committed[0].chunks == (Chunk(hash_of(b"01"), 2),)
    else:
        with pytest.raises(SqiError, match="scene keeps changing"):
            sender.store(sources, commit)
        assert not committed


def test_asset_references_are_read_as_users_write_them(tmp_path):
    file = tmp_path / "asset_references.yaml"
    text = "assetReferences:\r\n  inputs:\r\n    filenames: ['\"a b\"']\r\n  outputs:\r\n"
    file.write_bytes(text.encode("utf-16"))
    assert [it.path for it in read_asset_references(tmp_path)] == [str(tmp_path / "a b")]
    file.write_text("assetReferences:\n  inputs:\n    files: [a]")
    with pytest.raises(InputError, match=r"asset_references.yaml:3.*filenames"):
        read_asset_references(tmp_path)
