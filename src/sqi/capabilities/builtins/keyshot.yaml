tag: keyshot
checks:
  - exe: keyshot_headless
  - path_glob: /Applications/KeyShot*.app/Contents/MacOS/keyshot*
    os: darwin
    program: keyshot*
  - path_glob: 'C:\Program Files\KeyShot*\bin\keyshot_headless.exe'
    os: windows
version:
  from: 'KeyShot ?(?P<v>[0-9]+)'
