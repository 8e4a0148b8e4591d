#!/usr/bin/env python
"""A small renderer that needs only Python: a wave running round a ring of balls."""

import argparse
import colorsys
import math
import struct
import zlib
from pathlib import Path

WIDTH, HEIGHT = 480, 270
LOOP_FRAMES = 24
BALL_COUNT = 12
LIGHT = (-0.45, -0.65, 0.61)  # towards the lamp: x to the right, y down, z out of the picture


def backdrop():
    shades = (y / HEIGHT for y in range(HEIGHT))
    return [[(0.45 + 0.4 * s, 0.52 + 0.32 * s, 0.66 + 0.18 * s)] * WIDTH for s in shades]


def pixels_around(centre_x, centre_y, radius_x, radius_y):
    """Each pixel in an ellipse's box, with its offset from the centre in radii."""
    rows = range(max(0, int(centre_y - radius_y)), min(HEIGHT, int(centre_y + radius_y) + 2))
    columns = range(max(0, int(centre_x - radius_x)), min(WIDTH, int(centre_x + radius_x) + 2))
    for y in rows:
        for x in columns:
            yield x, y, (x - centre_x) / radius_x, (y - centre_y) / radius_y


def blend(image, x, y, colour, opacity):
    old = image[y][x]
    image[y][x] = tuple(old[i] + (colour[i] - old[i]) * opacity for i in range(3))


def draw_shadow(image, centre_x, floor_y, radius, lift):
    spread = radius * (1.4 + 0.6 * lift)
    for x, y, across, down in pixels_around(centre_x, floor_y, spread, spread * 0.45):
        depth = max(0, 1 - across**2 - down**2) ** 2
        blend(image, x, y, (0.08, 0.1, 0.18), depth * (0.7 - 0.45 * lift))


def draw_ball(image, centre_x, centre_y, radius, colour):
    for x, y, across, down in pixels_around(centre_x, centre_y, radius, radius):
        distance = math.hypot(across, down)
        if distance < 1:
            out = math.sqrt(1 - distance**2)
            lit = max(0, across * LIGHT[0] + down * LIGHT[1] + out * LIGHT[2])
            shaded = [part * (0.4 + 0.6 * lit) + 0.6 * lit**50 for part in colour]
            blend(image, x, y, shaded, min(1, (1 - distance) * radius))


def render(frame):
    balls = [(165, WIDTH / 2, 48, 0, (0.9, 0.9, 0.94))]  # floor y, x, radius, lift, colour
    for index in range(BALL_COUNT):
        turn = index / BALL_COUNT
        across, near = math.cos(math.tau * turn), math.sin(math.tau * turn)
        lift = max(0, math.sin(math.tau * (frame / LOOP_FRAMES - turn))) ** 2
        colour = colorsys.hsv_to_rgb(turn, 0.7, 0.97)
        balls.append((175 + 60 * near, WIDTH / 2 + 150 * across, 22 + 4 * near, lift, colour))
    image = backdrop()
    for floor_y, x, radius, lift, _ in balls:
        draw_shadow(image, x, floor_y, radius, lift)
    for floor_y, x, radius, lift, colour in sorted(balls):
        draw_ball(image, x, floor_y - radius * (0.85 + 2.8 * lift), radius, colour)
    return image


def encode_png(image):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(
        b"\0" + bytes(min(255, int(255 * part)) for pixel in row for part in pixel) for row in image
    )
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)  # 8-bit RGB
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frame", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    options = parser.parse_args()
    options.output_dir.mkdir(parents=True, exist_ok=True)
    path = options.output_dir / f"frame_{options.frame:04}.png"
    path.write_bytes(encode_png(render(options.frame)))
    print(f"Wrote {path}")
    print(f"sqi_preview: {path.resolve()}")


if __name__ == "__main__":
    main()
