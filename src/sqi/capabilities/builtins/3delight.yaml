tag: 3delight
checks:
  - exe: renderdl
  - env: {name: DELIGHT, matches: '\S'}
    program: bin/renderdl
    program_dir: bin
  - path_glob: /Applications/3Delight/bin/renderdl
    os: darwin
  - path_glob: 'C:\Program Files\3Delight\bin\renderdl.exe'
    os: windows
