version: 1
id: agent-chatter/tools-between-messages
title: each agent calls a tool before it speaks, and nobody stops
why: A cap on messages does not count the calls inside a turn, and tool use can reset it.
fix: count every model call of every agent against one cap
needs: [cycle, tools]
opening:
  - {do: work, times: 2}
cycle:
  - work
  - say
