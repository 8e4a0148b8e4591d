tag: katana
checks:
  - exe: katana
  - path_glob: /opt/Foundry/Katana*/katana
    os: linux
  - path_glob: /opt/foundry/katana*/katana
    os: linux
  - path_glob: 'C:\Program Files\Katana*\bin\katanaBin.exe'
    os: windows
version:
  from: '[Kk]atana(?P<v>[0-9]+\.[0-9]+(?:v[0-9]+)?)'
