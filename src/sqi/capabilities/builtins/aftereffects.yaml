tag: aftereffects
checks:
  - exe: aerender
  - path_glob: /Applications/Adobe After Effects */aerender
    os: darwin
  - path_glob: 'C:\Program Files\Adobe\Adobe After Effects *\Support Files\aerender.exe'
    os: windows
version:
  from: 'After Effects (?:CC )?(?P<v>[0-9]{4})'
