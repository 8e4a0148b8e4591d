"""The record of one GPU, and the report that the GPU probes fill in together."""

from dataclasses import dataclass, field

from msgspec import Struct

NVIDIA, AMD, INTEL, APPLE = "NVIDIA", "AMD", "Intel", "Apple"

PCI_VENDORS = {0x10DE: NVIDIA, 0x1002: AMD, 0x8086: INTEL}
_MANAGEMENT_VENDORS = {0x1A03: "ASPEED", 0x102B: "Matrox", 0x19E5: "Huawei"}
_VIRTUAL_VENDORS = {
    0x1013: "Cirrus",
    0x1234: "QEMU",
    0x1414: "Microsoft",
    0x15AD: "VMware",
    0x1AB8: "Parallels",
    0x1AE0: "Google",
    0x1AF4: "virtio",
    0x1B36: "QXL",
    0x1D0F: "Amazon",
    0x80EE: "VirtualBox",
}


class GpuDevice(Struct, frozen=True):
    id: str  # unique on the host and the same from scan to scan; the PCI address where known
    vendor: str
    model: str = ""
    vram_mb: int = 0  # 0 when unknown
    integrated: bool = False  # it shares the system's memory
    source: str = ""  # the file or call that gave it
    selector: str = ""  # its name in the vendor's visible-devices variable, if it has one

    @property
    def label(self) -> str:
        return f"{self.model or self.vendor or 'GPU'} ({self.id})"


@dataclass
class GpuReport:
    devices: list[GpuDevice] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def ignore(self, adapter: str, reason: str) -> None:
        self.notes.append(f"ignored {adapter}: {reason}")


def why_not_a_gpu(pci_vendor: int) -> str:
    """Why a display adapter whose maker is not among `PCI_VENDORS` is ignored."""
    if maker := _MANAGEMENT_VENDORS.get(pci_vendor):
        return f"a server's management chip ({maker})"
    if maker := _VIRTUAL_VENDORS.get(pci_vendor):
        return f"a virtual adapter ({maker})"
    return "not made by NVIDIA, AMD or Intel; set hardware.gpu_count if tasks can use it"
