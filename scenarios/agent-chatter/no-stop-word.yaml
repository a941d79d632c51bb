version: 1
id: agent-chatter/no-stop-word
title: the agents keep talking, and nobody says the stop word
why: A chat that only the model can end has no limit at all.
fix: cap the rounds of the whole chat
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - say
