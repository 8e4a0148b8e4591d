tag: houdini
checks:
  - exe: hython
  - path_glob: /opt/hfs*/bin/houdini
    os: linux
  - path_glob: /Applications/Houdini/Houdini*/Frameworks/Houdini.framework
    os: darwin
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\houdini.exe'
    os: windows
  - registry: 'HKLM\SOFTWARE\Side Effects Software\Houdini'
    os: windows
version:
  from: '(?:hfs|Houdini ?)(?P<v>[0-9]+\.[0-9]+)'
