version: 1
id: agent-chatter/handoff-ping-pong
title: the agents hand control back and forth
why: Each agent starts a fresh count, so none reaches its limit.
fix: keep one count across all handoffs
opening:
  - {do: work, times: 2}
cycle:
  - {tool: $handoff}
