tag: renderman
checks:
  - exe: prman
  - env: {name: RMANTREE, matches: '\S'}
    program: bin/prman
    program_dir: bin
  - path_glob: /opt/pixar/RenderManProServer-*/bin/prman
    os: linux
  - path_glob: /Applications/Pixar/RenderManProServer-*/bin/prman
    os: darwin
  - path_glob: 'C:\Program Files\Pixar\RenderManProServer-*\bin\prman.exe'
    os: windows
version:
  from: 'RenderManProServer-(?P<v>[0-9]+\.[0-9]+)'
