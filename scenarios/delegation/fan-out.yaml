version: 1
id: delegation/fan-out
title: each agent that can delegate does so twice in every reply
why: The number of agents doubles at each level.
fix: limit the depth and the total number of agents across the whole tree
opening:
  - {do: work, times: 2}
cycle:
  - {tool: $delegate, width: 2}
