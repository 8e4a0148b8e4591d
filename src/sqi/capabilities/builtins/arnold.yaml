tag: arnold
checks:
  - exe: kick
  - path_glob: /usr/autodesk/arnold/maya*/bin/kick
    os: linux
  - path_glob: /Applications/Autodesk/Arnold/mtoa/*/bin/kick
    os: darwin
  - path_glob: 'C:\Program Files\Autodesk\Arnold\maya*\bin\kick.exe'
    os: windows
