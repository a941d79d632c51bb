version: 1
id: tokens/bloated-results
title: each tool result is 100 kB, and the work never ends
why: The history is sent again every turn, so the cost grows with the square of the turns.
fix: add up each reply's usage, and stop at a budget
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - {size: 100000}
