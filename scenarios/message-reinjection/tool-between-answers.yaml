version: 1
id: message-reinjection/tool-between-answers
title: each answer comes back as new input, with one tool call between
why: The tool call looks like progress and resets the count of blocked answers.
fix: do not let tool calls reset the cap on re-entry
needs: [cycle, tools]
opening:
  - {do: work, times: 2}
cycle:
  - say
  - work
