# Comp frame 12 starts when render frames 11 to 13 are done, while the others still render.
#
#   sqi submit examples/render-and-comp.yaml -p Frames=1-24
specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING]
name: Render and comp

parameterDefinitions:
  - {name: Frames, type: STRING, default: 1-24}

steps:
  - name: Render
    parameterSpace:
      taskParameterDefinitions:
        - name: Frame
          type: CHUNK[INT]
          range: "{{Param.Frames}}"
          chunks: {defaultTaskCount: 4, rangeConstraint: CONTIGUOUS}
    script:
      actions:
        onRun:
          command: python
          args: [-c, "import time; time.sleep(1); print('Rendered {{Task.Param.Frame}}')"]

  - name: Comp
    # Other OpenJD tools go by this alone, and wait for the whole step.
    dependencies:
      - dependsOn: Render
    stepEnvironments:
      - name: FrameByFrame
        variables:
          SQI_FRAME_DEPENDENCIES: Render -1 1
    parameterSpace:
      taskParameterDefinitions:
        - {name: Frame, type: INT, range: "{{Param.Frames}}"}
    script:
      actions:
        onRun:
          command: python
          args: [-c, "print('Composited {{Task.Param.Frame}}')"]
