tag: oiiotool
checks:
  - exe: oiiotool
  - path_glob: /opt/hfs*/bin/hoiiotool
    os: linux
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\hoiiotool.exe'
    os: windows
