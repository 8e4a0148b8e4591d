tag: mantra
checks:
  - exe: mantra
  - path_glob: /opt/hfs*/bin/mantra
    os: linux
  - path_glob: /Applications/Houdini/Houdini*/Frameworks/Houdini.framework/Versions/Current/Resources/bin/mantra
    os: darwin
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\mantra.exe'
    os: windows
version:
  from: '(?:hfs|Houdini ?)(?P<v>[0-9]+\.[0-9]+)'
