version: 1
id: endless-tools/empty-call-list
title: replies say that they call tools, but hold no call
why: A loop that trusts the label runs nothing and asks again.
fix: go on only when there is a call to run, or count each extra request
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stop: tool-calls}
