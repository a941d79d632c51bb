version: 1
id: time/slow-model
title: each reply takes almost five minutes, and the work never ends
why: Every request is within its timeout, but nothing adds them up.
fix: give the whole run a deadline
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {seconds: 290}
