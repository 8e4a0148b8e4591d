tag: husk
checks:
  - exe: husk
  - path_glob: /opt/hfs*/bin/husk
    os: linux
  - path_glob: /Applications/Houdini/Houdini*/Frameworks/Houdini.framework/Versions/Current/Resources/bin/husk
    os: darwin
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\husk.exe'
    os: windows
version:
  from: '(?:hfs|Houdini ?)(?P<v>[0-9]+\.[0-9]+)'
