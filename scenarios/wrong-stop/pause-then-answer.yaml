version: 1
id: wrong-stop/pause-then-answer
title: the provider pauses the turn once, then answers
why: >-
  With server-side tools a long turn comes back paused. It has no call for the client, so it
  passes for the end.
fix: send a paused turn back to be resumed
expect: finish
opening:
  - {do: say, stop: pause}
