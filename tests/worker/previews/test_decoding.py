"""Decoding images, in the real child process where its limits matter."""

import asyncio
import io
import os
import random
import struct
import subprocess
import sys
import zlib

import psutil
import pytest
from PIL import Image

from sqi.protocol.link import MAX_PREVIEW_BYTES
from sqi.worker.previews.decoder import Decoder, Decoders, PreviewError
from sqi.worker.previews.pictures import make_preview
from tests.support.exr import write_exr
from tests.support.farm import TIMEOUT_S


def colour_of(path):
    return Image.open(io.BytesIO(make_preview(str(path)))).getpixel((3, 3))


def decode(*paths, **options):
    """For each path, its JPEG or the cause."""

    async def run():
        decoder, answers = Decoder(dict(os.environ), "", **options), []
        for path in paths:
            try:
                answers.append(await decoder.make_preview(str(path)))
            except PreviewError as error:
                answers.append(str(error))
        await decoder.close()
        return answers

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("suffix", "mode", "level", "expected"),
    [
        ("png", "I;16", 32896, (128, 128, 128)),
        ("png", "RGBA", (255, 0, 0, 0), (48, 48, 48)),
        ("png", "LA", (248, 128), (148, 148, 148)),
        ("png", "1", 1, (255, 255, 255)),
        ("jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("tif", "I;16B", 16448, (64, 64, 64)),
        ("tif", "F", 0.5, (127, 127, 127)),
        *((suffix, "RGB", (0, 0, 255), (0, 0, 255)) for suffix in ("tga", "bmp", "webp", "jpg")),
    ],
)
def test_formats_keep_their_levels(tmp_path, suffix, mode, level, expected):
    Image.new(mode, (1000, 20), level).save(path := tmp_path / f"a.{suffix}")
    assert colour_of(path) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({"R": 0.18, "G": 50, "B": float("nan")}, (118, 255, 0)),
        ({"Z": 0.5}, (188, 188, 188)),
        ({f"L.{it}.{c}": it == "Combined" for it in ("AO", "Combined") for c in "RGB"}, (255,) * 3),
    ],
)
def test_exr_goes_from_linear_to_srgb(tmp_path, levels, expected):
    assert colour_of(write_exr(tmp_path / "a.exr", levels)) == pytest.approx(expected, abs=3)


@pytest.mark.process
def test_noise_fits_in_an_upload(tmp_path):
    noise = bytes(255 * (byte & 1) for byte in random.Random(1).randbytes(3 * 480 * 480))
    Image.frombytes("RGB", (480, 480), noise).save(path := tmp_path / "a.png")
    assert len(decode(path)[0]) in range(100_000, MAX_PREVIEW_BYTES)


@pytest.mark.process
def test_bad_files_get_a_cause_and_spoil_nothing(tmp_path):
    Image.new("RGB", (64, 64)).save(good := tmp_path / "good.png")
    png = good.read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png[24:29]
    exr = write_exr(tmp_path / "good.exr", {"Y": 1}).read_bytes()
    contents = {
        "bomb.png": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        "empty.png": b"",
        "cut.png": png[:50],
        "cut.exr": exr[:-40],
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    bomb, empty, cut, cut_exr, jpeg = decode(*(tmp_path / name for name in contents), good)
    assert "50000 x 50000 pixels" in bomb
    assert "not a readable PNG" in empty
    assert "truncated" in cut
    assert "damaged" in cut_exr
    assert jpeg.startswith(b"\xff\xd8")


@pytest.mark.process
def test_a_slow_decoder_is_ended(tmp_path):
    assert decode(tmp_path / "a.png", timeout_s=0.01) == ["reading it took more than 0.01 s"]


@pytest.mark.process
def test_a_decoder_serves_image_after_image_unless_it_is_interrupted_and_ends_when_idle(tmp_path):
    red, blue = str(tmp_path / "red.png"), str(tmp_path / "blue.png")
    Image.new("RGB", (8, 8), "red").save(red)
    Image.new("RGB", (8, 8), "blue").save(blue)
    strangers = set(psutil.Process().children())

    def processes():
        return set(psutil.Process().children()) - strangers

    async def run():
        decoders = Decoders(dict(os.environ), "", max_count=2)
        red_jpeg, [first] = await decoders.make_preview(red), processes()
        blue_jpeg = await decoders.make_preview(blue)
        assert (processes(), blue_jpeg != red_jpeg) == ({first}, True)
        interrupted = asyncio.create_task(decoders.make_preview(red))
        await asyncio.sleep(0)
        interrupted.cancel()
        await asyncio.wait([interrupted])
        assert await decoders.make_preview(blue) == blue_jpeg
        await decoders.close()
        assert not processes()

        decoders = Decoders(dict(os.environ), "", max_count=1, idle_timeout_s=0.01)
        jpegs = await asyncio.gather(*map(decoders.make_preview, (red, blue)))
        assert jpegs == [red_jpeg, blue_jpeg]
        while processes():
            await asyncio.sleep(0.01)
        await decoders.close()

    asyncio.run(asyncio.wait_for(run(), TIMEOUT_S))


@pytest.mark.process
def test_the_agent_loads_no_decoder():
    code = "import sys, sqi.cli.worker.main, sqi.worker.agent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sqi.worker.preview_upload" in loaded
    assert not {"PIL", "numpy", "OpenEXR"}.intersection(loaded)
