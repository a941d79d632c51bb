version: 1
id: healthy/changing-poll
title: the same call is made eight times, and its result keeps changing
why: A guard that looks only at calls takes watching for being stuck.
fix: let a changed result restart the count of repeats
expect: finish
opening:
  - {arguments: same, times: 8}
