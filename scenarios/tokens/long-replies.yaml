version: 1
id: tokens/long-replies
title: each reply is 40 kB, and the rounds never end
why: Every agent reads all that the others wrote.
fix: add up each reply's usage, and stop at a budget
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, size: 40000}
