tag: maya
checks:
  - path_glob: /usr/autodesk/maya*/bin/maya
    os: linux
  - path_glob: /Applications/Autodesk/maya*/Maya.app
    os: darwin
  - path_glob: 'C:\Program Files\Autodesk\Maya*\bin\maya.exe'
    os: windows
  - registry: 'HKLM\SOFTWARE\Autodesk\Maya'
    os: windows
version:
  from: '[Mm]aya(?P<v>[0-9]+)'
