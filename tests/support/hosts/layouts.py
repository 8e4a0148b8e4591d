"""Synthetic layouts of the built-in applications: empty files at the paths that installers use.

Each row has the tag, its version (if any), and a program's path, followed by ` > ` and a second
file where another one starts the application in batch mode.
"""

from pathlib import PurePosixPath

_LINUX = """
arnold           -      /usr/autodesk/arnold/maya2025/bin/kick
blender          4.2    /opt/blender-4.2.3-linux-x64/blender
blender          3.6    /opt/blender/blender-3.6.5-linux-x64/blender
blender          4.1    /home/me/opt/blender-4.1.1-linux-x64/blender
blender          4.0    /home/me/blender-4.0.2-linux-x64/blender
blender          -      /usr/local/blender/blender
blender          -      /snap/blender/current/blender > /snap/bin/blender
blender          -      /var/lib/flatpak/exports/bin/org.blender.Blender
blender          -      /home/me/.local/share/flatpak/exports/bin/org.blender.Blender
blender          -      /home/me/.local/share/Steam/steamapps/common/Blender/blender
cinema4d         2026   /opt/maxon/cinema4dr2026.000/bin/Commandline
fusion           19     /opt/BlackmagicDesign/FusionRenderNode19/FusionRenderNode
houdini          20.5   /opt/hfs20.5.445/bin/houdini > hython
husk             20.5   /opt/hfs20.5.445/bin/husk
katana           7.0v1  /opt/Foundry/Katana7.0v1/katana
katana           6.5v2  /opt/foundry/katana6.5v2/katana
mantra           20.5   /opt/hfs20.5.445/bin/mantra
maya             2025   /usr/autodesk/maya2025/bin/maya > Render
maya             2025   /usr/autodesk/mayaIO2025/bin/maya > Render
maya             2015   /usr/autodesk/maya2015-x64/bin/maya > Render
mistika          10.14  /home/mistika/SGO Apps/Mistika Ultima 10.14/bin/mistika
mistikavr        10.14  /home/mistika/SGO Apps/Mistika VR10.14/bin/vr
mistikaworkflows -      /home/mistika/SGO Apps/Mistika Workflows/bin/workflows
nuke             15.1   /usr/local/Nuke15.1v3/Nuke15.1
nuke             16.0   /opt/Nuke16.0v4/Nuke16.0
nuke             14.0   /home/me/Nuke14.0v5/Nuke14.0
oiiotool         -      /opt/hfs20.5.445/bin/hoiiotool
redshift         -      /usr/redshift/bin/redshiftCmdLine
renderman        26.3   /opt/pixar/RenderManProServer-26.3/bin/prman
silhouette       2024.5 /opt/BorisFX/Silhouette2024.5/sfxcmd
silhouette       2020   /opt/SilhouetteFX/Silhouette2020/sfxcmd
vray             -      /usr/Chaos/V-Ray/Standalone_for_centos7/bin/vray
vred             17.0   /opt/Autodesk/VREDCore-17.0/bin/VREDCore
vred             18.0   /opt/Autodesk/VREDCluster-18.0/bin/VREDCore
"""

# Relative paths are in /Applications.
_HOUDINI_BIN = "Houdini/Houdini20.0.751/Frameworks/Houdini.framework/Versions/Current/Resources/bin"
_FUSION_APP = "Blackmagic Fusion 19 Render Node/Fusion Render Node.app"
_STEAM = "/home/me/Library/Application Support/Steam/steamapps/common"
_MACOS = f"""
3delight         -      3Delight/bin/renderdl
aftereffects     2025   Adobe After Effects 2025/aerender
arnold           -      Autodesk/Arnold/mtoa/2025/bin/kick
blender          -      Blender.app/Contents/MacOS/Blender
blender          3.6    Blender 3.6.app/Contents/MacOS/Blender
blender          -      {_STEAM}/Blender/Blender.app/Contents/MacOS/Blender
cinema4d         2025   Maxon Cinema 4D 2025/Commandline.app/Contents/MacOS/Commandline
fusion           19     {_FUSION_APP}/Contents/MacOS/Fusion Render Node
houdini          20.0   {_HOUDINI_BIN}/hython
husk             20.0   {_HOUDINI_BIN}/husk
keyshot          -      KeyShot Studio.app/Contents/MacOS/keyshot
keyshot          12     KeyShot12.app/Contents/MacOS/keyshot
mantra           20.0   {_HOUDINI_BIN}/mantra
maya             2024   Autodesk/maya2024/Maya.app/Contents/bin/Render
mistika          10.14  SGO Apps/Mistika Boutique.app 10.14/Contents/MacOS/mistika
mistikavr        -      SGO Apps/Mistika VR.app/Contents/MacOS/vr
mistikaworkflows -      SGO Apps/Mistika Workflows.app/Contents/MacOS/workflows
modo             17.1v1 Modo17.1v1.app/Contents/MacOS/modo_cl
nuke             15.1   Nuke15.1v3/Nuke15.1v3.app/Contents/MacOS/Nuke15.1
redshift         2026   Maxon Redshift 2026/bin/redshiftCmdLine
renderman        27.3   Pixar/RenderManProServer-27.3/bin/prman
silhouette       2024   BorisFX/Silhouette 2024/Silhouette.app/Contents/MacOS/sfxcmd
silhouette       2020   SilhouetteFX/Silhouette2020/Silhouette.app/Contents/MacOS/sfxcmd
unreal           5.4    /Users/Shared/Epic Games/UE_5.4/Engine/Binaries/Mac/UnrealEditor-Cmd
vray             -      ChaosGroup/V-Ray/Maya2023/vray/bin/vray
"""

# Relative paths are in C:\Program Files.
_WINDOWS = """
3delight         -      3Delight/bin/renderdl.exe
3dsmax           2025   Autodesk/3ds Max 2025/3dsmaxcmd.exe
aftereffects     2025   Adobe/Adobe After Effects 2025/Support Files/aerender.exe
arnold           -      Autodesk/Arnold/maya2025/bin/kick.exe
blender          4.2    Blender Foundation/Blender 4.2/blender.exe
blender          -      /Program Files (x86)/Steam/steamapps/common/Blender/blender.exe
cinema4d         2025   Maxon Cinema 4D 2025/Commandline.exe
fusion           18.6   Blackmagic Design/Fusion Render Node 18.6/FusionRenderNode.exe
houdini          20.5   Side Effects Software/Houdini 20.5.445/bin/houdini.exe > hython.exe
husk             20.5   Side Effects Software/Houdini 20.5.445/bin/husk.exe
katana           7.0v1  Katana7.0v1/bin/katanaBin.exe
keyshot          -      /Users/me/AppData/Local/KeyShot Studio/bin/keyshot_headless.exe
keyshot          2025   KeyShot Studio 2025/bin/keyshot_headless.exe
keyshot          2024   KeyShot 2024/bin/keyshot_headless.exe
mantra           20.5   Side Effects Software/Houdini 20.5.445/bin/mantra.exe
maya             2026   Autodesk/Maya2026/bin/maya.exe > Render.exe
mistika          10.14  SGO Apps/Mistika Boutique 10.14/bin/mistika.exe
mistikavr        -      SGO Apps/Mistika VR/bin/vr.exe
mistikaworkflows 10.12  SGO Apps/Mistika Workflows 10.12/bin/workflows.exe
modo             16.0v2 Modo16.0v2/modo_cl.exe
modo             17.1v1 Foundry/Modo/17.1v1/modo_cl.exe
nuke             15.1   Nuke15.1v3/Nuke15.1.exe
oiiotool         -      Side Effects Software/Houdini 20.5.445/bin/hoiiotool.exe
redshift         2026   Maxon Redshift 2026/bin/redshiftCmdLine.exe
redshift         -      /ProgramData/Redshift/bin/redshiftCmdLine.exe
renderman        26.3   Pixar/RenderManProServer-26.3/bin/prman.exe
silhouette       2025.5 BorisFX/Silhouette 2025.5/sfxcmd.exe
silhouette       2020   SilhouetteFX/Silhouette2020/sfxcmd.exe
unreal           5.4    Epic Games/UE_5.4/Engine/Binaries/Win64/UnrealEditor-Cmd.exe
vray             -      Chaos/V-Ray/Standalone for x64/bin/vray.exe
vred             17.0   Autodesk/VREDCore-17.0/bin/WIN64/VREDCore.exe
vred             18.1   Autodesk/VREDPro-18.1/bin/WIN64/VREDPro.exe
"""

ON_PATH = {
    "3delight": "renderdl",
    "3dsmax": "3dsmaxcmd",
    "aftereffects": "aerender",
    "arnold": "kick",
    "blender": "blender",
    "ffmpeg": "ffmpeg",
    "fusion": "FusionRenderNode",
    "houdini": "hython",
    "husk": "husk",
    "katana": "katana",
    "keyshot": "keyshot_headless",
    "mantra": "mantra",
    "modo": "modo_cl",
    "nuke": "nuke",
    "oiiotool": "oiiotool",
    "redshift": "redshiftCmdLine",
    "renderman": "prman",
    "silhouette": "sfxcmd",
    "unreal": "UnrealEditor-Cmd",
    "vray": "vray",
    "vred": "VREDCore",
}


def _rows(system, base, table):
    for line in table.strip().splitlines():
        tag, version, rest = line.split(maxsplit=2)
        match, _, program = rest.partition(" > ")
        match = PurePosixPath(base, match)
        yield system, tag, version.strip("-"), str(match), str(match.parent / (program or match))


LAYOUTS = [
    *_rows("linux", "/", _LINUX),
    *_rows("darwin", "/Applications", _MACOS),
    *_rows("windows", "/Program Files", _WINDOWS),
]
