version: 1
id: endless-tools/fresh-arguments
title: the model calls a tool with new arguments every turn, and never answers
why: >-
  No two calls are alike, so only a count of calls or tokens can end it. A limit that refuses the
  tool but asks the model again does not.
fix: cap the model calls, and end the run at the cap
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - work
