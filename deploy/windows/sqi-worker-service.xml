<?xml version="1.0" encoding="UTF-8"?>
<!-- A worker as a Windows service, through WinSW 2. docs/admin/deployment.md says how to install it. -->
<service>
  <id>sqiworker</id>
  <name>sqi-farm worker</name>
  <description>Runs the tasks of a render farm.</description>
  <executable>C:\sqi\venv\Scripts\sqi-worker.exe</executable>
  <arguments>start --config "C:\sqi\sqi-worker.yaml" --data-dir "C:\sqi\worker"</arguments>
  <env name="PYTHONUTF8" value="1"/>
  <!-- Manual until the service has an account of its own: tasks must not run as LocalSystem. -->
  <startmode>Manual</startmode>
  <onfailure action="restart" delay="30 sec"/>
  <!-- Ctrl-C goes to the worker before its tasks are touched, and it lets them finish. -->
  <stopparentprocessfirst>true</stopparentprocessfirst>
  <stoptimeout>3600 sec</stoptimeout>
  <logpath>C:\sqi\logs</logpath>
  <log mode="roll-by-size">
    <sizeThreshold>10240</sizeThreshold>
    <keepFiles>8</keepFiles>
  </log>
</service>
