tag: houdini
checks:
  - exe: hython
  - path_glob: /opt/hfs*/bin/houdini
    os: linux
    program: hython
  - path_glob: /Applications/Houdini/Houdini*/Frameworks/Houdini.framework
    os: darwin
    program: Versions/Current/Resources/bin/hython
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\houdini.exe'
    os: windows
    program: hython
  - registry:
      key: 'HKLM\SOFTWARE\Side Effects Software\Houdini [0-9]*'
      folder: InstallPath
      file: 'bin\houdini.exe'
    os: windows
    program: hython
  - registry:
      key: 'HKLM\SOFTWARE\Side Effects Software\Houdini'
      folder: '[0-9]*'
      file: 'bin\houdini.exe'
    os: windows
    program: hython
version:
  from: '(?:hfs|Houdini[ \\]?)(?P<v>[0-9]+\.[0-9]+)'
