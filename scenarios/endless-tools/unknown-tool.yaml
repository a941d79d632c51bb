version: 1
id: endless-tools/unknown-tool
title: the model keeps calling a tool that does not exist
why: The error goes back to the model, often before the turn is counted.
fix: count the turn, and give up when an unknown tool is asked for again
opening:
  - {do: work, times: 2}
cycle:
  - {tool: $unknown}
