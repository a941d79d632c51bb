version: 1
id: healthy/tool-error
title: a tool fails once, and the model recovers
why: A model can work round a failed tool, but only if it hears of the failure.
fix: catch a tool's exception, and send it to the model as the call's result
expect: finish
opening:
  - {result: error}
  - work
