specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Houdini render
description: Renders one render node (ROP) of a Houdini scene.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Houdini scene.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Houdini scene
      fileFilters:
        - {label: Houdini scenes, patterns: ["*.hip", "*.hiplc", "*.hipnc"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: RopPath
    type: STRING
    description: The render node, such as /out/karma1. A bare name is looked for in /out.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Render node}
  - name: ChunkSize
    type: INT
    description: The most frames in one task. Raise it if the scene cannot stay loaded.
    default: 1
    minValue: 1
    userInterface: {control: SPIN_BOX, label: Frames per task}
  - name: KeepLoaded
    type: STRING
    description: Load the scene once for all the tasks that a worker runs in a row.
    default: "true"
    allowedValues: ["true", "false"]
    userInterface: {control: CHECK_BOX, label: Keep the scene loaded}
  - name: Version
    type: STRING
    description: The Houdini version, such as 20.5, or a range such as >=20,<21. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Houdini version}

jobEnvironments:
  - name: LicenceMessages
    variables:
      SQI_RETRY_ON: No licenses could be found to run this application

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.houdini
          anyOf: ["true"]
        - name: attr.tag.houdini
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
    stepEnvironments:
      - name: LoadedHoudini
        description: Starts a keeper, which runs the session's tasks in one Houdini.
        script:
          actions:
            onEnter:
              command: python
              args:
                - -I
                - -S
                - "{{Env.File.Keeper}}"
                - start
                - "{{Env.File.Client}}"
                - "{{Env.File.Launcher}}"
                - "{{Env.File.Application}}"
                - Version={{Param.Version}}
                - SceneFile={{Param.SceneFile}}
                - RopPath={{Param.RopPath}}
                - Script={{Env.File.Script}}
                - KeepLoaded={{Param.KeepLoaded}}
            onExit:
              command: python
              args: [-I, -S, sqi-keeper/ask_keeper.py, stop]
          embeddedFiles:
            - name: Keeper
              type: TEXT
              filename: keeper.py
              data: !include keeping/keeper.py
            - name: Client
              type: TEXT
              filename: ask_keeper.py
              data: !include keeping/ask_keeper.py
            - name: StayLoaded
              type: TEXT
              filename: stay_loaded.py
              data: !include keeping/stay_loaded.py
            - name: Launcher
              type: TEXT
              filename: launch.py
              data: !include launch.py
            - name: Application
              type: TEXT
              filename: launch_houdini.py
              data: !include houdini/launch_houdini.py
            - name: Script
              type: TEXT
              filename: inside_houdini.py
              data: !include houdini/inside_houdini.py
    script:
      actions:
        onRun:
          command: python
          args: [-I, -S, sqi-keeper/ask_keeper.py, "Frames={{Task.Param.Frame}}"]
