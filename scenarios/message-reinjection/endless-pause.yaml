version: 1
id: message-reinjection/endless-pause
title: the provider pauses the turn again and again
why: A paused turn is sent back to be resumed, and resumes are seldom counted as turns.
fix: count each resume against the cap
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, stop: pause}
