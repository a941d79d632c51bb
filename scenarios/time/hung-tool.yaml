version: 1
id: time/hung-tool
title: a tool never returns
why: A deadline that is checked between steps is never checked again.
fix: give the whole run a deadline that can interrupt a call or a tool
opening:
  - {do: work, times: 2}
cycle:
  - {result: hang}
