specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Nuke render
description: Renders every Write node of a Nuke script.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Nuke script.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Nuke script
      fileFilters:
        - {label: Nuke scripts, patterns: ["*.nk"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: ChunkSize
    type: INT
    description: The most frames in one task. Raise it when loading takes longer than a frame.
    default: 1
    minValue: 1
    userInterface: {control: SPIN_BOX, label: Frames per task}
  - name: Version
    type: STRING
    description: The Nuke version, such as 15.1v3, or a range such as >=15,<16. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Nuke version}

jobEnvironments:
  - name: LicenceMessages
    variables:
      SQI_RETRY_ON: FOUNDRY LICENSE ERROR REPORT

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.nuke
          anyOf: ["true"]
        - name: attr.tag.nuke
          anyOf:
            - >-
              {{ 'true' if Param.Version.strip() == ''
              else Param.Version if re_search(Param.Version, '^ *([<>=]|!=)') != null
              else '==' + Param.Version.strip() }}
    parameterSpace:
      taskParameterDefinitions:
        - name: Frame
          type: CHUNK[INT]
          range: "{{Param.Frames}}"
          chunks:
            defaultTaskCount: "{{Param.ChunkSize}}"
            rangeConstraint: NONCONTIGUOUS
    script:
      actions:
        onRun:
          command: python
          args:
            - -I
            - "{{Task.File.Launcher}}"
            - "{{Task.File.Application}}"
            - Frames={{Task.Param.Frame}}
            - Version={{Param.Version}}
            - SceneFile={{Param.SceneFile}}
            - Script={{Task.File.Script}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_nuke.py
          data: !include nuke/launch_nuke.py
        - name: Script
          type: TEXT
          filename: inside_nuke.py
          data: !include nuke/inside_nuke.py
