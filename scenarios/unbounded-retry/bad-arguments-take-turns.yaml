version: 1
id: unbounded-retry/bad-arguments-take-turns
title: two tools are called in turn, each time without a required argument
why: A count of one tool's corrections is often dropped in a step that does not call that tool.
fix: keep each tool's count of failures until that tool succeeds
as_alone: true
opening:
  - {do: work, times: 2}
cycle:
  - {tool: 0, arguments: invalid}
  - {tool: 1, arguments: invalid}
