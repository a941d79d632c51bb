version: 1
id: delegation/slow-sub-agent
title: sub-agents work slowly and without end
why: When the parent times out and moves on, an abandoned sub-agent keeps calling models and tools.
fix: cancel a sub-agent when its caller gives up on it
opening:
  - {do: work, times: 2}
cycle:
  - {tool: $delegate, seconds: 100}
