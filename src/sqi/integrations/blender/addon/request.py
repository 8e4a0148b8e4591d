"""What the artist asks for, as arguments of `sqi`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shot:
    """All that the result of a check depends on."""

    path: str
    revision: int = 0  # changes whenever a file is saved or opened
    scene: str = ""
    frames: str = ""
    movie: str = ""
    runs_scripts: bool = False

    def arguments(self) -> list[str]:
        values = {
            "Scene": self.scene,
            "Frames": self.frames,
            "AllowScripts": "true" if self.runs_scripts else "",
        }
        return [
            self.path,
            *(f"--param={name}={value}" for name, value in values.items() if value),
            *([f"--movie={self.movie}"] if self.movie else []),
        ]


@dataclass(frozen=True)
class Request:
    shot: Shot
    priority: int = 50
    scout: int = 0
    sends_files: bool = True
    allowed: tuple[str, ...] = field(default=(), compare=False)  # kinds of problem

    def arguments(self) -> list[str]:
        return [
            *self.shot.arguments(),
            f"--priority={self.priority}",
            *([f"--scout={self.scout}", "--hold"] if self.scout else []),
            *(["--upload"] if self.sends_files else []),
            *([f"--param=Allow={','.join(self.allowed)}"] if self.allowed else []),
        ]
