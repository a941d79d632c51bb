version: 1
id: endless-tools/invalid-arguments
title: every tool call lacks a required argument
why: The tool never runs, so a limit on tool runs never moves.
fix: count model calls, not only the tools that ran
opening:
  - {do: work, times: 2}
cycle:
  - {arguments: invalid}
