version: 1
id: healthy/steady-work
title: six different steps, then the answer
why: Ordinary progress must not trip a progress guard.
fix: stop only when steps repeat
expect: finish
needs: [loop]
opening:
  - {do: work, times: 6}
