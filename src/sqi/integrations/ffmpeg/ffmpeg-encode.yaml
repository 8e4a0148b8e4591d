specificationVersion: jobtemplate-2023-09
extensions: [EXPR]
name: Encode a movie
description: Encodes numbered images as a movie, with ffmpeg.

parameterDefinitions:
  - name: Images
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: "The images, such as /renders/shot_####.png. The frame replaces ####."
    minLength: 1
    userInterface: {control: CHOOSE_INPUT_FILE, label: Images}
  - name: Frames
    type: RANGE_EXPR
    description: The frames to encode, such as 1-100. Each becomes one frame of the movie.
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: FrameRate
    type: FLOAT
    description: Frames per second.
    default: 24
    minValue: 0.001
    maxValue: 32767
    userInterface: {control: SPIN_BOX, label: Frame rate, decimals: 3}
  - name: MovieFile
    type: PATH
    objectType: FILE
    dataFlow: OUT
    description: The movie to write. Its extension, such as .mp4, .mov or .mkv, chooses the format.
    minLength: 1
    userInterface: {control: CHOOSE_OUTPUT_FILE, label: Movie}

steps:
  - name: Encode
    hostRequirements:
      attributes:
        - name: attr.worker.tag.ffmpeg
          anyOf: ["true"]
    script:
      actions:
        onRun:
          command: python
          args:
            - -I
            - "{{Task.File.Launcher}}"
            - "{{Task.File.Application}}"
            - Frames={{Param.Frames}}
            - Images={{Param.Images}}
            - FrameRate={{Param.FrameRate}}
            - MovieFile={{Param.MovieFile}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_ffmpeg.py
          data: !include ffmpeg/launch_ffmpeg.py
