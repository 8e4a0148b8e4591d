"""Random workers and requirements, and a judge of fit that shares no code with the matcher."""

import operator
from dataclasses import dataclass

from tests.support.builders import needs, profile

APPLICATIONS = ("maya", "nuke")
RELEASES = ((8, 9), (8, 10), (20, 0))
POOLS = ("floating", "node-locked", "undefined")
COMPARISONS = {">=": operator.ge, ">": operator.gt, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class Machine:
    releases: dict
    cpu_count: int
    ram_mb: int
    vram_mb: tuple

    @classmethod
    def draw(cls, random):
        installed = random.sample(APPLICATIONS, random.randint(0, 2))
        return cls(
            {name: random.sample(RELEASES, random.randint(0, 2)) for name in installed},
            random.choice([1, 2, 4, 8]),
            random.choice([4000, 16000]),
            random.choice([(), (), (8000,), (8000, 24000)]),
        )

    def profile(self, name):
        tags = [f"{app}-{a}.{b}" for app, releases in self.releases.items() for a, b in releases]
        hardware = {"cpu_count": self.cpu_count, "ram_mb": self.ram_mb, "vram_mb": self.vram_mb}
        return profile(*self.releases, *tags, name=name, **hardware)


@dataclass(frozen=True)
class Wish:
    bounds: dict  # by application; none for any version
    amounts: dict
    pools: tuple

    @classmethod
    def draw(cls, random):
        def bounds():
            count = random.choice([0, 0, 0, 1, 2])
            return [(random.choice([*COMPARISONS]), random.choice(RELEASES)) for _ in range(count)]

        choices = {
            "vcpu": [0, 1, 1, 2, 4],
            "memory": [0, 0, 0, 3000, 12000],
            "gpu": [0] * 8 + [1, 2],
            "gpu_memory": [0] * 12 + [16000],
        }
        amounts = {name: random.choice(values) for name, values in choices.items()}
        return cls(
            {
                name: bounds()
                for name in random.sample(APPLICATIONS, random.choice([0, 0, 1, 1, 2]))
            },
            {name: amount for name, amount in amounts.items() if amount},
            random.choice([()] * 8 + [POOLS[:1], POOLS[:1], POOLS[1:2], POOLS[:2], POOLS[2:]]),
        )

    def requirements(self):
        attributes = {
            f"attr.worker.tag.{name}": [",".join(f"{c}{a}.{b}" for c, (a, b) in bounds) or "true"]
            for name, bounds in self.bounds.items()
        }
        return needs(attributes=attributes, pools=self.pools, **self.amounts)

    def is_met_by(self, machine):
        for name, bounds in self.bounds.items():
            if name not in machine.releases:
                return False
            if bounds and not any(
                all(COMPARISONS[comparison](release, bound) for comparison, bound in bounds)
                for release in machine.releases[name]
            ):
                return False
        least_vram_mb = self.amounts.get("gpu_memory", 0)
        gpu_count = sum(size >= least_vram_mb for size in machine.vram_mb)
        return (
            machine.cpu_count >= self.amounts.get("vcpu", 0)
            and machine.ram_mb >= self.amounts.get("memory", 0)
            and gpu_count >= self.amounts.get("gpu", bool(least_vram_mb))
        )
