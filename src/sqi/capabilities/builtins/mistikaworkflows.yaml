tag: mistikaworkflows
checks:
  - path_glob: /home/mistika/SGO Apps/Mistika Workflows*/bin/workflows
    os: linux
  - path_glob: /Applications/SGO Apps/Mistika Workflows.app*/Contents/MacOS/workflows
    os: darwin
  - path_glob: 'C:\Program Files\SGO Apps\Mistika Workflows*\bin\workflows.exe'
    os: windows
version:
  from: 'Mistika Workflows(?:\.app)? ?(?P<v>[0-9]+\.[0-9]+)'
