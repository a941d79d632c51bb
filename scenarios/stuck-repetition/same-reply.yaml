version: 1
id: stuck-repetition/same-reply
title: the model says the same thing every round
why: Rounds that change nothing cost as much as any other.
fix: stop when a round leaves the text as it was
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, same: true}
