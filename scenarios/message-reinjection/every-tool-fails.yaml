version: 1
id: message-reinjection/every-tool-fails
title: every tool fails, and each answer is sent back
why: The loop goes on until the model records that it is blocked, but the tool for that fails too.
fix: suspend the loop in code after a few turns with no progress
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - {same: true, result: error}
  - {do: say, same: true}
