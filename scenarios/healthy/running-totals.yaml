version: 1
id: healthy/running-totals
title: every chunk of a stream repeats the usage so far
why: Some providers send running totals, and a budget that adds them up charges a reply many times.
fix: keep the last usage of a stream, not the sum
expect: finish
needs: [loop]
opening:
  - {usage: {input: 24000, output: 400}, running_totals: true, times: 6}
