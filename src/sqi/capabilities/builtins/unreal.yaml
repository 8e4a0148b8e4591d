tag: unreal
checks:
  - exe: UnrealEditor-Cmd
  - path_glob: /Users/Shared/Epic Games/UE_5.*/Engine/Binaries/Mac/UnrealEditor-Cmd
    os: darwin
  - path_glob: 'C:\Program Files\Epic Games\UE_5.*\Engine\Binaries\Win64\UnrealEditor-Cmd.exe'
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\EpicGames\Unreal Engine\5.*'
      where:
        InstalledDirectory: '\S'
      folder: InstalledDirectory
      file: 'Engine\Binaries\Win64\UnrealEditor-Cmd.exe'
    os: windows
version:
  from: '(?:UE_|Unreal Engine\\)(?P<v>5\.[0-9]+)'
