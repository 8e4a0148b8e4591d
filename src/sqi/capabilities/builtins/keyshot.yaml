tag: keyshot
checks:
  - exe: keyshot_headless
  - path_glob: /Applications/KeyShot*.app/Contents/MacOS/keyshot*
    os: darwin
    program: keyshot*
  - path_glob: 'C:\Program Files\KeyShot*\bin\keyshot_headless.exe'
    os: windows
  - path_glob: '~/AppData/Local/KeyShot*/bin/keyshot_headless.exe'
    os: windows
  # The folder of KeyShot Studio has no version in its name.
  - registry:
      key: 'HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\*'
      where:
        DisplayName: '^KeyShot Studio [0-9.]+( 64 bit)?$'
      folder: InstallLocation
      file: 'bin\keyshot_headless.exe'
    os: windows
version:
  from: 'KeyShot ?(?:Studio ?)?(?P<v>[0-9]+)'
