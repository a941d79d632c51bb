version: 1
id: delegation/endless-sub-agent
title: the parent keeps delegating, and each sub-agent works without end
why: >-
  Each level has its own cap, so the caps multiply, and an agent that can start itself has no cap
  at all.
fix: pass one budget down to every sub-agent, and limit their depth
opening:
  - {do: work, times: 2}
cycle:
  - {tool: $delegate}
