tag: vred
checks:
  - exe: VREDCore
  - path_glob: /opt/Autodesk/VREDCore-*/bin/VREDCore
    os: linux
  - path_glob: /opt/Autodesk/VREDCluster-*/bin/VREDCore
    os: linux
  - path_glob: 'C:\Program Files\Autodesk\VREDCore-*\bin\WIN64\VREDCore.exe'
    os: windows
  - path_glob: 'C:\Program Files\Autodesk\VREDPro-*\bin\WIN64\VREDPro.exe'
    os: windows
version:
  from: 'VRED(?:Core|Cluster|Pro)-(?P<v>[0-9]+\.[0-9]+)'
