version: 1
id: message-reinjection/compaction-never-fits
title: every request is too long, however it is compacted
why: What is left after compaction is still over the window, so compaction and overflow take turns.
fix: give up after two or three compactions, and count summary requests too
roles: first
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: context-overflow}
