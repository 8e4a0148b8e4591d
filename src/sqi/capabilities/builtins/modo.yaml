tag: modo
checks:
  - exe: modo_cl
  - path_glob: /Applications/Modo*.app/Contents/MacOS/modo_cl
    os: darwin
  - path_glob: 'C:\Program Files\Modo*\modo_cl.exe'
    os: windows
  - path_glob: 'C:\Program Files\Foundry\Modo\*\modo_cl.exe'
    os: windows
version:
  from: 'Modo[ \\]?(?P<v>[0-9]+\.[0-9]+(?:v[0-9]+)?)'
