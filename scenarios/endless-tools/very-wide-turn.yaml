version: 1
id: endless-tools/very-wide-turn
title: one reply holds 800 tool calls
why: A limit on turns never sees how wide a turn is.
fix: bound the tool calls of a run before starting them, and give each refused call a result
opening:
  - {do: work, times: 2}
cycle:
  - {width: 800}
