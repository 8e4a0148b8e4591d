tag: cinema4d
checks:
  - path_glob: /opt/maxon/cinema4dr*/bin/Commandline
    os: linux
  - path_glob: /Applications/Maxon Cinema 4D */Commandline.app
    os: darwin
    program: Contents/MacOS/Commandline
  - path_glob: 'C:\Program Files\Maxon Cinema 4D *\Commandline.exe'
    os: windows
version:
  from: '(?:Cinema 4D |cinema4dr)(?P<v>[0-9]{4})'
