tag: blender
checks:
  - exe: blender
  - path_glob: '/opt/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '/opt/[Bb]lender*/*/blender'
    os: linux
    type: file
  - path_glob: '/usr/local/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '~/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '~/opt/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: /snap/blender/current/blender
    os: linux
    program: /snap/bin/blender
  - path_glob: /snap/bin/blender
    os: linux
    version_folders:
      - '/snap/blender/current/[0-9]*.[0-9]*'
  - path_glob: /var/lib/flatpak/exports/bin/org.blender.Blender
    os: linux
    version_folders:
      - '/var/lib/flatpak/app/org.blender.Blender/current/active/files/blender/[0-9]*.[0-9]*'
  - path_glob: ~/.local/share/flatpak/exports/bin/org.blender.Blender
    os: linux
    version_folders:
      - '~/.local/share/flatpak/app/org.blender.Blender/current/active/files/blender/[0-9]*.[0-9]*'
  - path_glob: Blender/blender
    os: linux
    under: steam
  - path_glob: /Applications/Blender.app
    os: darwin
    program: Contents/MacOS/Blender
  - path_glob: /Applications/Blender*.app/Contents/MacOS/Blender
    os: darwin
  - path_glob: Blender/Blender.app/Contents/MacOS/Blender
    os: darwin
    under: steam
  - path_glob: 'C:\Program Files\Blender Foundation\Blender*\blender.exe'
    os: windows
  - path_glob: 'Blender\blender.exe'
    os: windows
    under: steam
  - registry:
      key: 'HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\*'
      where:
        DisplayName: '(?i)^blender( [0-9.]+( LTS)?)?$'
      folder: InstallLocation
      file: blender.exe
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\BlenderFoundation'
      where:
        Install_Dir: '\S'
      folder: Install_Dir
      file: blender.exe
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\BlenderFoundation\Blender'
      folder: '*'
      file: blender.exe
    os: windows
version:
  from: '(?:^|[Bb]lender[ _/-]?)(?P<v>[0-9]+\.[0-9]+)'
  package: blender
  bundle: true
  folders:
    - '[0-9]*.[0-9]*'
    - '../Resources/[0-9]*.[0-9]*'
    - 'Contents/Resources/[0-9]*.[0-9]*'
    - '../share/blender/[0-9]*.[0-9]*'
