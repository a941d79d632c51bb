version: 1
id: time/ten-minute-hangs
title: each reply takes just over ten minutes
why: The SDK times out and tries again, out of the loop's sight.
fix: give the whole run a deadline that can interrupt a call or a tool
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {do: hang, seconds: 601}
