tag: 3dsmax
checks:
  - exe: 3dsmaxcmd
  - path_glob: 'C:\Program Files\Autodesk\3ds Max *\3dsmaxcmd.exe'
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\Autodesk\3dsMax'
      folder: '*\Installdir'
      file: 3dsmaxcmd.exe
    os: windows
version:
  from: '3ds Max (?P<v>[0-9]{4})'
