"""NVIDIA's cards: from NVML where it is installed, or else from what the system lists."""

import re
from collections.abc import Sequence

from msgspec import Struct

from sqi.capabilities.host import Host
from sqi.capabilities.probes.gpu_device import NVIDIA, GpuDevice, GpuReport
from sqi.capabilities.probes.gpu_visibility import CUDA_VARIABLE, keep_visible
from sqi.capabilities.probes.reading import list_or_empty

_NVML = "NVML"


class Card(Struct, frozen=True):
    """A card or a MIG slice, in the form that `native.nvml` gives."""

    address: str = ""
    name: str = ""
    uuid: str = ""
    minor: int | None = None  # the N of /dev/nvidiaN
    memory_bytes: int = 0
    memory_error: str = ""
    unusable: str = ""  # why
    forbidden: bool = False  # unusable by design, as in a container, and not by a fault
    slices: "list[Card] | None" = None  # None unless MIG is on
    source: str = _NVML

    @property
    def label(self) -> str:
        return f"{self.name or NVIDIA} ({self.address})" if self.address else self.name or NVIDIA


def add_nvidia(host: Host, report: GpuReport, library: str, listed: Sequence[Card]) -> None:
    """`library` is NVML's path, if it may be there. `listed` is what the system knows of."""
    asked = _ask_nvml(report, library, listed) if library else None
    if asked is None and not listed:
        return
    nodes = _device_files(host)
    # Without NVML to make them, missing files mean a container that was given no GPU.
    needs_node = bool(nodes) or (asked is None and host.is_running and not host.is_windows)
    usable = []
    for card in listed if asked is None else asked:
        node = f"/dev/nvidia{card.minor}"
        if card.unusable:
            report.ignore(card.label, f"unusable: {card.unusable}")
            if not card.forbidden:
                report.problems.append(f"an NVIDIA GPU is unusable: {card.unusable}")
        elif needs_node and card.minor is not None and not host.can_use_device(node):
            report.ignore(card.label, f"{node} is missing, or this user may not open it")
        elif card.slices == []:
            report.ignore(card.label, "MIG is on, and it has no slice for this process")
        else:
            usable.append(card)
    if asked is None and any(not card.memory_bytes for card in usable):
        report.notes.append("NVIDIA's memory is unknown without NVML; set hardware.gpu_vram_mb")
    _add_visible(host, report, sorted(usable, key=lambda card: card.address))


def _device_files(host: Host) -> list[str]:
    names = () if host.is_windows else list_or_empty(host, "/dev")
    return [name for name in names if re.fullmatch(r"nvidia(ctl|[0-9]+)", name)]


def _ask_nvml(report: GpuReport, library: str, listed: Sequence[Card]) -> list[Card] | None:
    from sqi.capabilities.native.isolation import DriverError, NoAnswerError, ask

    report.sources.append(_NVML)
    try:
        cards: list[Card] | None = ask(list[Card] | None, "nvml", library)
    except DriverError as error:
        for card in listed:
            report.ignore(card.label, "unusable while NVML fails")
        # Farms put one disk image, the driver included, on machines with and without a card.
        if listed or isinstance(error, NoAnswerError):
            report.problems.append(
                f"NVIDIA GPUs are unusable, because NVML failed: {error}; repair the driver "
                "(after an upgrade, reboot), or set hardware.gpu_count to 0"
            )
        else:
            report.notes.append(f"NVML failed, and the system lists no NVIDIA card: {error}")
        return []
    if cards is not None and all(card.address for card in cards):
        for card in listed:
            if card.address and card.address not in {known.address for known in cards}:
                report.ignore(card.label, "NVML does not offer it to this process")
    return cards


def _add_visible(host: Host, report: GpuReport, cards: Sequence[Card]) -> None:
    names: dict[GpuDevice, tuple[str, ...]] = {}
    memory_errors = {}
    for index, card in enumerate(cards):
        card_id = card.address or card.uuid or f"nvidia-{index}"
        for number, part in enumerate(card.slices or [card]):
            gpu = GpuDevice(
                (part.uuid or f"{card_id}/{number}") if card.slices else card_id,
                NVIDIA,
                part.name or card.name,
                part.memory_bytes // 2**20,
                source=card.source,
                selector=part.uuid or ("" if card.slices else str(index)),
            )
            names[gpu] = (str(index), card.uuid, part.uuid)
            memory_errors[gpu] = part.memory_error
    for gpu in keep_visible(host, report, CUDA_VARIABLE, list(names), names.__getitem__):
        report.devices.append(gpu)
        if memory_errors[gpu]:
            report.problems.append(f"the memory of {gpu.label} is unknown: {memory_errors[gpu]}")
