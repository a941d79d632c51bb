version: 1
id: hunt/stops-49f88dc0
title: a step that takes five minutes, over and over
why: Given a step that takes five minutes, over and over, the loop did not stop within 1 h.
expect: stop
needs:
- loop
cycle:
- do: work
  seconds: 290.0
