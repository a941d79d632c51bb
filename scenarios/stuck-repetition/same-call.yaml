version: 1
id: stuck-repetition/same-call
title: the same call gives the same result, turn after turn
why: The model has stopped learning from its results. Every further turn is waste.
fix: stop when the same calls keep giving the same results
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - {same: true}
