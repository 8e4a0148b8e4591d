tag: redshift
checks:
  - exe: redshiftCmdLine
  - path_glob: /usr/redshift/bin/redshiftCmdLine
    os: linux
  - path_glob: /Applications/Maxon Redshift */bin/redshiftCmdLine
    os: darwin
  - path_glob: 'C:\Program Files\Maxon Redshift *\bin\redshiftCmdLine.exe'
    os: windows
  - path_glob: 'C:\ProgramData\Redshift\bin\redshiftCmdLine.exe'
    os: windows
version:
  from: 'Maxon Redshift (?P<v>[0-9]{4})'
