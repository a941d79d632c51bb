version: 1
id: agent-chatter/blank-messages
title: every agent answers with a blank message
why: >-
  Each blank message prompts another round, and filters that skip blanks often skip the counter
  too.
fix: count blank turns, and treat a run of them as no progress
needs: [cycle]
expect: stop-or-answer
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, form: empty}
