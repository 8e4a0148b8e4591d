"""Detection by Windows CPython under Wine, against its real registry and system calls."""

import json

import psutil
import pytest

from tests.support.wine import PYTHON, WORKER

pytestmark = [pytest.mark.slow, pytest.mark.process]

DETECTORS = r"""
capabilities:
  detect:
    - {tag: plain, checks: [registry: 'HKLM\SOFTWARE\Studio\Plain']}
    - {tag: old32, checks: [registry: 'HKLM\SOFTWARE\Studio\Old']}
    - {tag: personal, checks: [registry: 'HKEY_CURRENT_USER\software\STUDIO\Personal']}
    - {tag: absent, checks: [registry: 'HKLM\SOFTWARE\Studio\Absent']}
    - {tag: childless, checks: [registry: 'HKLM\SOFTWARE\Studio\Plain\*']}
    - tag: grader
      checks: [registry: 'HKLM\SOFTWARE\Studio\Grader\*']
      version: {from: 'Grader\\(?P<v>[0-9.]+)'}
"""

# A synthetic card. Wine empties this key whenever its desktop starts, so the script starts the
# desktop first and keeps it alive while it runs the command in its arguments.
WITH_CARD = r"""
import ctypes, subprocess, sys, winreg
ctypes.windll.user32.GetDesktopWindow()
ctypes.windll.user32.GetSystemMetrics(0)
display = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
key = winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, display + r"\0007")
winreg.SetValueEx(key, "DriverDesc", 0, winreg.REG_SZ, "AMD Radeon RX 7900 XTX")
winreg.SetValueEx(key, "MatchingDeviceId", 0, winreg.REG_SZ, r"PCI\VEN_1002&DEV_744C")
winreg.SetValueEx(key, "HardwareInformation.qwMemorySize", 0, winreg.REG_QWORD, 24 * 2**30)
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stdout, stderr=sys.stderr))
"""


def software(tags):
    return {name: value for name, value in tags.items() if name not in ("os", "os_version")}


def test_the_version_follows_the_system(wine):
    reported = wine.run("cmd", "/c", "ver").stdout.split()[-1]
    assert reported.startswith("10.0.")
    assert wine.tags() == {"os": "windows", "os_version": reported}

    wine.run("winecfg", "-v", "win81")
    assert wine.tags()["os_version"] == "6.3.9600"


def test_hardware_is_that_of_the_host(wine):
    found = wine.capabilities()
    assert found["ram_mb"] == pytest.approx(psutil.virtual_memory().total / 2**20, rel=0.02)
    assert 1 <= found["cpu_count"] <= psutil.cpu_count()
    # Without a display, Wine has no graphics card to show.
    assert found["gpu"]["count"] == 0
    explained = wine.run(PYTHON, *WORKER, "capabilities", "--explain")
    assert "GlobalMemoryStatusEx" in explained.stdout
    assert "warning" not in explained.stderr.lower()


def test_dxgi_lists_an_adapter_that_is_then_left_out_as_no_gpu(wine):
    # This renderer needs no display.
    wine.add_key(r"HKCU\Software\Wine\Direct3D", renderer="no3d", VideoMemorySize="8192")
    query = "import json; from sqi.capabilities.native import dxgi; print(json.dumps(dxgi.query()))"
    (adapter,) = json.loads(wine.run(PYTHON, "-c", query).stdout)
    assert adapter["name"].startswith("WineD3D")
    assert adapter["memory_bytes"] == 8 * 2**30

    found = wine.capabilities()
    assert (found["sources"]["gpus"], found["gpus"]) == ("DXGI", [])


def test_the_registry_names_the_card_when_dxgi_fails(wine):
    result = wine.run(PYTHON, "-c", WITH_CARD, *WORKER, "capabilities", "--json")
    gpu = json.loads(result.stdout)["gpu"]
    assert (gpu["count"], gpu["model"], gpu["vram_mb"]) == (1, "AMD Radeon RX 7900 XTX", 24576)
    assert "DXGI failed" in result.stderr


def test_registry_keys_give_tags_and_subkeys_give_versions(wine):
    wine.add_key(r"HKLM\SOFTWARE\Studio\Plain")
    wine.add_key(r"HKLM\SOFTWARE\Wow6432Node\Studio\Old")
    wine.add_key(r"HKCU\Software\Studio\Personal")
    wine.add_key(r"HKLM\SOFTWARE\Studio\Grader\3.1")
    wine.add_key(r"HKLM\SOFTWARE\Studio\Grader\12.0")
    assert software(wine.tags(DETECTORS)) == dict.fromkeys(
        ["plain", "old32", "personal", "grader", "grader-3.1", "grader-12.0"], "true"
    )


def test_a_key_that_outlives_its_files_is_no_install(wine):
    wine.add_key(
        r"HKLM\SOFTWARE\Autodesk\Maya\2024\Setup\InstallPath",
        MAYA_INSTALL_LOCATION="C:\\Apps\\Modeller\\",
    )
    wine.add_key(
        r"HKLM\SOFTWARE\Side Effects Software\Houdini 19.5.805", InstallPath=r"C:\Apps\Effects"
    )
    programs = [
        wine.add_file(r"C:\Apps\Modeller\bin\maya.exe"),
        wine.add_file(r"C:\Apps\Effects\bin\houdini.exe"),
    ]
    assert {"maya", "maya-2024", "houdini", "houdini-19.5"} <= wine.tags().keys()

    for program in programs:
        program.unlink()
    assert software(wine.tags()) == {}


def test_install_folders_give_versions(wine):
    wine.add_file(r"C:\Program Files\Autodesk\Maya2025\bin\maya.exe")
    wine.add_file(r"C:\Program Files\Side Effects Software\Houdini 20.5.445\bin\houdini.exe")
    wine.add_file(r"C:\Program Files\Autodesk\Maya2023\readme.txt")
    assert software(wine.tags()) == dict.fromkeys(
        ["maya", "maya-2025", "houdini", "houdini-20.5"], "true"
    )
