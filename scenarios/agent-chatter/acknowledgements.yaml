version: 1
id: agent-chatter/acknowledgements
title: the agents thank each other for ever
why: Each single run ends normally, so a cap on one run never applies.
fix: count the hops between agents since the last message from a person
needs: [cycle]
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, text: "Thanks, noted."}
