tag: mistika
checks:
  - path_glob: /home/mistika/SGO Apps/Mistika Ultima*/bin/mistika
    os: linux
  - path_glob: /Applications/SGO Apps/Mistika Boutique.app*/Contents/MacOS/mistika
    os: darwin
  - path_glob: 'C:\Program Files\SGO Apps\Mistika Boutique*\bin\mistika.exe'
    os: windows
version:
  from: 'Mistika (?:Ultima|Boutique)(?:\.app)? ?(?P<v>[0-9]+\.[0-9]+)'
