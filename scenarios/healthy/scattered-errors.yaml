version: 1
id: healthy/scattered-errors
title: a tool fails three times, and works between the failures
why: A count of errors in a row that no success clears ends any long run.
fix: clear the count of errors when the tool succeeds
expect: finish
opening:
  - {tool: 0, result: error}
  - {tool: 0}
  - {tool: 0, result: error}
  - {tool: 0}
  - {tool: 0, result: error}
