"""Counts, lists and durations as people read them, in every command and page."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(words: Sequence[str], shown: int = 3, total: int | None = None) -> str:
    """`total` is for a list of which `words` is only the start."""
    rest = (len(words) if total is None else total) - shown
    return ", ".join(words[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def one_line(text: str) -> str:
    """With a space for each character that cannot be printed."""
    return text if text.isprintable() else "".join(it if it.isprintable() else " " for it in text)


def frame_noun(frames: str) -> str:
    """For frames as they are spelled, such as `-3` or `1-10`."""
    return "frame" if frames.removeprefix("-").isdigit() else "frames"


def exact_parts(seconds: int, units: str) -> list[str]:
    """Such as `1h` and `30m`. `units` are some of `dhms`, the largest first."""
    parts = []
    for unit in units:
        count, seconds = divmod(seconds, {"d": 86400, "h": 3600, "m": 60, "s": 1}[unit])
        if count:
            parts.append(f"{count}{unit}")
    return parts


def exact_duration(seconds: int) -> str:
    """As it would be typed: `1h30m`."""
    return "".join(exact_parts(seconds, "hms")) or "0s"


def duration(seconds: float, *, compact: bool = False) -> str:
    """The two largest units: `1 h 5 min`, or `1h 05m` for a terminal's narrow columns."""
    minutes, rest_s = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= (24 if compact else 48):
        return f"{hours // 24}d {hours % 24}h" if compact else f"{hours // 24} days"
    if hours:
        return f"{hours}h {minutes:02}m" if compact else f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes}m {rest_s:02}s" if compact else f"{minutes} min {rest_s} s"
    if compact:
        return f"{rest_s}s"
    return f"{seconds:.1f} s" if seconds < 10 else f"{rest_s} s"


def rough_duration(seconds: float, *, compact: bool = False) -> str:
    """The largest unit alone: `1 h`, or `1h`."""
    return " ".join(duration(seconds, compact=compact).split()[: 1 if compact else 2])


def file_size(size_bytes: int) -> str:
    size, unit = float(size_bytes), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if round(size, 1) >= 1024:
            size, unit = size / 1024, larger
    return f"{size_bytes:,} B" if unit == "B" else f"{size:,.1f} {unit}"


def size_progress(done_bytes: int, total_bytes: int) -> str:
    """Such as `2.1 of 8 GB`, in the decimal units in which transfers are usually told."""
    unit, size = _decimal_unit(total_bytes)
    done, total = (f"{it / size:.1f}".removesuffix(".0") for it in (done_bytes, total_bytes))
    return f"{done} of {total} {unit}"


def transfer_size(size_bytes: int) -> str:
    return size_progress(size_bytes, size_bytes).partition(" of ")[2]


def _decimal_unit(size_bytes: int) -> tuple[str, int]:
    units = [("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 1000), ("B", 1)]
    return next((it for it in units if size_bytes >= it[1]), units[-1])
