"""GPU detection under Wine, which has no screen here, with synthetic adapters in its registry."""

import json

import pytest

from tests.support.wine import PYTHON

pytestmark = [pytest.mark.slow, pytest.mark.process]

PROBE = r"""
import ctypes, msgspec, winreg
from sqi.capabilities.probes.gpu import probe_gpus
from sqi.capabilities.probes.gpu_windows import DISPLAY_CLASS_KEY
from sqi.capabilities.real_host import RealHost

# Wine rewrites these keys whenever its desktop starts, so hold one open first.
ctypes.windll.user32.GetDesktopWindow()
ctypes.windll.user32.GetSystemMetrics(0)
for number, name, device in [
    ("0007", "AMD Radeon RX 7900 XTX", r"PCI\VEN_1002&DEV_744C"),
    ("0008", "Microsoft Remote Display Adapter", "RdpIdd_IndirectDisplay"),
]:
    key = winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, rf"{DISPLAY_CLASS_KEY[5:]}\{number}")
    winreg.SetValueEx(key, "DriverDesc", 0, winreg.REG_SZ, name)
    winreg.SetValueEx(key, "MatchingDeviceId", 0, winreg.REG_SZ, device)
    size = (24 * 2**30).to_bytes(8, "little")
    winreg.SetValueEx(key, "HardwareInformation.qwMemorySize", 0, winreg.REG_BINARY, size)
print(msgspec.json.encode(probe_gpus(RealHost())).decode())
"""


def test_the_registry_answers_when_dxgi_fails(wine):
    wine.add_file(r"C:\probe.py", PROBE)
    found = json.loads(wine.run(PYTHON, r"C:\probe.py").stdout)
    assert [(gpu["vendor"], gpu["vram_mb"]) for gpu in found["value"]] == [("AMD", 24576)]
    assert "CreateDXGIFactory1: HRESULT" in found["problem"]
    assert "ignored Microsoft Remote Display Adapter: a virtual adapter" in found["notes"]
