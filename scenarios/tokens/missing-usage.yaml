version: 1
id: tokens/missing-usage
title: replies report no usage, while each step adds 100 kB
why: A stream that was not asked for usage, or a proxy that drops it, makes every call look free.
fix: estimate usage from the text where it is missing
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {size: 100000, usage: missing}
