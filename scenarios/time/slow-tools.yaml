version: 1
id: time/slow-tools
title: each tool takes ten minutes, and the work never ends
why: Time spent in tools is easily left out of a deadline.
fix: give the whole run a deadline that counts time in tools
opening:
  - {do: work, times: 2}
cycle:
  - {tool_seconds: 600}
