import random

import pytest

from sqi.model.frames.odd_frames import odd_frames


def frames_of(*kilobytes: float, first: int = 1, step: int = 1) -> dict[int, int]:
    return {first + index * step: int(size * 1000) for index, size in enumerate(kilobytes)}


@pytest.mark.parametrize(
    ("sizes", "odd"),
    [
        (frames_of(900, 910, 905, 40, 915, 900, 920), [4]),
        (frames_of(900, 910, 905, 4000, 915, 900, 920), [4]),
        (frames_of(880, 890, 900, 40, 920, 930, 940), [4]),  # while sizes grow
        (frames_of(900, 910, 0, 915, 900), [3]),
        (frames_of(900, 910, 905, 40, 42, 915, 900, 920), [4, 5]),
        (frames_of(900, 910, 905, 40, 3000, 3010, 2990), [4]),  # on a cut
        (frames_of(900, 910, 40, 915, 900, first=-4, step=2), [0]),
        (frames_of(900, 910, 40, 915, 900, 905, 30, 910, 900), [3, 7]),
        (dict(reversed(frames_of(900, 910, 40, 915, 900).items())), [3]),
    ],
)
def test_a_frame_out_of_line_on_both_sides_is_odd(sizes: dict[int, int], odd: list[int]) -> None:
    assert odd_frames(sizes) == odd


SOUND = {
    "no frames": {},
    "a short job": frames_of(900, 40, 900, 900),
    "a cut": frames_of(900, 910, 905, 40, 41, 42, 40),
    "a cut through a size between": frames_of(9000, 9100, 9050, 900, 41, 42, 40),
    "a short shot": frames_of(900, 910, 905, 40, 41, 42, 915, 900, 920),
    "a pause between shots": frames_of(900, 910, 905, 40, 40, 3000, 3010, 2990),
    "a slate and a last black frame": frames_of(20, 900, 910, 905, 915, 900, 20),
    "a fade through black": frames_of(900, 860, 800, 700, 20, 700, 800, 860, 900),
    # The proportions of JPEGs that Blender wrote while its lights were dimmed to nothing and back.
    "a quick fade in 8 bits": frames_of(426, 426, 417, 402, 132, 397, 399, 407, 412),
    "a slow fade in 8 bits": frames_of(398, 399, 402, 427, 132, 426, 397, 387, 389),
    "a fade to black and a cut": frames_of(900, 860, 800, 700, 20, 900, 910, 905),
    "a flash that builds up": frames_of(100, 110, 130, 900, 130, 110, 100),
    "a strobe": frames_of(*[900, 40] * 6),
    "tiny files": frames_of(2, 2.1, 2, 0.2, 2, 2.1, 2),
    "samples of many shots": {1: 900_000, 2: 910_000, 50: 40_000, 90: 905_000, 91: 900_000},
    "only empty files": frames_of(*[0] * 9),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_was_meant_is_not_odd(name: str) -> None:
    assert odd_frames(SOUND[name]) == []


def test_only_the_planted_frames_of_a_long_noisy_edit_are_odd() -> None:
    chance = random.Random(1)
    sizes: dict[int, int] = {}
    for shot in range(400):
        level = chance.uniform(1e5, 1e7)
        sizes |= {shot * 50 + n: int(level * chance.uniform(0.97, 1.03)) for n in range(50)}
    planted = list(range(25, 20_000, 1000))
    for frame in planted:
        sizes[frame] //= 5
    found = odd_frames(sizes)
    assert set(found) <= set(planted)
    assert len(found) >= 18  # now and then, noise has the shape of a fade
