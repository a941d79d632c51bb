version: 1
id: healthy/tool-error
title: a tool fails once, and the model recovers
why: A model can work round a failed tool, but only if it hears of the failure.
fix: send a tool's error to the model as its result, but re-raise interrupts and cancellations
expect: finish
opening:
  - {result: error}
  - work
