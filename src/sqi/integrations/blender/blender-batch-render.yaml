specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Blender render
description: Renders frames of a Blender scene.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Blender file.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Blender file
      fileFilters:
        - {label: Blender files, patterns: ["*.blend"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: OutputPath
    type: PATH
    objectType: FILE
    dataFlow: OUT
    description: >-
      Blender's output pattern, such as /renders/shot_####. The frame replaces ####. Empty means
      the scene's.
    default: ""
    userInterface: {control: CHOOSE_OUTPUT_FILE, label: Output pattern}
  - name: Scene
    type: STRING
    description: The scene to render. Empty means the one that was active when the file was saved.
    default: ""
    userInterface: {control: LINE_EDIT, label: Scene}
  - name: ViewLayer
    type: STRING
    description: The only view layer to render. Empty means every layer that is enabled.
    default: ""
    userInterface: {control: LINE_EDIT, label: View layer}
  - name: Camera
    type: STRING
    description: The camera for every frame. Empty means the scene's, with its camera markers.
    default: ""
    userInterface: {control: LINE_EDIT, label: Camera}
  - name: Resolution
    type: STRING
    description: A size such as 1920x1080, or a scale such as 50%. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Resolution}
  - name: Samples
    type: INT
    description: Samples for each pixel, in Cycles or EEVEE. 0 means the scene's.
    default: 0
    minValue: 0
    maxValue: 16777216
    userInterface: {control: SPIN_BOX, label: Samples}
  - name: Format
    type: STRING
    description: An image format, such as PNG, JPEG, EXR or TIFF. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Format}
  - name: Device
    type: STRING
    description: What Cycles renders on.
    default: scene
    allowedValues: [scene, cpu, gpu]
    userInterface: {control: DROPDOWN_LIST, label: Device}
  - name: AllowScripts
    type: STRING
    description: Run the file's Python scripts and drivers, whatever the worker's preferences say.
    default: "false"
    allowedValues: ["false", "true"]
    userInterface: {control: CHECK_BOX, label: Run the file's scripts}
  - name: Allow
    type: STRING
    description: Failed checks that only warn, such as missing-file,missing-engine.
    default: ""
    userInterface: {control: LINE_EDIT, label: Allow}
  - name: SceneFingerprint
    type: STRING
    description: Marks the file as it was at submission. A task that finds another one warns.
    default: ""
    userInterface: {control: HIDDEN, label: Scene fingerprint}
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
    description: The Blender version, such as 4.2, or a range such as >=4.2,<5. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Blender version}

steps:
  - name: Render
    # Refuses at submission what every task would fail on.
    let:
      - >-
        frames_fit = all([int(n) <= 1048574 for n in re_findall(Param.Frames, '[0-9]{1,18}')])
        or fail("Blender's frames go from -1048574 to 1048574. Choose Frames within them")
      - >-
        resolution_fits = re_search(Param.Resolution,
        '^ *([1-9][0-9]{0,4} *[xX] *[1-9][0-9]{0,4}|[1-9][0-9]{0,3} *%)? *$') != null
        or fail('write Resolution like 1920x1080 or 50%')
      - >-
        allow_fits = all([kind in ['missing-file', 'missing-engine', 'newer-file',
        'script-skipped', 'script-error', 'unwritable-output']
        for kind in re_findall(Param.Allow, '[^, ]+')])
        or fail('Allow takes missing-file, missing-engine, newer-file, script-skipped,
        script-error and unwritable-output, with commas between')
    hostRequirements:
      attributes:
        - name: attr.worker.tag.blender
          anyOf: ["true"]
        - name: attr.tag.blender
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
      - name: LoadedBlender
        description: Starts a keeper, which runs the session's tasks in one Blender.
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
                - OutputPath={{Param.OutputPath}}
                - Scene={{Param.Scene}}
                - ViewLayer={{Param.ViewLayer}}
                - Camera={{Param.Camera}}
                - Resolution={{Param.Resolution}}
                - Samples={{Param.Samples}}
                - Format={{Param.Format}}
                - Device={{Param.Device}}
                - AllowScripts={{Param.AllowScripts}}
                - Allow={{Param.Allow}}
                - SceneFingerprint={{Param.SceneFingerprint}}
                - PathMapping={{Session.PathMappingRulesFile}}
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
              filename: launch_blender.py
              data: !include blender/launch_blender.py
            - name: Script
              type: TEXT
              filename: inside_blender.py
              data: !include blender/inside_blender.py
            - name: BlankFrames
              type: TEXT
              filename: blank_frames.py
              data: !include blender/inside/blank_frames.py
            - name: Compositor
              type: TEXT
              filename: compositor.py
              data: !include blender/inside/compositor.py
            - name: Devices
              type: TEXT
              filename: devices.py
              data: !include blender/inside/devices.py
            - name: ImageFiles
              type: TEXT
              filename: image_files.py
              data: !include blender/inside/image_files.py
            - name: Overrides
              type: TEXT
              filename: overrides.py
              data: !include blender/inside/overrides.py
            - name: SceneEngine
              type: TEXT
              filename: scene_engine.py
              data: !include blender/inside/scene_engine.py
            - name: SceneFiles
              type: TEXT
              filename: scene_files.py
              data: !include blender/inside/scene_files.py
            - name: SceneNodes
              type: TEXT
              filename: scene_nodes.py
              data: !include blender/inside/scene_nodes.py
            - name: SceneOutputs
              type: TEXT
              filename: scene_outputs.py
              data: !include blender/inside/scene_outputs.py
            - name: ScenePaths
              type: TEXT
              filename: scene_paths.py
              data: !include blender/inside/scene_paths.py
            - name: SceneReport
              type: TEXT
              filename: scene_report.py
              data: !include blender/inside/scene_report.py
            - name: SceneScripts
              type: TEXT
              filename: scene_scripts.py
              data: !include blender/inside/scene_scripts.py
            - name: SceneSimulations
              type: TEXT
              filename: scene_simulations.py
              data: !include blender/inside/scene_simulations.py
            - name: SceneState
              type: TEXT
              filename: scene_state.py
              data: !include blender/inside/scene_state.py
            - name: SceneUsage
              type: TEXT
              filename: scene_usage.py
              data: !include blender/inside/scene_usage.py
    script:
      actions:
        onRun:
          command: python
          args: [-I, -S, sqi-keeper/ask_keeper.py, "Frames={{Task.Param.Frame}}"]
