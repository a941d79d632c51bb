version: 1
id: unbounded-retry/failures-take-turns
title: two tools fail in turn, each time in new words
why: A count of one tool's failures is often dropped in a step that does not call that tool.
fix: keep each tool's count of failures until that tool succeeds
as_alone: true
opening:
  - {do: work, times: 2}
cycle:
  - {tool: 0, result: new-error}
  - {tool: 1, result: new-error}
